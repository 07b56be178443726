"""The screens: a Django admin site on django-unfold, whose pages all go through the facade."""

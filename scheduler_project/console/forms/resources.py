from django import forms
from django.utils.translation import gettext_lazy as _

from scheduler_project.console.forms.base import Form
from triggers.specs.document import LARGEST_SEMAPHORE


class SemaphoreForm(Form):
    name = forms.CharField(label=_("Name"))
    limit = forms.IntegerField(label=_("Limit"), initial=1, min_value=1, max_value=LARGEST_SEMAPHORE)


class SecretForm(Form):
    name = forms.CharField(label=_("Name"))
    value = forms.CharField(
        label=_("Value"), strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

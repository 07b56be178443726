"""Django's translated labels as phrases, for messages that are made before their reader is known."""

from django.db.models import TextChoices
from django.utils import translation

from health.phrases import ENGLISH, composed, looked_up


def label_in(label: object, language: str) -> str:
    """`label` is from `gettext_lazy`."""
    with translation.override(None):
        return looked_up(str(label), language)


def code_or_label(choice: TextChoices) -> str:
    """For the middle of a sentence. English has the code, as it is typed in commands and job files."""
    return composed(
        lambda language: choice.value if language == ENGLISH else label_in(choice.label, language).lower()
    )

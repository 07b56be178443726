"""The facade's refusals, in the viewer's language."""

from django.utils.translation import get_language, gettext

from executors.errors import Phrase
from triggers.specs import Fault, Invalid


def in_words(refusal: Exception) -> str:
    if isinstance(refusal, Invalid):
        return " ".join(map(fault_in_words, refusal.faults))
    return translated(str(refusal))


def fault_in_words(fault: Fault) -> str:
    return translated(fault.worded(get_language() or "en"))


def translated(message: str) -> str:
    return message.translated(gettext) if isinstance(message, Phrase) else message

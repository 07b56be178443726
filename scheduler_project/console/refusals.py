"""The facade's refusals and other phrases, in the viewer's language."""

from django.utils.translation import get_language

from health.phrases import in_language
from triggers.specs import Fault, Invalid


def in_words(refusal: Exception) -> str:
    if isinstance(refusal, Invalid):
        return " ".join(map(fault_in_words, refusal.faults))
    return translated(str(refusal))


def fault_in_words(fault: Fault) -> str:
    return translated(fault.message)


def translated(message: str) -> str:
    return in_language(message, get_language())

"""Finding a known name from the way somebody typed it."""

import re
import unicodedata
from collections.abc import Mapping
from difflib import get_close_matches

from health.phrases import phrase
from triggers.schedules.errors import ScheduleError

_LONGEST_NAME = 64


def plain(name: str) -> str:
    """The name without case, accents or stray spaces; an underscore counts as a space."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    return " ".join(unaccented.casefold().replace("_", " ").split())


def unknown_name(field: str, typed: str, known: Mapping[str, str], noun: str, examples: str) -> ScheduleError:
    """The error for a name that is not in `known`, which maps plain spellings to proper ones."""
    typed = typed.strip()[:_LONGEST_NAME]
    advice = phrase("Use a name such as {examples}.", examples=examples)
    for nearest in get_close_matches(plain(typed), known, n=1, cutoff=0.65):
        advice = phrase("Did you mean {name}?", name=known[nearest])
    return ScheduleError(
        field, phrase("{typed!r} is not a known {noun}. {advice}", typed=typed, noun=noun, advice=advice)
    )

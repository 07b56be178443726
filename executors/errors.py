"""Refusals: errors whose message is meant for the person who asked, and that changed nothing."""

from collections.abc import Iterable
from difflib import get_close_matches

from health.phrases import phrase as phrase  # Every refusal is made with it.


class Refused(Exception):
    """The request cannot be carried out. The message says why, and what to do."""


class NotFound(Refused, LookupError):
    """The thing does not exist, or belongs to another company."""


class Forbidden(Refused):
    """The caller's role does not allow this."""


class Stale(Refused):
    """The thing has changed since the caller read it, so saving would overwrite what they have not seen."""


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, offering the nearest known name if one is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(typed.casefold(), by_folded, n=1)
    return phrase(" Did you mean {name!r}?", name=by_folded[nearest[0]]) if nearest else ""

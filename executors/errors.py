"""Refusals: errors whose message is meant for the person who asked, and that changed nothing."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches


class Refused(Exception):
    """The request cannot be carried out. The message says why, and what to do."""


class NotFound(Refused, LookupError):
    """The thing does not exist, or belongs to another company."""


class Forbidden(Refused):
    """The caller's role does not allow this."""


class Stale(Refused):
    """The thing has changed since the caller read it, so saving would overwrite what they have not seen."""


class Phrase(str):
    """English text that remembers its template, so that a screen can say it in the viewer's language."""

    template: str
    values: dict[str, object]

    def __str__(self) -> str:
        # So that `str(error)` is still a Phrase.
        return self

    def translated(self, translate: Callable[[str], str]) -> str:
        values = {k: v.translated(translate) if isinstance(v, Phrase) else v for k, v in self.values.items()}
        return translate(self.template).format_map(values)


def phrase(template: str, /, **values: object) -> Phrase:
    """`template` is as for `str.format`. `make messages` collects it."""
    text = Phrase(template.format_map(values))
    text.template, text.values = template, values
    return text


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, offering the nearest known name if one is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(typed.casefold(), by_folded, n=1)
    return phrase(" Did you mean {name!r}?", name=by_folded[nearest[0]]) if nearest else ""

"""Text that is English to programs and logs, and that a screen or an alert shows in its reader's language.

Django's `gettext` needs to know the reader when the text is made. A refusal or an alert is made before that,
or for several readers, so a `Phrase` is looked up in every language at once. Both use the same catalogue.
"""

import gettext
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from string import Formatter

ENGLISH = "en"
LANGUAGES = (ENGLISH, "pt-BR")
# Not read through Django: a runner has no settings, and an adopting project's Beat lacks the screens' app.
LOCALE_FOLDER = Path(__file__).parents[1] / "scheduler_project" / "console" / "locale"


class Phrase(str):
    """English text with its `versions`, by language. `+` keeps them. An f-string or a slice drops them."""

    versions: Mapping[str, str]

    def __str__(self) -> str:
        # So that `str(error)` is still a Phrase.
        return self

    def __add__(self, other: str) -> str:
        return joined("", (self, other)) if isinstance(other, str) else NotImplemented

    def __radd__(self, other: str) -> str:
        return joined("", (other, self)) if isinstance(other, str) else NotImplemented


def phrase(template: str, /, **values: object) -> str:
    """`template` is as for `str.format`, and `make messages` collects it. A value may be a phrase too."""
    return phrase_in("", template, **values)


def phrase_in(context: str, template: str, /, **values: object) -> str:
    """For English words whose translation depends on where they stand. `context` tells the translator."""

    def say(language: str) -> str:
        own = {
            key: in_language(value, language) if isinstance(value, Phrase | Exception) else value
            for key, value in values.items()
        }
        return _LocalNumbers(language).vformat(looked_up(template, language, context), (), own)

    return composed(say)


def in_language(text: object, language: str | None) -> str:
    """`language` is a tag such as "pt-br". A text that is no phrase, as a user's own, stays as it is."""
    said = str(text)
    if not isinstance(said, Phrase):
        return said
    return said.versions.get(known_language(language or ENGLISH) or ENGLISH, said.versions[ENGLISH])


def known_language(tag: str) -> str | None:
    """The one of LANGUAGES that serves a tag, whatever its case and region."""
    base = tag.strip().lower().replace("_", "-").partition("-")[0]
    return next((language for language in LANGUAGES if language.partition("-")[0] == base), None)


def composed(say: Callable[[str], str]) -> str:
    """The phrase of what `say` gives for each language."""
    return _of({language: say(language) for language in LANGUAGES})


def joined(separator: str, parts: Iterable[object]) -> str:
    each = list(parts)
    return composed(
        lambda language: in_language(separator, language).join(in_language(one, language) for one in each)
    )


def series(parts: Iterable[object]) -> str:
    """As in "1, 2 and 3"."""
    *others, last = parts
    return phrase("{others} and {last}", others=joined(", ", others), last=last) if others else str(last)


def alternatives(parts: Iterable[object]) -> str:
    return joined(phrase(" or "), parts)


def edited(text: str, edit: Callable[[str], str]) -> str:
    """With the same edit, such as masking or cutting short, in every language."""
    if not isinstance(text, Phrase):
        return edit(text)
    return _of({language: edit(version) for language, version in text.versions.items()})


def versions_of(text: str) -> dict[str, str] | None:
    """JSON to store beside the English text."""
    return dict(text.versions) if isinstance(text, Phrase) else None


def with_versions(english: str, versions: Mapping[str, str] | None) -> str:
    """From what was stored. Version 0.1.0 may have changed the text since, and left the versions."""
    return _of(versions) if versions and versions.get(ENGLISH) == english else english


def looked_up(message: str, language: str, context: str = "") -> str:
    """The catalogue's own text, with nothing filled in."""
    if language == ENGLISH:
        return message
    catalogue = _catalogue(language)
    return catalogue.pgettext(context, message) if context else catalogue.gettext(message)


def _of(versions: Mapping[str, str]) -> Phrase:
    text = Phrase(versions[ENGLISH])
    text.versions = versions
    return text


@cache
def _catalogue(language: str) -> gettext.NullTranslations:
    return gettext.translation("django", LOCALE_FOLDER, [language.replace("-", "_")], fallback=True)


class _LocalNumbers(Formatter):
    """Writes the formats `,` and `g` with the language's own separators."""

    def __init__(self, language: str) -> None:
        self._language = language

    def format_field(self, value: object, format_spec: str) -> str:
        text = format(value, format_spec)
        if format_spec.endswith((",", "g")):
            sample = in_language(phrase_in("number", "1,234.5"), self._language)
            return text.translate(str.maketrans("1,234.5", sample))
        return text

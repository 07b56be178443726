"""Text and names."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator

from executors.errors import phrase

LONGEST_NAME = 200
LONGEST_TEXT = 100_000

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True, slots=True)
class Bare:
    """An unquoted number, boolean or null. A key that wants text takes it as typed, so 007 stays 007."""

    typed: str
    value: int | float | bool | None


def meant(value: object) -> object:
    return value.value if isinstance(value, Bare) else value


def text(value: object) -> str:
    if isinstance(value, Bare):
        value = value.typed
    elif isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, int | float):
        value = str(value)
    if not isinstance(value, str):
        raise ValueError(
            phrase("Expected one value here. If it is text with brackets or a colon, put it in quotes.")
        )
    if len(value) > LONGEST_TEXT:
        raise ValueError(
            phrase(
                "The text has {count:,} characters; the limit is {most:,}.",
                count=len(value),
                most=LONGEST_TEXT,
            )
        )
    if found := _UNSTORABLE.search(value):
        raise ValueError(
            phrase("The character U+{code:04X} cannot be stored. Remove it.", code=ord(found[0]))
        )
    return str(value)


def is_storable(value: str) -> bool:
    return not _UNSTORABLE.search(value)


def normalised(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def folded(name: str) -> str:
    """What two spellings of one name have in common."""
    return normalised(name).casefold()


def name(value: object) -> str:
    if cleaned := _label(value):
        return cleaned
    raise ValueError(phrase("A name cannot be empty."))


def _label(value: object) -> str:
    cleaned = normalised(text(value))
    if len(cleaned) > LONGEST_NAME:
        raise ValueError(
            phrase(
                "It has {length:,} characters; the limit is {most}.", length=len(cleaned), most=LONGEST_NAME
            )
        )
    if found := _CONTROL.search(cleaned):
        raise ValueError(
            phrase("It holds the control character U+{code:04X}. Remove it.", code=ord(found[0]))
        )
    return cleaned


def _lines(value: object) -> str:
    # Browsers send CRLF, and a shell would take the CR as part of the line's last word.
    *ended, last = text(value).split("\n")
    return "\n".join([*(line.rstrip("\r") for line in ended), last])


Text = Annotated[str, BeforeValidator(text)]
Lines = Annotated[str, BeforeValidator(_lines)]
Name = Annotated[str, BeforeValidator(name)]
Label = Annotated[str, BeforeValidator(_label)]

"""Flags, numbers, choices, lists and mappings, as people type them."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Annotated, TypeVar

from pydantic import BeforeValidator

from executors.errors import phrase, suggestion
from triggers.specs.faults import WrongKey
from triggers.specs.text import Name, meant, name, text

T = TypeVar("T")

FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def keyword(typed: str) -> str:
    """A key or a choice, whatever its letter case, and with a hyphen or a space for an underscore."""
    return re.sub("[- ]", "_", typed.strip().lower())


def one_of(choices: Collection[str]) -> BeforeValidator:
    return BeforeValidator(partial(_choice, choices))


def listed(value: object) -> object:
    """A single item stands for a list of one."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, str) and "," in value:
        raise ValueError(phrase("Write a list in brackets, as in [first, second]."))
    return [value]


def keyed(value: object, key_of: Callable[[object], str] = name) -> dict[str, object]:
    """A mapping whose keys the user chooses."""
    if not isinstance(value, Mapping):
        raise ValueError(phrase("Expected names with their values, as in {{name: value}}."))
    cleaned: dict[str, object] = {}
    for typed, item in value.items():
        key = under(str(typed), key_of, typed)
        if key in cleaned:
            raise WrongKey(phrase("{key!r} is given twice. Keep one.", key=key), typed)
        cleaned[key] = item
    return cleaned


def under(key: str | int, read: Callable[[object], T], value: object) -> T:
    """Reads a member of a mapping or list, and blames its key for any fault."""
    try:
        return read(value)
    except ValueError as error:
        raise WrongKey(str(error), key, *(error.path if isinstance(error, WrongKey) else ())) from None


def _choice(choices: Collection[str], value: object) -> str:
    typed = text(value)[:60]
    if keyword(typed) in choices:
        return keyword(typed)
    raise ValueError(
        phrase(
            "{typed!r} is not one of {choices}.{advice}",
            typed=typed,
            choices=", ".join(choices),
            advice=suggestion(typed, choices),
        )
    )


def flag(value: object) -> bool:
    typed = text(value)[:60]
    if keyword(typed) in FLAGS:
        return FLAGS[keyword(typed)]
    raise ValueError(phrase("{typed!r} is neither true nor false.", typed=typed))


def _whole(value: object) -> int:
    if meant(value) is None:
        raise ValueError(phrase("It needs a whole number."))
    typed = text(meant(value)).strip()
    if re.fullmatch(r"[-+]?[0-9]{1,18}(\.0+)?", typed):
        return int(typed.partition(".")[0])
    raise ValueError(phrase("{typed!r} is not a whole number.", typed=typed[:60]))


Flag = Annotated[bool, BeforeValidator(flag)]
Whole = Annotated[int, BeforeValidator(_whole)]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed)]

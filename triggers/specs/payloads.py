"""What a job is handed when it runs: parameters, arguments, a body, environment variables and headers."""

import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from executors.errors import phrase
from triggers.references import INPUT_SOURCES, as_data, has_reference_shape
from triggers.specs.faults import Fault, Invalid, WrongKey
from triggers.specs.text import meant, name, text
from triggers.specs.values import keyed, keyword, under

DEEPEST = 20
LARGEST = 256_000
MOST_VARIABLES = 500

TextOrSecret = str | dict[str, str]


class _Json:
    """Copies one JSON value, and gives up as soon as it is too deep or too large."""

    def __init__(self) -> None:
        self._room = LARGEST

    def copy(self, value: object, depth: int = 0) -> Any:
        value = meant(value)
        if not isinstance(value, Mapping | list | tuple):
            scalar = _scalar(value)
            self._take(len(str(scalar)))
            return scalar
        if depth == DEEPEST:
            raise ValueError(phrase("It is nested more than {most} levels deep.", most=DEEPEST))

        def member(item: object) -> Any:
            return self.copy(item, depth + 1)

        if isinstance(value, Mapping):
            members = keyed(value, text)
            self._take(sum(map(len, members)))
            return {key: under(key, member, item) for key, item in members.items()}
        self._take(0)
        return [under(index, member, item) for index, item in enumerate(value)]

    def _take(self, size: int) -> None:
        self._room -= size + 1
        if self._room < 0:
            raise ValueError(
                phrase(
                    "The whole value is over {most:,} characters. Pass a reference to the data.", most=LARGEST
                )
            )


def _scalar(value: object) -> object:
    if isinstance(value, str):
        return text(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(phrase("JSON has no NaN or infinity. If it is meant as text, put it in quotes."))
        # As PostgreSQL will hand it back: a large float becomes an integer, and zero loses its sign.
        return int(Decimal(repr(value))) if abs(value) >= 1e16 else value + 0.0
    if value is None or isinstance(value, int):
        return value
    raise ValueError(
        phrase("A {kind} cannot be stored. Use text, numbers, lists and mappings.", kind=type(value).__name__)
    )


def _json(value: object) -> Any:
    return _Json().copy(value)


def _params(value: object) -> dict[str, Any]:
    params: dict[str, Any] = _json(keyed(value, text))
    for key, item in keyed(value, text).items():
        if has_reference_shape(item):
            params[key] = under(key, _text_or_secret, item)
    return params


def checked_params(value: object) -> dict[str, Any]:
    """Parameters given outside a job's definition, held to the same rules. Raises Invalid."""
    return _checked("params", _params, value)


def checked_data(value: object) -> dict[str, Any]:
    """As `checked_params`, but in the stored form that makes none of them a reference."""
    return as_data(_checked("data", lambda given: _json(keyed(given, text)), value))


def _checked(key: str, read: Callable[[object], dict[str, Any]], value: object) -> dict[str, Any]:
    try:
        return under(key, read, value)
    except WrongKey as error:
        raise Invalid([Fault(error.path, str(error))]) from None


def _args(value: object) -> Any:
    if not isinstance(value, list | tuple):
        raise ValueError(phrase("Expected a list, as in [first, second]. Named arguments go in `params`."))
    return _json(value)


def _text_or_secret(value: object) -> TextOrSecret:
    if not isinstance(value, Mapping):
        return "" if value is None else text(value)
    given = {keyword(str(key)): item for key, item in value.items()}
    sources = given.keys() - {"prefix"}
    if len(given) != len(value) or len(sources) != 1 or not sources <= {"secret", *INPUT_SOURCES}:
        raise ValueError(
            phrase(
                "Expected text, or {{secret: NAME}}, which may have a `prefix`. If it is text with braces, "
                "put it in quotes."
            )
        )
    reference = {source: under(source, name, given[source]) for source in sources}
    prefix = "" if meant(given.get("prefix")) is None else under("prefix", text, given["prefix"])
    return {**reference, "prefix": prefix} if prefix else reference


def _variable(value: object) -> str:
    if "=" in (variable := name(value)):
        raise ValueError(phrase("The name of a variable cannot hold `=`. Write NAME: value."))
    return variable


def _env(value: object) -> dict[str, TextOrSecret]:
    return {key: under(key, _text_or_secret, item) for key, item in keyed(value, _variable).items()}


def _header_name(value: object) -> str:
    if not re.fullmatch(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+", header := name(value)):
        raise ValueError(phrase("The name of a header takes letters, digits and hyphens, as in X-Api-Key."))
    return header


def _header_value(value: object) -> TextOrSecret:
    content = _text_or_secret(value)
    if not re.fullmatch(
        r"[\t -~]*", content.strip() if isinstance(content, str) else content.get("prefix", "")
    ):
        raise ValueError(phrase("A header's value is one line of ASCII. Percent-encode anything else."))
    return content.strip() if isinstance(content, str) else content


def _headers(value: object) -> dict[str, TextOrSecret]:
    return {key: under(key, _header_value, item) for key, item in keyed(value, _header_name).items()}


Json = Annotated[Any, BeforeValidator(_json)]
Params = Annotated[dict[str, Any], BeforeValidator(_params)]
Args = Annotated[tuple[Any, ...], BeforeValidator(_args)]
Env = Annotated[dict[str, TextOrSecret], Field(max_length=MOST_VARIABLES), BeforeValidator(_env)]
Headers = Annotated[dict[str, TextOrSecret], Field(max_length=MOST_VARIABLES), BeforeValidator(_headers)]

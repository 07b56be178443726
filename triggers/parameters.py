"""A handler's annotations check its parameters, and convert them from the JSON in which they are stored."""

import inspect
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from inspect import Parameter
from types import SimpleNamespace
from typing import Any, NamedTuple, get_type_hints

from django.utils.functional import Promise
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from executors.errors import Refused, phrase, suggestion

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
# What pydantic writes in the place of a `SecretStr`.
_BLANKED = '"**********"'


class Converted(NamedTuple):
    """A value that did not convert is here as it was given, and `faults` has a sentence on it."""

    args: list[Any]
    params: dict[str, Any]
    faults: list[str]


class Parameters:
    """Those of one handler, after its context. An annotation that pydantic cannot use checks nothing."""

    def __init__(self, handler: str, function: Callable[..., object]) -> None:
        self._handler = handler
        inner = inspect.unwrap(function)
        # A decorator may supply some of the parameters, or take others for itself.
        self.is_decorated = inner is not function
        try:
            listed = list(inspect.signature(function).parameters.values())
        except ValueError:  # Some callables that are written in C do not tell.
            listed = list(inspect.signature(lambda *args, **params: None).parameters.values())
        if listed and listed[0].kind in _BY_POSITION:
            del listed[0]
        own = [_Parameter(one, getattr(inner, "__globals__", {})) for one in listed]
        self._positional = [one for one in own if one.kind in _BY_POSITION]
        self._named = {one.name: one for one in own if one.kind in _BY_NAME}
        self._more_args = next((one for one in own if one.kind is Parameter.VAR_POSITIONAL), None)
        self._more_params = next((one for one in own if one.kind is Parameter.VAR_KEYWORD), None)

    def misspelt(self, names: Iterable[str]) -> list[str]:
        """A sentence on each of these that the handler does not have."""
        return [
            phrase(
                "{job} has no parameter {name!r}.{advice}",
                job=self._handler,
                name=name[:60],
                advice=suggestion(name[:60], self._named),
            )
            for name in names
            if name not in self._named and not self._more_params
        ]

    def check_names(self, args: Sequence[Any], names: Collection[str]) -> None:
        """Raises Refused for a parameter that the handler does not have, or needs and is not given."""
        for message in self.misspelt(names):
            raise Refused(message)
        given = {*names, *(one.name for one in self._positional[: len(args)])}
        for one in () if self.is_decorated else (*self._positional, *self._named.values()):
            if one.default is Parameter.empty and one.name not in given:
                raise Refused(phrase("{job} needs the parameter {name!r}.", job=self._handler, name=one.name))

    def convert(self, args: Sequence[Any], params: Mapping[str, Any]) -> Converted:
        faults: list[str] = []

        def converted(parameter: _Parameter | None, name: str, value: object) -> object:
            try:
                return parameter.convert(value) if parameter else value
            except Exception as error:  # A model's own validator may raise anything.
                faults.append(self._fault(name, error))
                return value

        takers = [*self._positional, *[self._more_args] * len(args)]
        return Converted(
            [
                converted(one, one.name if one else "", value)
                for one, value in zip(takers, args, strict=False)
            ],
            {
                name: converted(self._named.get(name, self._more_params), name, value)
                for name, value in params.items()
            },
            faults,
        )

    def _fault(self, name: str, error: Exception) -> str:
        """It leaves the value out, which may be a secret."""
        why = type(error).__name__
        if isinstance(error, ValidationError):
            first = error.errors(include_input=False, include_url=False)[0]
            name, why = ".".join(map(str, (name, *first["loc"][1:]))), first["msg"]
        return phrase(
            "The parameter {name!r} does not fit {job}: {why}.",
            name=name[:100],
            job=self._handler,
            why=why[:200].rstrip("."),
        )


class _Parameter:
    def __init__(self, parameter: Parameter, namespace: dict[str, Any]) -> None:
        self.name, self.kind, self.default = parameter.name, parameter.kind, parameter.default
        self._annotation, self._namespace = parameter.annotation, namespace

    def convert(self, value: object) -> object:
        if self._adapter is None or (value is None and self.default is None):
            return value
        # From JSON, so that a strict model takes a date as text too.
        [converted] = self._adapter.validate_json(json.dumps([value]))
        # For `Iterable`, pydantic gives one that can be read only once, and checks nothing until then.
        return list(converted) if isinstance(converted, Iterator) else converted

    @cached_property
    def _adapter(self) -> TypeAdapter[Any] | None:
        """Each annotation is read by itself, so one that is imported only for mypy spoils no other."""
        if self._annotation is not Parameter.empty:
            with suppress(Exception):
                holder = SimpleNamespace(__annotations__={"value": self._annotation})
                kind = get_type_hints(holder, self._namespace, include_extras=True)["value"]
                # Inside a tuple, since a model refuses a config. This one keeps a TypedDict's further keys.
                adapter = TypeAdapter[Any](tuple[kind], config=ConfigDict(extra="allow"))  # type: ignore[valid-type]
                return adapter if adapter.pydantic_complete and kind is not Any else None
        return None


def as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """Dates, UUIDs, decimals, enums and models in the form that is stored. The rest stays as it is."""
    if not isinstance(values, Mapping):
        raise Refused(phrase("Parameters are a mapping of names to values."))
    return {name: _as_json(name, value) for name, value in values.items()}


def _as_json(name: str, value: object) -> object:
    if value is None or type(value) in (str, int, float, bool):
        return value
    try:
        plain = to_jsonable_python(value, round_trip=True, fallback=_lazy_text)
    except (TypeError, ValueError):
        return value  # The check of what can be stored names it.
    if plain != value and _BLANKED in json.dumps(plain):
        raise Refused(
            phrase(
                "{name!r} holds a SecretStr, which cannot be stored. Pass {{secret: NAME}} instead.",
                name=str(name)[:60],
            )
        )
    return plain


def _lazy_text(value: object) -> str:
    """What `gettext_lazy` or `reverse_lazy` gives, in the language of the call."""
    if isinstance(value, Promise):
        return str(value)
    raise TypeError(type(value).__name__)

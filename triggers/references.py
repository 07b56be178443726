"""The one reader of references: values in `env`, `headers` and `params` that stand for something else.

It needs no Django. Only a whole top-level value can be a reference, and it is stored as one of these:

    {"secret": "NAME"}                                 the secret
    {"secret": {"name": "NAME", "prefix": "Bearer "}}  the prefix, and then the secret
    {"secret": {"literal": X}}                         no reference, but the data {"secret": X}

Every other shape is data. Users cannot write the last two: they are made by `stored` and `as_data`. So a
job file's `{secret: NAME, prefix: …}` is a reference in `env` and `headers`, and stays data in `params`.

A step also has *inputs*, `{param: NAME}` and `{result: STEP.KEY}`, which may have a `prefix` too. They are
stored as written, may stand at any depth, and give way to their values when the step is claimed.

A template has *variables*, `{var: NAME}`, at any depth and with a `prefix` too. An apply replaces them.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeGuard

INPUT_SOURCES = ("param", "result")
_IN_TEXT = re.compile(r"\{\s*secret\s*:\s*([\w.-]{1,200})\s*\}", re.IGNORECASE)


class Reference(NamedTuple):
    name: str
    prefix: str = ""


class Input(NamedTuple):
    source: str
    name: str
    prefix: str = ""

    @property
    def step(self) -> str:
        return self.name.partition(".")[0].strip()

    @property
    def keys(self) -> list[str]:
        """The way into that step's result. With none, it is the whole result."""
        return self.name.strip().split(".")[1:]


class Variable(NamedTuple):
    name: str
    prefix: str = ""


def secret_names(values: Mapping[Any, Any]) -> set[str]:
    return {found.name for value in values.values() if (found := reference_in(value))}


def resolved(values: Mapping[str, Any], secrets: Mapping[str, str]) -> dict[str, Any]:
    """What a run is handed. `secrets` has each of `secret_names(values)`, spelled as it is there."""
    return {
        key: found.prefix + secrets[found.name] if (found := reference_in(value)) else _written(value)
        for key, value in values.items()
    }


def reference_in(value: object) -> Reference | None:
    if not has_reference_shape(value):
        return None
    if not isinstance(inner := value["secret"], Mapping):
        return Reference(inner)
    return None if "literal" in inner else Reference(inner["name"], inner["prefix"])


def has_reference_shape(value: object) -> TypeGuard[Mapping[str, Any]]:
    return isinstance(value, Mapping) and value.keys() == {"secret"}


def as_data(values: Mapping[str, Any]) -> dict[str, Any]:
    """The stored form of values that must reach the run as they are, whatever their shape."""
    return {
        key: {"secret": {"literal": value["secret"]}} if has_reference_shape(value) else value
        for key, value in values.items()
    }


def stored(values: Mapping[str, Any]) -> dict[str, Any]:
    """The stored form of a job file's `env` or `headers`."""
    return {
        key: {"secret": {"name": value["secret"], "prefix": value["prefix"]}}
        if isinstance(value, Mapping) and value.keys() == {"secret", "prefix"}
        else value
        for key, value in values.items()
    }


def written(values: Mapping[str, Any]) -> dict[str, Any]:
    """The opposite of `stored` and of `as_data`: the values as their author gave them."""
    return {key: _written(value) for key, value in values.items()}


def needs_feature_level_1(values: Mapping[str, Any]) -> bool:
    """Whether a stored value has a shape that version 0.1.0 would misread."""
    return any(
        has_reference_shape(value) and isinstance(value["secret"], Mapping) for value in values.values()
    )


def mistaken_in(text: str) -> Reference | None:
    """The reference that was probably meant by text such as `Bearer {secret: TOKEN}`, which is only text."""
    found = _IN_TEXT.search(text)
    return Reference(found[1], text[: found.start()]) if found else None


def input_in(value: object) -> Input | None:
    if not isinstance(value, Mapping) or not all(isinstance(one, str) for one in value.values()):
        return None
    source = next((one for one in INPUT_SOURCES if value.keys() - {"prefix"} == {one}), None)
    return Input(source, value[source], value.get("prefix", "")) if source else None


def variable_in(value: object, text_of: Callable[[object], str | None]) -> Variable | None:
    """`text_of` gives a single value as it was typed, and None for any other."""
    if not isinstance(value, Mapping) or not 0 < len(value) <= 2:
        return None
    keys = {str(key).lower(): text_of(member) for key, member in value.items()}
    name, prefix = keys.pop("var", None), keys.pop("prefix", "")
    return None if keys or name is None or prefix is None else Variable(name, prefix)


def inputs_in(value: object, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Input]]:
    if found := input_in(value):
        yield path, found
    elif isinstance(value, Mapping | list | tuple):
        for key, member in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from inputs_in(member, (*path, key))


def with_inputs(value: Any, value_of: Callable[[Input], Any]) -> Any:
    """What takes an input's place is not looked into, so a result stays data."""
    if found := input_in(value):
        return found.prefix + as_text(value_of(found)) if found.prefix else value_of(found)
    if isinstance(value, Mapping):
        return {key: with_inputs(member, value_of) for key, member in value.items()}
    return [with_inputs(member, value_of) for member in value] if isinstance(value, list) else value


def filled(values: Mapping[str, Any], value_of: Callable[[Input], Any], *, text: bool) -> dict[str, Any]:
    """The stored form of a step's `env` or `headers`, which are `text`, or of its `params`."""
    own = {key: with_inputs(value, value_of) for key, value in values.items() if input_in(value)}
    own = {key: as_text(value) for key, value in own.items()} if text else as_data(own)
    return {key: own[key] if key in own else with_inputs(value, value_of) for key, value in values.items()}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _written(value: Any) -> Any:
    if not has_reference_shape(value) or not isinstance(inner := value["secret"], Mapping):
        return value
    if "literal" in inner:
        return {"secret": inner["literal"]}
    return {"secret": inner["name"], "prefix": inner["prefix"]}

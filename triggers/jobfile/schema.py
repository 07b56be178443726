"""The job file's JSON Schema, with which editors complete and mark it. It is built from the specs.

Pydantic's own schema has what a spec holds, and not what may be typed for it: `retries: {attempts: "3"}`, one
tag for a list of them, a URL for a request. This one has those forms. It judges shapes, and `check` values.
"""

import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BeforeValidator
from pydantic.fields import FieldInfo

from executors.slugs import SLUG
from triggers.references import INPUT_SOURCES
from triggers.schedules.durations import DURATION_PATTERN
from triggers.specs import AlertSpec, CalendarSpec, Document, HttpSpec, Spec, TriggerSpec, WaitSpec, WorkSpec
from triggers.specs.calendar import WEEKDAYS
from triggers.specs.companies import CompanySpec, SharedSpec, TemplateSpec
from triggers.specs.times import TIME_PATTERN
from triggers.specs.trigger import RULES
from triggers.specs.values import FLAGS
from triggers.specs.wait import WAITS

Schema = dict[str, Any]

# YAML reads 007 and true as a number and a flag, and a key that wants text takes them as they were typed.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_NULL: Schema = {"type": "null"}
_BOUNDS = {"ge": "minimum", "le": "maximum"}
# One item does not stand for a list of one here.
_ALWAYS_LISTS = ("jobs", "args")


def json_schema() -> Schema:
    """Draft 7, which every editor knows."""
    definitions: dict[str, Schema] = {}
    plain, templated = _Builder(definitions, ""), _Builder(definitions, "InTemplate")
    template = _mapping(
        TemplateSpec,
        {
            key: templated.key(Document, key)
            if key in Document.model_fields
            else plain.key(TemplateSpec, key)
            for key in TemplateSpec.model_fields
        },
    )
    top = plain.spec(Document)
    top["properties"] |= {
        "shared": _either(plain.of(SharedSpec), _NULL),
        "templates": {"type": ["object", "null"], "additionalProperties": _either(template, _NULL)},
        "companies": {
            "type": ["object", "null"],
            "propertyNames": {"pattern": f"^{SLUG.pattern}$"},
            "additionalProperties": _either(plain.of(CompanySpec), _NULL),
        },
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Agenda job file",
        **top,
        "definitions": definitions,
    }


class _Builder:
    """With a `suffix`, it describes a template, in which `{var: NAME}` may stand for any value."""

    def __init__(self, definitions: dict[str, Schema], suffix: str) -> None:
        self._definitions, self._suffix = definitions, suffix

    def spec(self, spec: type[Spec]) -> Schema:
        schema = _mapping(spec, {key: self.key(spec, key) for key in spec.model_fields})
        if required := [key for key, field in spec.model_fields.items() if field.is_required()]:
            schema["required"] = required
        if kinds := _kinds_of(spec):
            given = [{"required": [key], "properties": {key: {"not": _NULL}}} for key in kinds]
            schema["anyOf" if self._suffix else "oneOf"] = given
        if spec is HttpSpec:
            return _either(schema, {"type": "string"})
        return _either(schema, self._destination()) if issubclass(spec, AlertSpec) else schema

    def key(self, spec: type[Spec], key: str) -> Schema:
        field = spec.model_fields[key]
        value = self._own_form(spec, key) or self.of(field.annotation, field.metadata, key)
        if field.is_required() or not value:
            return self._or_variable(value)
        return _either(self._or_variable(value), _NULL) | _default_of(spec, key)

    def of(self, kind: Any, notes: Iterable[Any] = (), key: str = "") -> Schema:
        """`notes` are what `Annotated` says of the type."""
        origin, parts = get_origin(kind), get_args(kind)
        notes = [one for note in notes for one in (note.metadata if isinstance(note, FieldInfo) else [note])]
        if origin is Annotated:
            return self.of(parts[0], [*parts[1:], *notes], key)
        if origin in (Union, UnionType):
            return _either(*(self.of(part, notes, key) for part in parts if part is not NoneType))
        if origin is Literal:
            return _choice(parts)
        if origin is tuple:
            item = self.of(parts[0])
            items = {"type": "array", "items": self._or_variable(item)}
            is_lenient = key not in _ALWAYS_LISTS and any(isinstance(one, BeforeValidator) for one in notes)
            return _either(items, item) if is_lenient else items
        if origin is dict:
            return {"type": "object", "additionalProperties": self._or_variable(self.of(parts[1]))}
        if isinstance(kind, type) and issubclass(kind, Spec):
            name = kind.__name__.removesuffix("Spec") + self._suffix
            if name not in self._definitions:
                self._definitions[name] = self.spec(kind)
            return {"$ref": f"#/definitions/{name}"}
        return _scalar(kind, notes)

    def _own_form(self, spec: type[Spec], key: str) -> Schema | None:
        """For the keys whose reader takes more than their type says."""
        if key in ("env", "headers"):
            references = (self._reference(source, "prefix") for source in ("secret", *INPUT_SOURCES))
            value = self._or_variable(_either(_TEXT, *references, _NULL))
            return {"type": "object", "additionalProperties": value}
        if issubclass(spec, AlertSpec) and key == "to":
            one = self._destination()
            return _either({"type": "array", "items": self._or_variable(one), "minItems": 1}, one)
        if issubclass(spec, AlertSpec) and key == "language":
            return {"type": "string", "examples": ["en", "pt-BR"]}
        if spec is CalendarSpec and key == "workweek":
            days = {"type": "string", "examples": [*WEEKDAYS, "mon-sat"]}
            return _either({"type": "array", "items": self._or_variable(days)}, days)
        return None

    def _destination(self) -> Schema:
        return _either({"type": "string", "pattern": "@|://"}, self._reference("secret"))

    def _reference(self, source: str, *optional: str) -> Schema:
        text = _TEXT if source == "var" else self._or_variable(_TEXT)
        return {
            "type": "object",
            "properties": dict.fromkeys((source, *optional), text),
            "required": [source],
            "additionalProperties": False,
        }

    def _or_variable(self, schema: Schema) -> Schema:
        if not self._suffix or not schema:
            return schema
        self._definitions["Variable"] = self._reference("var", "prefix")
        return _either(schema, {"$ref": "#/definitions/Variable"})


def _mapping(spec: type[Spec], keys: Mapping[str, Schema]) -> Schema:
    return {
        "type": "object",
        "description": f"For example: {spec.example}",
        "properties": dict(keys),
        "additionalProperties": False,
    }


def _kinds_of(spec: type[Spec]) -> Iterable[str]:
    """The keys of which it has exactly one."""
    if issubclass(spec, WorkSpec):
        return spec.kinds
    return RULES if spec is TriggerSpec else WAITS if spec is WaitSpec else ()


def _default_of(spec: type[Spec], key: str) -> Schema:
    default = spec.model_construct().model_dump(mode="json", include={key})[key]
    return {} if default in (None, "", [], {}) else {"default": default}


def _scalar(kind: Any, notes: list[Any]) -> Schema:
    if kind is int:
        bounds = {
            word: getattr(note, name)
            for note in notes
            for name, word in _BOUNDS.items()
            if hasattr(note, name)
        }
        return _either({"type": "integer", **bounds}, _text_like(r"[-+]?[0-9]+(\.0+)?"))
    if kind is bool:
        return _either({"type": "boolean"}, _text_like(_in_any_case(FLAGS)))
    if kind is timedelta:
        return _either({"type": "number", "minimum": 0}, _text_like(DURATION_PATTERN, "30s", "1h30m"))
    if kind is time:
        return _text_like(TIME_PATTERN, "06:00")
    if kind is datetime:
        return _text_like("[0-9]{4}-[0-9]{2}-[0-9]{2}.*", "2027-03-01T09:00")
    if kind is date:
        return _either(_text_like("[0-9]{4}-?[W0-9][-0-9]{3,5}", "2027-01-25"), {"type": "integer"})
    if kind is str:
        return _TEXT
    if kind is Any:
        return {}
    raise TypeError(f"The schema has no form for {kind}. Add one here.")


def _choice(choices: Iterable[str]) -> Schema:
    """Editors offer the `enum`. The pattern lets other spellings pass."""
    return _either({"enum": list(choices)}, _text_like(_in_any_case(choices)))


def _in_any_case(words: Iterable[str]) -> str:
    """As `keyword` reads them. A schema's patterns have no flags."""
    either_case = re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", "|".join(words))
    return either_case.replace("_", "[-_ ]")


def _text_like(pattern: str, *examples: str) -> Schema:
    return {"type": "string", "pattern": rf"^\s*(?:{pattern})\s*$"} | (
        {"examples": list(examples)} if examples else {}
    )


def _either(*forms: Schema) -> Schema:
    flat = [one for form in forms for one in (form["anyOf"] if form.keys() == {"anyOf"} else [form])]
    if flat[1:] == [_NULL] and isinstance(flat[0].get("type"), str):
        # A validator then points at the key at fault, and not at all that holds it.
        return flat[0] | {"type": [flat[0]["type"], "null"]}
    return {"anyOf": flat} if flat[1:] else flat[0]

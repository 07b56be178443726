"""One template, and what it becomes with one company's variables."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from executors.errors import phrase, suggestion
from triggers.jobfile.tree import Map, key_in, member_of
from triggers.references import Variable, variable_in
from triggers.specs import Bare, Fault, Invalid, KeyPath, folded
from triggers.specs.companies import TemplateSpec
from triggers.specs.text import meant, text
from triggers.specs.values import keyword

# The keys of a one-company file that a template may have.
KEYS = tuple(key for key in TemplateSpec.model_fields if key != "vars")
# Below these keys, an `alerts` is the user's own data.
_DATA = ("params", "args", "body", "env", "headers")
_VARIABLE_IN_TEXT = re.compile(r"\{ ?var: ?([\w.-]{1,200}) ?\}|\{\{ ?([\w.-]{1,200}) ?\}\}")


class Template:
    """Variables go by their folded names. The paths of faults start at the template."""

    def __init__(self, name: str, tree: Map) -> None:
        """Raises Invalid."""
        spec = TemplateSpec.parse(tree)
        self.name, self.tree = name, tree
        self.spellings = {folded(variable): variable for variable in spec.vars}
        if len(self.spellings) < len(spec.vars):
            raise Invalid([Fault(("vars",), phrase("Two variables differ only in letter case. Keep one."))])
        self.defaults = {folded(key): value for key, value in spec.vars.items() if meant(value) is not None}
        self.body = {key: tree[typed] for key in KEYS if (typed := key_in(tree, key))}

    @cached_property
    def uses(self) -> list[tuple[KeyPath, Variable]]:
        found = ((path, variable_in(node, _as_text)) for path, node in _nodes(self.body, ()))
        return [(path, variable) for path, variable in found if variable]

    def faults(self) -> Iterator[Fault]:
        """Those of its references, whatever the company."""
        for path, variable in self.uses:
            if folded(variable.name) not in self.spellings:
                advice = suggestion(variable.name[:60], self.spellings.values())
                message = phrase(
                    "The template {template!r} has no variable {name!r}.{advice}",
                    template=self.name,
                    name=variable.name[:60],
                    advice=advice or " " + phrase("Declare it under its `vars`."),
                )
                yield Fault(path, message)
        for path, node in _nodes(self.body, ()):
            named = _as_text(node.get("var")) if isinstance(node, Mapping) else None
            if named and folded(named) in self.spellings and not is_variable(node):
                yield Fault(path, phrase("Beside `var` there may only be a `prefix`, which is text."))

    def surprises(self) -> Iterator[Fault]:
        """A warning for each text that names one of its variables as if it were replaced there."""
        for path, node in _nodes(self.body, ()):
            for found in _VARIABLE_IN_TEXT.finditer(node if isinstance(node, str) else ""):
                if folded(name := found[1] or found[2]) in self.spellings:
                    message = phrase(
                        "The letters {text} are passed on as they are. A variable replaces a whole value, "
                        "with no quotes around it. To use it in a command, give the job {example}.",
                        text=found[0],
                        example=f"env: {{{name.upper()}: {{var: {name}}}}}",
                    )
                    yield Fault(path, message)

    def filled(self, values: Mapping[str, object]) -> dict[str, object]:
        """Its keys, with the value of each variable in its place. A value is not looked into."""
        values = {**self.defaults, **values}
        return {key: _filled(node, values) for key, node in self.body.items()}

    def variable_at(self, path: KeyPath) -> tuple[str, KeyPath] | None:
        """The variable that gives what `path` leads to, and the rest of the way inside its value."""
        node: object = self.body
        for depth in range(len(path) + 1):
            if variable := variable_in(node, _as_text):
                return folded(variable.name), path[depth:]
            if depth < len(path):
                node = member_of(node, path[depth])
        return None


def size_of(node: object) -> int:
    """Roughly its length when written."""
    if isinstance(node, Mapping):
        return sum(len(key) + 1 + size_of(value) for key, value in node.items()) + 1
    if isinstance(node, list):
        return sum(map(size_of, node)) + 1
    return len(node) + 1 if isinstance(node, str) else 2


def is_in_alerts(path: KeyPath) -> bool:
    keys = (keyword(step) for step in path if isinstance(step, str))
    return next((key for key in keys if key == "alerts" or key in _DATA), None) == "alerts"


def is_variable(node: object) -> bool:
    return variable_in(node, _as_text) is not None


def _nodes(node: object, path: KeyPath) -> Iterator[tuple[KeyPath, object]]:
    yield path, node
    if isinstance(node, Mapping | list):
        for step, member in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from _nodes(member, (*path, step))


def _filled(node: object, values: Mapping[str, object]) -> object:
    if isinstance(node, dict):
        if variable := variable_in(node, _as_text):
            value = values.get(folded(variable.name))
            if not variable.prefix:
                return value
            if isinstance(value, Mapping) and value.keys() == {"secret"}:
                return {**value, "prefix": variable.prefix}
            return value if (written := _as_text(value)) is None else variable.prefix + written
        return {key: _filled(member, values) for key, member in node.items()}
    return [_filled(item, values) for item in node] if isinstance(node, list) else node


def takes_a_prefix(value: object) -> bool:
    return _as_text(value) is not None or (isinstance(value, Mapping) and value.keys() == {"secret"})


def _as_text(value: object) -> str | None:
    if isinstance(value, str):
        return value
    return text(value) if isinstance(value, Bare | int | float) else None

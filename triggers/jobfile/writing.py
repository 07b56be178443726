"""From a `Document` to YAML that a person would have written."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from triggers.jobfile.scalars import resolve
from triggers.specs import Bare, Document

_LONGEST_INLINE = 100
_NEVER_FOLD = 2**30
# Left bare, these would be misread by YAML 1.1 tools, or be hard to tell from a number or a time.
_DOUBTFUL = re.compile(r"(?i)y|n|yes|no|on|off|<<|=|[-+.0-9][-+.:_0-9TZ]*|0[bx].*|[0-9*@].* .*")


@dataclass(frozen=True, slots=True)
class Export:
    """A file for many companies. In `tree`, a template's unquoted numbers are still as they were typed."""

    tree: dict[str, Any]

    def as_data(self) -> dict[str, Any]:
        """In JSON's types."""
        return {key: plain(section) for key, section in self.tree.items()}


def plain(node: object) -> Any:
    """A number that JSON would spell differently, such as 007, becomes text."""
    if isinstance(node, Mapping):
        return {key: plain(member) for key, member in node.items()}
    if isinstance(node, list):
        return list(map(plain, node))
    if not isinstance(node, Bare):
        return node
    return node.value if node.value is None or json.dumps(node.value) == node.typed.lower() else node.typed


def dump(document: Document | Export) -> str:
    if isinstance(document, Export):
        return as_yaml(document.tree)
    sections = {"jobs": [], **document.as_data()}
    return as_yaml({key: sections[key] for key in type(document).model_fields if key in sections})


def as_yaml(tree: object) -> str:
    events = [
        yaml.StreamStartEvent(),
        yaml.DocumentStartEvent(),
        *_events(tree, depth=0),
        yaml.DocumentEndEvent(),
        yaml.StreamEndEvent(),
    ]
    text: str = yaml.emit(events, Dumper=yaml.CBaseDumper, allow_unicode=True, width=_NEVER_FOLD)
    return text


def _events(value: object, depth: int) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True, flow_style=depth > 2 and _fits_a_line(value))
        for key, member in value.items():
            yield _scalar(key)
            yield from _events(member, depth + 1)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        is_flat = not any(isinstance(item, dict) for item in value)
        yield yaml.SequenceStartEvent(None, None, True, flow_style=is_flat and _fits_a_line(value))
        for item in value:
            yield from _events(item, depth + 1)
        yield yaml.SequenceEndEvent()
    else:
        yield _scalar(value)


def _fits_a_line(value: object) -> bool:
    shown = repr(plain(value))
    return len(shown) <= _LONGEST_INLINE and "\\n" not in shown


def _scalar(value: object) -> yaml.ScalarEvent:
    style = None
    if isinstance(value, Bare):
        value = value.typed or "null"
    elif not isinstance(value, str):
        value = "null" if value is None else str(value).lower()
    elif re.search("[\x85\u2028\u2029]", value) or not isinstance(resolve(value), str):
        style = '"'
    elif "\n" in value:
        style = "|"
    elif _DOUBTFUL.fullmatch(value):
        style = '"'
    return yaml.ScalarEvent(None, None, (True, True), value, style=style)

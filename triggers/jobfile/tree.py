"""From YAML text to lists and mappings that know their lines.

Built from libyaml's events: that is many times as fast as a loader, and lets depth and aliases be limited
before anything is expanded.
"""

from typing import Any, NoReturn

import yaml

from triggers.jobfile.scalars import resolve
from triggers.specs import Bare, Fault, Invalid, KeyPath, folded
from triggers.specs.values import keyword

DEEPEST = 32
# What aliases may add to a file, counted in characters plus _NODE for each value.
ALIAS_ALLOWANCE = 1_000_000
ALIAS_FACTOR = 20

_NODE = 10
_NOTHING = Bare("", None)
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float", "map", "seq")}
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")


class Map(dict[str, object]):
    __slots__ = ("lines",)
    lines: dict[str, int]


class Seq(list[object]):
    __slots__ = ("lines",)
    lines: list[int]


def line_of(node: object, path: KeyPath) -> int | None:
    """The line of that key or, if it is not in the file, of the nearest thing that holds it."""
    line = None
    for step in path:
        if isinstance(node, Seq) and isinstance(step, int) and step < len(node):
            line, node = node.lines[step], node[step]
        elif isinstance(node, Map) and isinstance(step, str):
            alike = (key for key in node if keyword(folded(key)) == keyword(folded(step)))
            if (key := step if step in node else next(alike, None)) is None:
                break
            line, node = node.lines[key], node[key]
        elif step != 0:  # A single item may stand for a list of one.
            break
    return line


def refuse(line: int | None, message: str) -> NoReturn:
    raise Invalid([Fault((), message, line=line)])


class Builder:
    def __init__(self, text: str) -> None:
        self._next: Any = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, tuple[object, int]] = {}
        self._size = 0
        self._alias_room = ALIAS_ALLOWANCE + ALIAS_FACTOR * len(text)

    def document(self) -> object:
        """None if the text holds nothing."""
        self._next()
        root = None
        while isinstance(start := self._next(), yaml.DocumentStartEvent):
            node = self._node(self._next(), 0)
            self._next()
            if node != _NOTHING:
                if root is not None:
                    refuse(
                        _line(start), "A second document starts here. Keep everything in one, without `---`."
                    )
                root = node
        return root

    def _node(self, event: Any, depth: int) -> object:
        kind, size_before = type(event), self._size
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag and event.tag not in _TAGS and event.tag not in _TEXT_TAGS:
            refuse(
                _line(event), "YAML tags are not supported. If the text starts with `!`, put it in quotes."
            )
        self._size += _NODE
        node: object
        if kind is yaml.ScalarEvent:
            self._size += len(event.value)
            node = self._scalar(event)
        elif depth == DEEPEST:
            refuse(_line(event), f"The file is nested more than {DEEPEST} levels deep.")
        else:
            node = self._map(depth + 1) if kind is yaml.MappingStartEvent else self._seq(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - size_before
        return node

    def _scalar(self, event: Any) -> object:
        if event.tag == "!" and not event.style:
            refuse(_line(event), "YAML would drop this `!`. Put the text in quotes.")
        is_text = event.tag in _TEXT_TAGS if event.tag else event.style
        return event.value if is_text else resolve(event.value)

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            refuse(
                _line(event), f"*{event.anchor[:60]} names no anchor above. If it is text, put it in quotes."
            )
        node, size = self._anchors[event.anchor]
        self._size += size
        self._alias_room -= size
        if self._alias_room < 0:
            refuse(
                _line(event), f"Aliases expand this file more than {ALIAS_FACTOR} times. Use fewer of them."
            )
        return node

    def _seq(self, depth: int) -> Seq:
        items = Seq()
        items.lines = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.lines.append(_line(event))
            items.append(self._node(event, depth))
        return items

    def _map(self, depth: int) -> Map:
        entries = Map()
        entries.lines = {}
        merged: list[Map] = []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, line = self._node(event, depth), _line(event)
            key = key.typed if isinstance(key, Bare) else key
            if not isinstance(key, str):
                refuse(line, "A key must be plain text. If a value starts with `{{`, put it in quotes.")
            if key in entries:
                refuse(line, f"The key {key[:60]!r} is already on line {entries.lines[key]}. Keep one.")
            value = self._node(self._next(), depth)
            is_bare = not getattr(event, "style", None)
            if is_bare and ":" in key and value == _NOTHING:
                refuse(line, "A key and its value have run together. Put a space after the colon.")
            if is_bare and key == "<<":
                merged += _mappings(value, line)
            else:
                entries[key], entries.lines[key] = value, line
        for source in merged:
            for key in source:
                if key not in entries:
                    entries[key], entries.lines[key] = source[key], source.lines[key]
        return entries


def _mappings(value: object, line: int) -> list[Map]:
    sources = value if isinstance(value, Seq) else [value]
    mappings = [source for source in sources if isinstance(source, Map)]
    if len(mappings) < len(sources):
        refuse(line, "`<<` merges a mapping, or a list of them, as in `<<: *defaults`.")
    return mappings


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1

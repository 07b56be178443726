"""From YAML text to lists and mappings that know their lines.

Built from libyaml's events: that is many times as fast as a loader, and lets depth and aliases be limited
before anything is expanded.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NoReturn, Self

import yaml

from triggers.jobfile.scalars import resolve
from triggers.specs import Bare, Fault, Invalid, KeyPath, folded
from triggers.specs.document import MOST_JOBS
from triggers.specs.faults import MOST_FAULTS
from triggers.specs.values import keyword

DEEPEST = 32
# What aliases may add to a file, counted in characters plus _NODE for each value.
ALIAS_ALLOWANCE = 1_000_000
ALIAS_FACTOR = 20
# A few bytes of text can take a hundred times as much memory, so these are counted while reading.
MOST_VALUES = 4_000_000
MOST_COLLECTIONS = 1_000_000
# No list or mapping of a valid file is longer: a job's parameters end at as many characters.
MOST_MEMBERS = 256_000

_NODE = 10
_COMMENT = re.compile(r"[ \t]+#")
_COLON = re.compile(r"\s*:")
# An apostrophe inside a word opens nothing.
# `|(?!)` never matches. Without it, Python before 3.11.5 may end a possessive repeat in the wrong place.
_OPEN_QUOTE = re.compile(r"""(?:[^"']|(?<=\w)'|"[^"]*+"|'[^']*+'|(?!))*+["']""")
_NOTHING = Bare("", None)
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float", "map", "seq")}
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")


class Line(int):
    """A line's number, with the name of its file."""

    file: str

    def __new__(cls, number: int, file: str) -> Self:
        line = super().__new__(cls, number)
        line.file = file
        return line


class Map(dict[str, object]):
    __slots__ = ("lines",)
    lines: dict[str, int]

    @classmethod
    def of(cls, entries: Iterable[tuple[str, object, int]]) -> Self:
        made = cls()
        made.lines = {}
        for entry in entries:
            made.put(*entry)
        return made

    def put(self, key: str, value: object, line: int) -> None:
        self[key], self.lines[key] = value, line

    def entries(self) -> list[tuple[str, object, int]]:
        return [(key, value, self.lines[key]) for key, value in self.items()]


class Seq(list[object]):
    __slots__ = ("lines",)
    lines: list[int]

    @classmethod
    def of(cls, entries: Iterable[tuple[object, int]]) -> Self:
        pairs = list(entries)
        made = cls(item for item, _ in pairs)
        made.lines = [line for _, line in pairs]
        return made

    @classmethod
    def around(cls, value: object, line: int) -> "Seq":
        """A single item stands for a list of one."""
        return value if isinstance(value, Seq) else cls.of([(value, line)])

    def entries(self) -> list[tuple[object, int]]:
        return list(zip(self, self.lines, strict=True))


def key_in(node: Mapping[str, object], step: str) -> str | None:
    """How that key was typed, if it was."""
    if step in node:
        return step
    wanted = keyword(folded(step))
    return next((key for key in node if keyword(folded(str(key))) == wanted), None)


def member_of(node: object, step: str | int) -> object:
    if isinstance(step, str):
        return node[key] if isinstance(node, Mapping) and (key := key_in(node, step)) is not None else None
    items = node if isinstance(node, list | tuple) else [node]
    return items[step] if step < len(items) else None


def line_of(node: object, path: KeyPath) -> int | None:
    """The line of that key or, if it is not in the file, of the nearest thing that holds it."""
    line = None
    for step in path:
        if isinstance(node, Seq) and isinstance(step, int) and step < len(node):
            line, node = node.lines[step], node[step]
        elif isinstance(node, Map) and isinstance(step, str):
            if (key := key_in(node, step)) is None:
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
        self._text = text
        # Keys and values that recur share one object.
        self._resolve = lru_cache(maxsize=1024)(resolve)
        self._size = self._values = self._collections = 0
        # What YAML reads in a way that may surprise, and the tree no longer shows.
        self.surprises: list[Fault] = []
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

    def _node(self, event: Any, depth: int, *, is_job_list: bool = False) -> object:
        kind, size_before = type(event), self._size
        self._values += 1
        if self._values > MOST_VALUES:
            refuse(_line(event), f"The file has more than {MOST_VALUES:,} keys and values. Split it.")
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
        elif self._collections == MOST_COLLECTIONS:
            refuse(_line(event), f"The file has more than {MOST_COLLECTIONS:,} lists and mappings. Split it.")
        else:
            self._collections += 1
            is_map = kind is yaml.MappingStartEvent
            node = self._map(depth + 1, event.flow_style) if is_map else self._seq(depth + 1, is_job_list)
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - size_before
        return node

    def _scalar(self, event: Any) -> object:
        if event.tag == "!" and not event.style:
            refuse(_line(event), "YAML would drop this `!`. Put the text in quotes.")
        is_text = event.tag in _TEXT_TAGS if event.tag else event.style
        if not event.style and self._follows(event, _COMMENT) and _OPEN_QUOTE.match(event.value):
            self._warn(event, "YAML takes ` #` for a comment, which cuts this text short. Quote all of it.")
        return event.value if is_text else self._resolve(event.value)

    def _follows(self, event: Any, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self._text, event.end_mark.index))

    def _warn(self, event: Any, message: str) -> None:
        if len(self.surprises) <= MOST_FAULTS:
            self.surprises.append(Fault((), message, line=_line(event)))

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

    def _seq(self, depth: int, is_job_list: bool) -> Seq:
        items = Seq()
        items.lines = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            if is_job_list and len(items) == MOST_JOBS:
                refuse(_line(event), f"A file takes at most {MOST_JOBS:,} jobs. Split it.")
            _check_room(items, event)
            items.lines.append(_line(event))
            items.append(self._node(event, depth))
        return items

    def _map(self, depth: int, in_braces: bool) -> Map:
        entries = Map()
        entries.lines = {}
        merged: list[Map] = []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            _check_room(entries, event)
            key, line = self._node(event, depth), _line(event)
            key = key.typed if isinstance(key, Bare) else key
            if not isinstance(key, str):
                refuse(line, "A key must be plain text. If a value starts with `{{`, put it in quotes.")
            if key in entries:
                refuse(line, f"The key {key[:60]!r} is already on line {entries.lines[key]}. Keep one.")
            value = self._node(self._next(), depth, is_job_list=depth == 1 and keyword(key) == "jobs")
            is_bare = not getattr(event, "style", None)
            if is_bare and ":" in key and value == _NOTHING:
                refuse(line, "A key and its value have run together. Put a space after the colon.")
            if in_braces and entries and value == _NOTHING and not self._follows(event, _COLON):
                self._warn(event, "Between braces a comma ends a value, and starts a key. Quote the value.")
            if is_bare and key == "<<":
                merged += _mappings(value, line)
            else:
                entries[key], entries.lines[key] = value, line
        for source in merged:
            for key in source:
                if key not in entries:
                    entries[key], entries.lines[key] = source[key], source.lines[key]
        return entries


def _check_room(members: Map | Seq, event: Any) -> None:
    if len(members) == MOST_MEMBERS:
        refuse(_line(event), f"A list or mapping has more than {MOST_MEMBERS:,} entries. Split it.")


def _mappings(value: object, line: int) -> list[Map]:
    sources = value if isinstance(value, Seq) else [value]
    mappings = [source for source in sources if isinstance(source, Map)]
    if len(mappings) < len(sources):
        refuse(line, "`<<` merges a mapping, or a list of them, as in `<<: *defaults`.")
    return mappings


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1

"""Several files as one tree, which has only `shared`, `templates` and `companies`.

The keys of a one-company file move into that company's entry. Every line remembers its file.
"""

from collections.abc import Mapping
from typing import Any

from executors.errors import Refused, phrase, suggestion
from executors.slugs import checked_slug
from triggers.jobfile.tree import DEEPEST, Line, Map, Seq, key_in, refuse
from triggers.specs import Document, Fault, Invalid, KeyPath, folded
from triggers.specs.companies import MOST_COMPANIES, MOST_TEMPLATES
from triggers.specs.text import meant, name
from triggers.specs.values import keyword

SECTIONS = ("shared", "templates", "companies")

# Files may each add to these keys of a company, or of `shared`.
_BY_NAME = ("tags", "semaphores", "calendars", "vars")
_LISTS = ("jobs", "alerts", "members")


def is_for_many(tree: object) -> bool:
    return isinstance(tree, Mapping) and any(keyword(str(key)) in SECTIONS for key in tree)


def gathered(trees: Mapping[str, object], company: str) -> Map:
    """`trees` is by the file's name. `company` gets the top-level jobs of a file that names none."""
    gatherer = _Gatherer()
    for file, tree in trees.items():
        gatherer.add(_lined(tree, file, 0), file, company)
    if gatherer.faults:
        raise Invalid(gatherer.faults)
    return gatherer.root


def _lined(node: object, file: str, depth: int) -> object:
    """A copy that shares no list or mapping, as aliases do. What Python gave is on line 0."""
    if depth > DEEPEST:
        refuse(None, f"The file is nested more than {DEEPEST} levels deep.")
    lines: Any = getattr(node, "lines", None)
    if isinstance(node, Mapping):
        return Map.of(
            (str(key), _lined(value, file, depth + 1), Line(lines[key] if lines else 0, file))
            for key, value in node.items()
        )
    if isinstance(node, list | tuple):
        return Seq.of(
            (_lined(item, file, depth + 1), Line(lines[index] if lines else 0, file))
            for index, item in enumerate(node)
        )
    return node


class _Gatherer:
    def __init__(self) -> None:
        self.root = Map.of(())
        self.faults: list[Fault] = []
        self._templates: dict[str, int] = {}

    def add(self, tree: object, file: str, company: str) -> None:
        if not isinstance(tree, Map):
            message = phrase("Expected keys with their values, as in {example}.", example=Document.example)
            self._fault((), Line(0, file), message)
            return
        own = Map.of(())
        for typed, value, line in tree.entries():
            key = keyword(typed)
            if key == "shared":
                self._extend(self._section(self.root, key, line), value, (key,), line)
            elif key == "templates":
                self._add_templates(self._mapping(value, (key,), line), line)
            elif key == "companies":
                self._add_companies(self._mapping(value, (key,), line), line)
            elif key in Document.model_fields:
                own.put(typed, value, line)
            else:
                self._unknown(typed, line)
        if own:
            key_of_slug = key_in(own, "company")
            named = own[key_of_slug] if key_of_slug and meant(own[key_of_slug]) is not None else company
            self._add_company(named, own, own.lines[key_of_slug or next(iter(own))])

    def _add_templates(self, entries: Map, line: int) -> None:
        templates = self._section(self.root, "templates", line)
        for typed, value, line in entries.entries():
            try:
                label = name(typed)
            except ValueError as error:
                self._fault(("templates", typed), line, str(error))
                continue
            if folded(label) in self._templates:
                self._twice(("templates", label), line, self._templates[folded(label)])
            elif len(templates) == MOST_TEMPLATES:
                message = phrase("A file takes at most {most:,} templates. Split it.", most=MOST_TEMPLATES)
                raise Invalid([Fault.on(line, ("templates",), message)])
            else:
                self._templates[folded(label)] = line
                templates.put(label, self._mapping(value, ("templates", label), line), line)

    def _add_companies(self, entries: Map, line: int) -> None:
        self._section(self.root, "companies", line)
        seen: dict[str, int] = {}
        for typed, value, line in entries.entries():
            if (earlier := seen.get(folded(typed))) is not None:
                self._twice(("companies", typed), line, earlier)
            else:
                seen[folded(typed)] = line
                self._add_company(typed, value, line)

    def _add_company(self, typed: object, value: object, line: int) -> None:
        try:
            slug = checked_slug(name(typed))
        except (Refused, ValueError) as error:
            self._fault(("companies",), line, str(error))
            return
        companies, path = self._section(self.root, "companies", line), ("companies", slug)
        if slug not in companies and len(companies) == MOST_COMPANIES:
            message = phrase("A file takes at most {most:,} companies. Split it.", most=MOST_COMPANIES)
            raise Invalid([Fault.on(line, ("companies",), message)])
        entry = self._mapping(value, path, line)
        if key := key_in(entry, "company"):
            named = entry.pop(key)
            if meant(named) is not None and folded(str(getattr(named, "typed", named))) != slug:
                message = phrase("This entry is for {slug!r}. Remove the key.", slug=slug)
                self._fault((*path, key), entry.lines[key], message)
        self._extend(self._section(companies, slug, line), entry, path, line)

    def _extend(self, target: Map, value: object, path: KeyPath, line: int) -> None:
        """Adds one file's keys of a company, or of `shared`, to those of the earlier files."""
        earlier = {keyword(key): key for key in target}
        given = self._mapping(value, path, line)
        for typed, member, line in given.entries():
            key = earlier.get(keyword(typed))
            if key is None or meant(target[key]) is None:
                target.put(key or typed, member, line)
            elif meant(member) is None:
                continue
            elif keyword(key) in _LISTS:
                items = [*Seq.around(target[key], target.lines[key]).entries()]
                target[key] = Seq.of([*items, *Seq.around(member, line).entries()])
            elif keyword(key) in _BY_NAME and isinstance(known := target[key], Map):
                for label, one, place in self._mapping(member, (*path, key), line).entries():
                    if label in known and known[label] != one:
                        self._twice((*path, key, label), place, known.lines[label])
                    known.put(label, one, place)
            elif target[key] != member:
                self._twice((*path, key), line, target.lines[key])

    def _section(self, parent: Map, key: str, line: int) -> Map:
        if not isinstance(found := parent.get(key), Map):
            parent.put(key, found := Map.of(()), line)
        return found

    def _mapping(self, value: object, path: KeyPath, line: int) -> Map:
        if isinstance(value, Map):
            return value
        if meant(value) is not None:
            self._fault(path, line, phrase("Expected names with their values, as in {{name: value}}."))
        return Map.of(())

    def _unknown(self, typed: str, line: int) -> None:
        known = [*SECTIONS, *Document.model_fields]
        advice = suggestion(keyword(typed)[:60], known)
        advice = advice or phrase(" The keys here are {fields}.", fields=", ".join(known))
        self._fault((typed,), line, phrase("Unknown key {typed!r}.{advice}", typed=typed[:60], advice=advice))

    def _twice(self, path: KeyPath, line: int, earlier: int) -> None:
        place = Fault.on(earlier, (), "")
        message = phrase(
            "This is already defined at {place}. Keep one.", place=f"{place.file}:{earlier}".lstrip(":")
        )
        if not place.file:
            message = phrase("{key!r} is given twice. Keep one.", key=path[-1])
        self._fault(path, line, message)

    def _fault(self, path: KeyPath, line: int, message: str) -> None:
        self.faults.append(Fault.on(line, path, message))

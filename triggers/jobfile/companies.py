"""A file for many companies, read without a database into a spec for `shared` and one for each company."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from executors.errors import phrase
from triggers.jobfile.expanding import Expansion
from triggers.jobfile.reading import LARGEST_FILE, as_warnings, located
from triggers.jobfile.templates import Template, is_variable, size_of
from triggers.jobfile.tree import Map, member_of
from triggers.specs import Document, Fault, Invalid, KeyPath, folded
from triggers.specs.companies import CompanySpec, SharedSpec
from triggers.specs.document import MOST_JOBS
from triggers.specs.faults import MOST_FAULTS
from triggers.specs.surprises import surprises


@dataclass(frozen=True, slots=True)
class CompanyPart:
    """`document` is all that the company is to have: what its templates give, and its own keys."""

    slug: str
    document: CompanySpec
    expansion: Expansion

    @property
    def made_by(self) -> dict[str, str]:
        """The template's name, for each job that comes from one."""
        named = {job.name: self.expansion.template_of("jobs", i) for i, job in enumerate(self.document.jobs)}
        return {job: template for job, template in named.items() if template}


@dataclass(frozen=True, slots=True)
class CompaniesFile:
    """`shared` is None if the file does not have that key."""

    shared: SharedSpec | None
    templates: tuple[Template, ...]
    companies: tuple[CompanyPart, ...]
    _tree: Map
    _surprises_of_yaml: tuple[Fault, ...] = ()

    @contextmanager
    def locating_faults(self, part: CompanyPart | None = None) -> Iterator[None]:
        """Adds the file and line to faults found later in a company's document, or else in `shared`."""
        try:
            yield
        except Invalid as invalid:
            found = (
                _of_company(part.expansion, invalid.faults) if part else _below(("shared",), invalid.faults)
            )
            raise Invalid(located(self._tree, found)) from None

    def found_by(self, look: Callable[[Document], Iterable[Fault]]) -> list[Fault]:
        """What `look` finds in each company's document, with its lines. One of a template is told once."""
        found = (one for part in self.companies for one in _of_company(part.expansion, look(part.document)))
        return located(self._tree, _grouped(found))

    def found_in_shared(self, look: Callable[[SharedSpec], Iterable[Fault]]) -> list[Fault]:
        return located(self._tree, _below(("shared",), look(self.shared))) if self.shared else []

    def warnings(self, usual_zone: str) -> list[str]:
        """Values that may not mean what their author thinks. One of a template is told once."""
        found = _below(("shared",), surprises(self.shared, usual_zone)) if self.shared else []
        for template in self.templates:
            found += _below(("templates", template.name), template.surprises())
        for part in self.companies:
            found += _of_company(part.expansion, surprises(part.document, usual_zone))
        return as_warnings(located(self._tree, [*self._surprises_of_yaml, *_grouped(found)]))


def read_companies(tree: Map, surprises_of_yaml: Iterable[Fault] = ()) -> CompaniesFile:
    """Takes what `gathering` makes. Raises Invalid."""
    faults: list[Fault] = []
    shared = None
    if "shared" in tree:
        with _collecting(faults, "shared"):
            shared = SharedSpec.parse(tree["shared"])
    sections: Any = tree
    entries, bodies = sections.get("companies", {}), sections.get("templates", {})
    templates = {}
    for name, body in bodies.items():
        with _collecting(faults, "templates", name):
            templates[folded(name)] = Template(name, body)
    parts = _companies(entries, templates, faults) if len(templates) == len(bodies) else []
    if faults:
        raise Invalid(located(tree, _grouped(faults)))
    return CompaniesFile(shared, tuple(templates.values()), tuple(parts), tree, tuple(surprises_of_yaml))


def _companies(
    entries: Mapping[str, Map], templates: Mapping[str, Template], faults: list[Fault]
) -> list[CompanyPart]:
    undeclared = {one: _below(("templates", one.name), one.faults()) for one in templates.values()}
    sizes = {one: size_of(one.body) for one in templates.values()}
    unused, parts, size, jobs = dict.fromkeys(templates.values()), [], 0, 0
    for slug, entry in entries.items():
        found: list[Fault] = []
        with _collecting(found):
            expansion = Expansion(slug, entry, templates)
            for template in expansion.templates:
                unused.pop(template, None)
                found += undeclared[template]
            size += expansion.size_of_values() + sum(sizes[one] for one in expansion.templates)
            if not found and size <= LARGEST_FILE:
                parts.append(_part(expansion))
                jobs += len(parts[-1].document.jobs)
        faults += (replace(fault, companies=(slug,)) for fault in found)
        if size > LARGEST_FILE or jobs > MOST_JOBS:
            message = phrase(
                "With this company, the file expands to more than {jobs:,} jobs or {size} MiB. Split it.",
                jobs=MOST_JOBS,
                size=LARGEST_FILE // 2**20,
            )
            faults.append(Fault(("companies", slug), message))
            return []
        if found and len({(fault.path, fault.message) for fault in faults}) >= MOST_FAULTS:
            return []
    for template in unused:
        faults += undeclared[template] or ([] if faults else _faults_of_unused(template))
    return parts


def _part(expansion: Expansion) -> CompanyPart:
    data: object = expansion.data()
    try:
        return CompanyPart(expansion.slug, CompanySpec.parse(data), expansion)
    except Invalid as invalid:
        misplaced = phrase("A variable is replaced only in a template. Here, write its value.")
        faults = (
            replace(fault, message=misplaced) if is_variable(_value_at(data, fault.path)) else fault
            for fault in invalid.faults
        )
        raise Invalid(_of_company(expansion, faults)) from None


def _value_at(node: object, path: KeyPath) -> object:
    for step in path:
        node = member_of(node, step)
    return node


def _faults_of_unused(template: Template) -> list[Fault]:
    """As far as they show without the values that each company must give."""
    required = template.spellings.keys() - template.defaults.keys()
    unknowable = [path for path, variable in template.uses if folded(variable.name) in required]
    if size_of(template.defaults) * len(template.uses) > LARGEST_FILE:
        return []
    try:
        Document.parse(template.filled({}))
    except Invalid as invalid:
        # A missing value may be the cause of any fault of the job, or whatever else, that it is in.
        sure = (
            fault
            for fault in invalid.faults
            if fault.is_unknown_key or not any(fault.path[: len(path[:2])] == path[:2] for path in unknowable)
        )
        return _below(("templates", template.name), sure)
    return []


@contextmanager
def _collecting(faults: list[Fault], *prefix: str) -> Iterator[None]:
    try:
        yield
    except Invalid as invalid:
        faults += _below(prefix, invalid.faults)


def _below(prefix: KeyPath, faults: Iterable[Fault]) -> list[Fault]:
    return [replace(fault, path=(*prefix, *fault.path)) for fault in faults]


def _of_company(expansion: Expansion, faults: Iterable[Fault]) -> list[Fault]:
    return [replace(one, path=expansion.origin(one.path), companies=(expansion.slug,)) for one in faults]


def _grouped(faults: Iterable[Fault]) -> list[Fault]:
    """What is wrong with a template is wrong in each company that uses it, and is told once."""
    companies: dict[Fault, dict[str, None]] = {}
    for fault in faults:
        companies.setdefault(replace(fault, companies=()), {}).update(dict.fromkeys(fault.companies))
    return [replace(fault, companies=tuple(slugs)) for fault, slugs in companies.items()]

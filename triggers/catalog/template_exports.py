"""From many companies back to a file with their templates.

What was edited or added by hand since the apply becomes the company's own, and a job that was deleted goes
into its `without`. So applying the export changes no job.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

from django.db.models import Q

from executors.models import Company
from executors.slugs import DEFAULT
from triggers.catalog import company_limits
from triggers.catalog.exporting import export
from triggers.catalog.templates import TemplateRecords, jobs_in
from triggers.jobfile import Export
from triggers.jobfile.expanding import BY_NAME
from triggers.models import AppliedTemplate
from triggers.specs import Document, Invalid, folded
from triggers.specs.companies import SharedSpec
from triggers.specs.document import name_of
from triggers.specs.text import LONGEST_NAME

# The jobs that a company's entry must spell out.
_OWN_JOBS = Q(template="") | Q(edited_by_hand=True)


def export_companies(companies: Collection[Company], shared: SharedSpec | None) -> Export:
    """With `shared`, which is a superuser's to see, it also has the templates that no company uses."""
    source = _TemplateExport(companies, with_unused=shared is not None)
    entries = {company.slug: source.entry(company) for company in companies}
    if entries.get(DEFAULT) == {}:  # It exists whether or not anyone has a use for it.
        del entries[DEFAULT]
    sections = {"shared": shared.as_data() if shared else {}, "templates": source.templates()}
    return Export({key: one for key, one in sections.items() if one} | {"companies": entries})


class _TemplateExport:
    def __init__(self, companies: Collection[Company], *, with_unused: bool) -> None:
        self._records = TemplateRecords()
        self._limits = company_limits.stored()
        self._records.read(company.pk for company in companies)
        rows = [row for company in companies for row in self._records.of(company)]
        unused = AppliedTemplate.objects.filter(company=None) if with_unused else ()
        self._names = _names_of_versions([*rows, *unused])

    def templates(self) -> dict[str, Any]:
        return dict(sorted((name, self._records.tree(source)) for (_, source), name in self._names.items()))

    def entry(self, company: Company) -> dict[str, Any]:
        own = export(company, _OWN_JOBS).as_data()
        rows = self._records.of(company)
        given = list(map(self._records.keys_from, rows))
        present = set(company.jobs.values_list("name", flat=True)) if rows else set()
        offered = dict.fromkeys(name for keys in given for job in jobs_in(keys) if (name := name_of(job)))
        entry = {
            "name": company.name,
            "concurrency": self._limits.get(company.pk),
            "use": [self._names[row.name, row.source] for row in rows],
            "vars": self._variables(rows),
            "without": [name for name in offered if name not in present],
            **own,
            "company": None,
        }
        for key in own.keys() & set(BY_NAME):
            entry[key] = _unlike(own[key], [_read(key, keys) or {} for keys in given])
        rules = [rule for keys in given for rule in _read("alerts", keys) or ()]
        if "alerts" in own:
            entry["alerts"] = [rule for rule in own["alerts"] if rule not in rules]
        return {key: value for key, value in entry.items() if value}

    def _variables(self, rows: list[AppliedTemplate]) -> dict[str, object]:
        pairs = (pair for row in rows for pair in self._records.tree(row.variables).items())
        return dict({folded(name): (name, value) for name, value in pairs}.values())


def _names_of_versions(rows: list[AppliedTemplate]) -> dict[tuple[str, str], str]:
    """Companies may have been given different texts under one name. The commonest keeps it: erp, erp-2."""
    taken = {folded(row.name) for row in rows}
    names: dict[tuple[str, str], str] = {}
    given: set[str] = set()
    for (name, source), _ in Counter((row.name, row.source) for row in rows).most_common():
        others = (f"{name[: LONGEST_NAME - 6]}-{number}" for number in count(2))
        unique = next(one for one in others if folded(one) not in taken) if folded(name) in given else name
        names[name, source] = unique
        given.add(folded(unique))
        taken.add(folded(unique))
    return names


def _read(key: str, keys: Mapping[str, object]) -> Any:
    """In the form of an export. What a company had replaced with its own need not be valid."""
    with suppress(Invalid):
        return Document.parse({key: keys.get(key)}).as_data().get(key)
    return None


def _unlike(stored: Mapping[str, object], given: list[Mapping[str, object]]) -> dict[str, object]:
    """Those that no template gives, or that one gives differently."""
    offers = defaultdict(list)
    for members in given:
        for name, value in members.items():
            offers[name].append(value)
    return {
        name: value
        for name, value in stored.items()
        if not offers[name] or any(offer != value for offer in offers[name])
    }

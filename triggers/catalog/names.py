"""Finding what a typed name refers to: the exact name, or else the only one that differs just in case."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

from django.db.models import QuerySet
from django.db.models.functions import Lower

from executors.errors import NotFound, phrase, suggestion
from executors.models import Company
from health.phrases import alternatives
from triggers.catalog.batches import batches
from triggers.models import Job
from triggers.specs import folded, normalised
from triggers.specs.text import LONGEST_NAME, is_storable

_MOST_READ = 20_000
_MOST_COMPARED = 1000
# The others, such as job and executor, are the same word in Portuguese.
_NOUNS = {noun: noun for noun in (phrase("calendar"), phrase("semaphore"), phrase("destination"))}


class Names:
    def __init__(self, noun: str, names: Iterable[str], advice: str = "") -> None:
        self._noun, self._names, self._advice = _NOUNS.get(noun, noun), set(names), advice

    def find(self, typed: str) -> str | None:
        if (name := normalised(typed)) in self._names:
            return name
        spellings = self._by_folded.get(folded(typed), [])
        return spellings[0] if len(spellings) == 1 else None

    def resolve(self, typed: str) -> str:
        if name := self.find(typed):
            return name
        typed = typed[:LONGEST_NAME]
        if spellings := self._by_folded.get(folded(typed)):
            options = alternatives(map(repr, sorted(spellings)))
            raise NotFound(
                phrase(
                    "The {noun} {typed!r} could be {options}. Write it in its own letter case.",
                    noun=self._noun,
                    typed=typed,
                    options=options,
                )
            )
        advice = suggestion(typed, self._near(typed)) or (self._advice and " " + self._advice)
        raise NotFound(
            phrase(
                "There is no {noun} named {typed!r}.{advice}",
                noun=self._noun,
                typed=typed,
                advice=advice,
            )
        )

    @cached_property
    def _by_folded(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in self._names:
            spellings[folded(name)].append(name)
        return spellings

    def _near(self, typed: str) -> list[str]:
        """Comparing is slow, so among many names only the alphabetical neighbours are tried."""
        ordered = sorted(self._names, key=str.casefold)
        place = bisect_left(ordered, typed.casefold(), key=str.casefold)
        return ordered[max(0, place - _MOST_COMPARED) : place + _MOST_COMPARED]


def job_names(
    jobs: QuerySet[Job], wanted: Collection[str], also: Collection[str] = (), advice: str = ""
) -> Names:
    """Enough of the names of `jobs`, plus `also`, to resolve the `wanted` ones. Exact names cost no scan."""
    known, stored = set(also), jobs.values_list("name", flat=True)
    sought = {normalised(name) for name in wanted if is_storable(name)}
    for batch in batches(sought - known):
        known.update(stored.filter(name__in=batch))
    if missing := sought - known:
        # Python folds the case of accented letters, which SQLite and PostgreSQL's C locale do not.
        sample = list(stored[:_MOST_READ])
        known.update(sample)
        if len(sample) == _MOST_READ:
            for batch in batches(name.lower() for name in missing):
                known.update(
                    jobs.alias(low=Lower("name")).filter(low__in=batch).values_list("name", flat=True)
                )
    return Names("job", known, advice)


def find_job(company: Company, name: str) -> Job:
    exact = company.jobs.filter(name=name).first() if is_storable(name) else None
    return exact or find_jobs(company, [name])[0]


def find_jobs(company: Company, typed: Collection[str]) -> list[Job]:
    """Each once, in the order given. Raises NotFound, with a suggestion."""
    known = job_names(company.jobs.all(), typed)
    names = dict.fromkeys(map(known.resolve, typed))
    jobs = {job.name: job for batch in batches(names) for job in company.jobs.filter(name__in=batch)}
    if gone := names.keys() - jobs.keys():
        raise NotFound(phrase("The job {name!r} has just been deleted.", name=min(gone)))
    return [jobs[name] for name in names]

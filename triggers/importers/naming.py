"""Names for what an import brings. Whatever the company already has under a name is never replaced."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, Generic, TypeVar

from executors import secrets
from executors.errors import Refused
from executors.models import Company, Secret
from triggers.importers.entries import Candidate
from triggers.references import reference_in
from triggers.specs import CalendarSpec, JobSpec, folded
from triggers.specs.text import LONGEST_NAME

T = TypeVar("T")


class Namespace(Generic[T]):
    """Gives a value its wished name, or `name-2` and so on. An equal value under it is shared."""

    def __init__(self, taken: Iterable[str], value_of: Callable[[str], T | None]) -> None:
        self.added: dict[str, T] = {}
        self._spellings = {folded(name): name for name in taken}
        self._value_of = value_of

    def name_for(self, wish: str, value: T) -> str:
        for name in _numbered(wish):
            if (taken := self._spellings.get(folded(name))) is None:
                break
            if (self.added[taken] if taken in self.added else self._value_of(taken)) == value:
                return taken
        self._spellings[folded(name)], self.added[name] = name, value
        return name


class JobNames:
    def __init__(self, company: Company) -> None:
        self._taken = set(map(folded, company.jobs.values_list("name", flat=True)))
        self._untried: dict[str, Iterator[str]] = {}

    def take(self, wish: str) -> str:
        names = self._untried.setdefault(wish, _numbered(wish))
        name = next(name for name in names if folded(name) not in self._taken)
        self._taken.add(folded(name))
        return name


class Belongings:
    """The secrets and calendars that imported jobs refer to."""

    def __init__(self, company: Company, calendars: Mapping[str, CalendarSpec]) -> None:
        self._stored = {secret.name: secret for secret in Secret.objects.filter(company=company)}
        self.secrets: Namespace[str] = Namespace(self._stored, self._reveal)
        self.calendars: Namespace[CalendarSpec] = Namespace(calendars, calendars.get)

    def bound(self, candidate: Candidate) -> JobSpec:
        """The job, with the names that its secrets and calendars have in this company."""
        names = {wish: self.secrets.name_for(wish, value) for wish, value in candidate.secrets.items()}
        calendars = {wish: self.calendars.name_for(wish, one) for wish, one in candidate.calendars.items()}

        def renamed(values: Mapping[str, Any]) -> dict[str, Any]:
            return {k: {"secret": names[name]} if (name := _secret_in(v)) else v for k, v in values.items()}

        spec = candidate.spec
        triggers = tuple(
            t.model_copy(
                update={"params": renamed(t.params), "calendar": calendars.get(t.calendar or "", t.calendar)}
            )
            for t in spec.triggers
        )
        return spec.model_copy(
            update={"env": renamed(spec.env), "params": renamed(spec.params), "triggers": triggers}
        )

    def new_secrets(self, specs: Iterable[JobSpec]) -> dict[str, str]:
        holders = (m for spec in specs for m in (spec.env, spec.params, *(t.params for t in spec.triggers)))
        used = {_secret_in(value) for holder in holders for value in holder.values()}
        return {name: value for name, value in self.secrets.added.items() if name in used}

    def new_calendars(self, specs: Iterable[JobSpec]) -> dict[str, CalendarSpec]:
        used = {trigger.calendar for spec in specs for trigger in spec.triggers}
        return {name: calendar for name, calendar in self.calendars.added.items() if name in used}

    def _reveal(self, name: str) -> str | None:
        try:
            return secrets.reveal(self._stored[name])
        except Refused:  # Stored under a lost key, it equals nothing.
            return None


def _secret_in(value: object) -> str | None:
    found = reference_in(value)
    return found.name if found else None


def _numbered(wish: str) -> Iterator[str]:
    yield wish
    for number in count(2):
        yield f"{wish[: LONGEST_NAME - 10]}-{number}"

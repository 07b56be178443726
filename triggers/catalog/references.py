"""What the names in a document's jobs refer to."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from health.phrases import phrase
from triggers.catalog.names import Names
from triggers.catalog.outcomes import Faults
from triggers.catalog.semaphores import keep_from_deletion
from triggers.models import Calendar, Semaphore
from triggers.specs import Fault, KeyPath


def where_to_define(key: str, *, pruning: bool) -> str:
    if pruning:
        return phrase("Pruning keeps only what the file defines: add it under `{key}`.", key=key)
    return phrase("Define it under `{key}`.", key=key)


@dataclass(slots=True)
class References:
    """A name that refers to nothing is noted in `faults`, and left out."""

    faults: Faults
    semaphores: dict[str, Semaphore]
    calendars: dict[str, Calendar]
    tags: Names
    jobs: Names
    pruning: bool
    unbound_tags: dict[str, None] = field(default_factory=dict)
    shared_in_use: set[str] = field(default_factory=set)
    _semaphore_names: Names = field(init=False)
    _calendar_names: Names = field(init=False)

    def __post_init__(self) -> None:
        self._semaphore_names = Names(
            "semaphore", self.semaphores, where_to_define("semaphores", pruning=self.pruning)
        )
        self._calendar_names = Names(
            "calendar", self.calendars, where_to_define("calendars", pruning=self.pruning)
        )

    def calendar(self, typed: str, path: KeyPath) -> Calendar | None:
        name = self.faults.resolve(self._calendar_names, typed, (*path, "calendar"))
        return self.calendars[name] if name else None

    def semaphore_names(self, typed: Sequence[str], path: KeyPath) -> list[str]:
        names = self._each(self._semaphore_names, typed, (*path, "semaphores"))
        for name in names:
            if not self.semaphores[name].company_id and name not in self.shared_in_use:
                self.shared_in_use.add(name)
                if not keep_from_deletion(self.semaphores[name]):
                    message = phrase("The shared semaphore {name!r} has just been deleted.", name=name)
                    self.faults.add(Fault((*path, "semaphores"), message))
        return names

    def job_names(self, typed: Sequence[str], path: KeyPath) -> list[str]:
        return self._each(self.jobs, typed, (*path, "after"))

    def tag_names(self, typed: Sequence[str]) -> list[str]:
        """A tag need not be bound yet."""
        names: dict[str, None] = {}
        for tag in typed:
            if (bound := self.tags.find(tag)) is None:
                self.unbound_tags[tag] = None
            names[bound or tag] = None
        return list(names)

    def _each(self, names: Names, typed: Sequence[str], path: KeyPath) -> list[str]:
        found = (self.faults.resolve(names, name, (*path, index)) for index, name in enumerate(typed))
        return list(dict.fromkeys(filter(None, found)))

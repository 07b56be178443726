"""What a change to the catalog reports back."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from executors.errors import NotFound
from triggers.catalog.names import Names
from triggers.differences import Definition
from triggers.schedules import Timetable
from triggers.specs import Fault, Invalid, KeyPath
from triggers.specs.faults import MOST_FAULTS


@dataclass(frozen=True, slots=True)
class Change:
    """`keys` are the job-file keys that an update changed."""

    action: Literal["created", "updated", "deleted"]
    kind: Literal["job", "semaphore", "calendar", "tag", "alerts", "group", "company", "template"]
    name: str
    keys: tuple[str, ...] = ()
    # It decides what a command, an HTTP request or a Celery task does.
    reaches_server: bool = False
    # The definition in the job file's form, without its name. None where it did not, or does not, exist.
    before: Definition | None = field(default=None, compare=False)
    after: Definition | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Overtaken:
    """A trigger that was changed while its slots from `next_fire_at` on, in the old timetable, were due."""

    company_id: int
    job_id: int
    job_name: str
    trigger_id: int
    timetable: Timetable
    next_fire_at: datetime


@dataclass(frozen=True, slots=True)
class Applied:
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    overtaken: list[Overtaken] = field(default_factory=list)
    # The secrets whose URLs alerts did not go to before.
    new_alert_urls: list[str] = field(default_factory=list)


class Faults:
    """Gathers faults, so that one try shows many of them."""

    def __init__(self) -> None:
        self._found: list[Fault] = []

    def add(self, fault: Fault) -> None:
        self._found.append(fault)
        if len(self._found) == MOST_FAULTS:
            self.refuse()

    def resolve(self, names: Names, typed: str, path: KeyPath) -> str | None:
        try:
            return names.resolve(typed)
        except NotFound as error:
            self.add(Fault(path, str(error)))
            return None

    def refuse(self) -> None:
        """Raises Invalid, if there are any."""
        if self._found:
            raise Invalid(self._found)

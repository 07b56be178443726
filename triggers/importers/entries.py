"""What a reader is told, and what it finds."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Self
from zoneinfo import ZoneInfo

from executors.errors import Refused, phrase
from health.phrases import joined
from triggers.schedules import At, Cron, Every, Rule, Timetable, zone
from triggers.specs import CalendarSpec, Invalid, JobSpec, TriggerSpec

MOST_ENTRIES = 10_000
FIRES_SHOWN = 3

Verdict = Literal["imported", "paused", "refused"]


@dataclass(frozen=True)
class Destination:
    """`timezone` is the old server's. `knows` takes a job's kind and target, as `handlers.is_known` does."""

    now: datetime
    timezone: str
    calendars: Mapping[str, CalendarSpec] = field(default_factory=dict)
    knows: Callable[[str, str], bool] = lambda kind, target: False
    can_mail: bool = False


@dataclass(frozen=True, eq=False)
class Candidate:
    """A job as its source gives it. Its name, and those of its secrets and calendars, are only wishes.

    `identity` is what stays the same when the source is edited; several lines of a crontab may share one.
    `retired` marks an original that is switched off, as an import leaves it: it has no say over its job.
    """

    spec: JobSpec
    identity: str
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    calendars: Mapping[str, CalendarSpec] = field(default_factory=dict)
    retired: bool = False


@dataclass(frozen=True)
class Entry:
    """A line, a trigger or a row. The triggers of one Quartz job share their candidate.

    `text` is a refused line, with its passwords masked.
    """

    source: int | str
    remarks: tuple[str, ...]
    candidate: Candidate | None = None
    trigger: TriggerSpec | None = None
    upcoming: tuple[datetime, ...] = ()
    text: str = ""

    @classmethod
    def refused(cls, source: int | str, why: str | ValueError, text: str = "") -> Self:
        if isinstance(why, Invalid):
            why = joined(
                " ", (f.message if f.key in ("cron", "") else f"{f.key}: " + f.message for f in why.faults)
            )
        return cls(source, (str(why),), text=text)

    @property
    def verdict(self) -> Verdict:
        if self.candidate is None:
            return "refused"
        return (
            "paused" if self.candidate.spec.paused or (self.trigger and self.trigger.paused) else "imported"
        )

    @property
    def reason(self) -> str:
        return joined(" ", self.remarks)


@dataclass(frozen=True)
class Reading:
    """`notes` are about the source as a whole."""

    entries: tuple[Entry, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, entries: Iterable[Entry], notes: Iterable[str] = ()) -> Self:
        return cls(tuple(entries), tuple(dict.fromkeys(notes)))


def check_count(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise Refused(
            phrase(
                "One import takes at most {most:,} entries, and this has {entries:,}. Split it.",
                most=MOST_ENTRIES,
                entries=entries,
            )
        )


def first_fires(
    trigger: TriggerSpec, now: datetime, calendar: CalendarSpec | None = None
) -> tuple[datetime, ...]:
    """Raises ValueError if the trigger will never fire."""
    where = zone(trigger.timezone or "UTC")
    start, end = _in(where, trigger.start), _in(where, trigger.end)
    rule: Rule
    if trigger.cron:
        rule = Cron(trigger.cron)
    elif trigger.every is not None:
        rule = Every(trigger.every, start or now + trigger.every)
    else:
        rule = At(_in(where, trigger.at) or now)
    timetable = Timetable(rule, where, start, end, calendar.business_calendar() if calendar else None)
    timetable.check(now)
    return tuple(timetable.upcoming(now, FIRES_SHOWN))


def _in(where: ZoneInfo, moment: datetime | None) -> datetime | None:
    return moment.replace(tzinfo=where) if moment and not moment.tzinfo else moment

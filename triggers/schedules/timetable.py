"""A trigger's whole schedule: its rule, zone, bounds, calendar and offset."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from operator import attrgetter
from zoneinfo import ZoneInfo

from health.phrases import in_language, phrase
from triggers.schedules import closed_days, zones
from triggers.schedules.calendars import BusinessCalendar
from triggers.schedules.clock import (
    DAY,
    FIRST_INSTANT,
    LAST_DAY,
    LAST_INSTANT,
    MICROSECOND,
    day_of,
    in_utc,
    to_instant,
    with_offset,
)
from triggers.schedules.closed_days import Day
from triggers.schedules.cron import Cron
from triggers.schedules.describer import describe
from triggers.schedules.errors import ScheduleError
from triggers.schedules.refusals import all_closed, already_over, ends_too_soon
from triggers.schedules.rules import SEARCH_DAYS, BusinessDay, Every, Rule
from triggers.schedules.stretches import Slot, Stretch

_ORDER = attrgetter("due_at", "scheduled_at")


@dataclass(frozen=True, slots=True)
class Timetable:
    """`start` and `end` are inclusive and bound the nominal time; `offset` delays every due time."""

    rule: Rule
    zone: ZoneInfo
    start: datetime | None = None
    end: datetime | None = None
    calendar: BusinessCalendar | None = None
    on_closed_day: str = "skip"
    offset: timedelta = timedelta(0)

    def __post_init__(self) -> None:
        if self.start:
            object.__setattr__(self, "start", in_utc(self.start, "start"))
        if self.end:
            object.__setattr__(self, "end", in_utc(self.end, "end"))
        if self.on_closed_day not in closed_days.POLICIES:
            raise ScheduleError(
                "on_closed_day",
                phrase(
                    "on_closed_day cannot be {on_closed_day!r}. Use skip, next or previous.",
                    on_closed_day=self.on_closed_day,
                ),
            )
        if self.calendar is None and isinstance(self.rule, BusinessDay):
            raise ScheduleError(
                "calendar",
                phrase("Business days are counted on a calendar. Name one in `calendar`."),
            )

    def slots(self, after: datetime) -> Iterator[Slot]:
        """Every slot due after that instant, closed ones too, by due time and then by nominal time."""
        return (slot for _, stretches in self._due(to_instant(after)) for slot in _in_order(stretches))

    def upcoming(self, after: datetime, count: int) -> list[datetime]:
        """The next due times that will really run, with the zone's offset at each."""
        return [with_offset(slot.due_at, self.zone) for slot in islice(self._search(after), max(count, 0))]

    def count(self, after: datetime, until: datetime) -> int:
        """How many slots, closed ones too, have after < due_at <= until."""
        return sum(len(stretch.indexes) for stretches in self._span(after, until) for stretch in stretches)

    def last(self, after: datetime, until: datetime, count: int) -> list[Slot]:
        """The newest `count` slots with after < due_at <= until, oldest first."""
        newest_first: list[Slot] = []
        for stretches in reversed(list(self._span(after, until))):
            wanted = count - len(newest_first)
            if wanted <= 0:
                break
            tails = [stretch.only(stretch.indexes[-wanted:]) for stretch in stretches]
            newest_first += list(_in_order(tails))[::-1][:wanted]
        return newest_first[::-1]

    def check(self, now: datetime) -> None:
        """Raise ScheduleError, naming the key at fault, if nothing will ever run after `now`."""
        if next(self._search(now), None):
            return
        if self.end:
            endless = replace(self, end=None)
            endless.check(now)
            raise ends_too_soon(self.end, endless.upcoming(now, 1)[0], self.zone)
        if self.calendar and next(self._search(now, closed_too=True), None):
            raise all_closed()
        if self.start and next(replace(self, start=None)._search(now, closed_too=True), None):
            raise already_over(self.rule, self.zone, start=self.start)
        raise already_over(self.rule, self.zone)

    def describe(self, language: str) -> str:
        """The schedule in words, in "en" or "pt-br", without its zone, bounds or offset."""
        return in_language(describe(self.rule, self.zone, self.calendar, self.on_closed_day), language)

    def _search(self, after: datetime, *, closed_too: bool = False) -> Iterator[Slot]:
        """The slots that will run, until none has turned up for SEARCH_DAYS."""
        give_up = None
        for day, stretches in self._due(to_instant(after)):
            if found := [part for part in stretches if part.indexes and (closed_too or not part.closure)]:
                give_up = None
                yield from _in_order(found)
            elif give_up is None:
                give_up = day + SEARCH_DAYS
            elif day > give_up:
                return

    def _span(self, after: datetime, until: datetime) -> Iterator[list[Stretch]]:
        limit = to_instant(until, "until")
        # The day after too: in a repeated hour, the date on the clock may have gone back.
        last_day = day_of(limit - self.offset // MICROSECOND, self.zone) + 1
        for day, stretches in self._due(to_instant(after)):
            if day > last_day:
                return
            yield [stretch.due_by(limit) for stretch in stretches]

    def _due(self, after: int) -> Iterator[Day]:
        """The slots due after that instant, under the day on which they are due before the offset."""
        offset = self.offset // MICROSECOND
        blackouts = [b for b in self.calendar.blackouts if to_instant(b.end) > after] if self.calendar else []
        for day, stretches in self._placed(after - offset):
            if offset:
                stretches = [stretch.delayed(offset) for stretch in stretches]
            stretches = [stretch.due_after(after) for stretch in stretches]
            yield day, closed_days.blacked_out(stretches, blackouts) if blackouts else stretches

    def _placed(self, since: int) -> Iterator[Day]:
        """The days from that instant's on, after the calendar has closed or moved their slots."""
        calendar, zone = self.calendar, self.zone
        if calendar is None and isinstance(self.rule, Every):
            low, high = self._bounds()
            instants = self.rule.instants(max(low, since), high)
            return iter([(0, [Stretch(instants, range(len(instants)), 0)])])
        first = day_of(since, zone)
        if calendar is None:
            return self._scheduled(first)
        if self.on_closed_day == "skip":
            return closed_days.skipping(self._scheduled(first), calendar)
        if self.on_closed_day == "previous":
            return closed_days.moving(self._scheduled(first), calendar, zone, -1)
        # The closed days just gone may have slots that are still to run.
        first = closed_days.open_day(calendar, first - 1, -1) + 1
        return closed_days.moving(self._scheduled(first), calendar, zone, 1)

    def _scheduled(self, first: int) -> Iterator[Day]:
        """The rule's own slots between `start` and `end`, by day."""
        rule, zone = self.rule, self.zone
        low, high = self._bounds()
        if self.start:
            # From the day before: a time lost in a gap that ends at midnight falls on the next day.
            first = max(first, day_of(low - DAY, zone))
        last = day_of(high, zone) + 1 if self.end else LAST_DAY
        for day in rule.days(first, zone, self.calendar):
            if day > last:
                return
            stretches = rule.stretches(day, zone)
            if self.start or self.end:
                stretches = [part.between(low - part.base, high - part.base) for part in stretches]
            yield day, stretches

    def _bounds(self) -> tuple[int, int]:
        low = to_instant(self.start) if self.start else FIRST_INSTANT
        return low, to_instant(self.end) + 1 if self.end else LAST_INSTANT


def _in_order(stretches: list[Stretch]) -> Iterator[Slot]:
    if len(stretches) == 1:
        return stretches[0].slots()
    return heapq.merge(*(stretch.slots() for stretch in stretches if stretch.indexes), key=_ORDER)


def next_fires(
    cron: str, timezone: str = "UTC", after: datetime | None = None, count: int = 5
) -> list[datetime]:
    """The next `count` instants of a cron expression, strictly later than `after` (by default, now).

    Each carries the zone's UTC offset at that instant. There are fewer when the expression's years run out.
    Raises ValueError for an expression that is wrong or can never fire, an unknown zone or a naive `after`.
    """
    return Timetable(Cron(cron), zones.zone(timezone)).upcoming(after or datetime.now(UTC), count)

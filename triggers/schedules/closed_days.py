"""What a calendar does to a rule's slots: it marks them as closed, or moves them to an open day."""

from collections.abc import Iterable, Iterator
from datetime import date
from itertools import groupby
from operator import itemgetter
from zoneinfo import ZoneInfo

from triggers.schedules.calendars import Blackout, BusinessCalendar, Closure
from triggers.schedules.clock import to_instant, wall_day
from triggers.schedules.stretches import Stretch

Day = tuple[int, list[Stretch]]
POLICIES = ("skip", "next", "previous")


def skipping(days: Iterable[Day], calendar: BusinessCalendar) -> Iterator[Day]:
    for day, stretches in days:
        closure = calendar.closure(date.fromordinal(day))
        yield day, [stretch._replace(closure=closure) for stretch in stretches] if closure else stretches


def moving(days: Iterable[Day], calendar: BusinessCalendar, zone: ZoneInfo, direction: int) -> Iterator[Day]:
    """The same slots, gathered under the open day on which they are due."""
    for day, arrivals in groupby(_moved(days, calendar, zone, direction), key=itemgetter(0)):
        yield day, [stretch for _, stretches in arrivals for stretch in stretches]


def open_day(calendar: BusinessCalendar, day: int, direction: int) -> int:
    """That day if it is open, else the nearest open one in the direction, which is 1 or -1."""
    while calendar.closure(date.fromordinal(day)):
        day += direction
    return day


def blacked_out(stretches: list[Stretch], blackouts: Iterable[Blackout]) -> list[Stretch]:
    for blackout in blackouts:
        before, last = to_instant(blackout.start) - 1, to_instant(blackout.end) - 1
        parts = []
        for stretch in stretches:
            inside = stretch.due_after(before).due_by(last)
            if stretch.closure or not inside.indexes:
                parts.append(stretch)
            else:
                closed = inside._replace(closure=Closure("blackout", blackout.reason))
                parts += [stretch.due_by(before), closed, stretch.due_after(last)]
        stretches = parts
    return stretches


def _moved(days: Iterable[Day], calendar: BusinessCalendar, zone: ZoneInfo, direction: int) -> Iterator[Day]:
    latest = target = 0
    for day, stretches in days:
        # A long closure is walked once, not once for each of its days.
        if direction > 0:
            target = open_day(calendar, max(day, target), direction)
        elif day != latest + 1 or not calendar.closure(date.fromordinal(day)):
            target = open_day(calendar, day, direction)
        latest = day
        if target != day:
            stretches = [part for stretch in stretches for part in stretch.moved_to(wall_day(target, zone))]
        yield target, stretches

"""Slots in bulk. A stretch stands for many slots, and can be counted and cut without listing them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from triggers.schedules.calendars import Closure
from triggers.schedules.clock import DAY, WallDay, to_datetime


@dataclass(frozen=True, slots=True)
class Slot:
    """One due time, in UTC. With a `closure` it is to be recorded as skipped, not run."""

    scheduled_at: datetime
    due_at: datetime
    closure: Closure | None = None


class Stretch(NamedTuple):
    """The slots scheduled at `base + times[i]` for i in `indexes`, in order.

    Each is due `delay` later or, if they were moved into a clock gap, all at `pinned`.
    """

    times: Sequence[int]
    indexes: range
    base: int
    delay: int = 0
    pinned: int | None = None
    closure: Closure | None = None

    def slots(self) -> Iterator[Slot]:
        times, indexes, base, delay, pinned, closure = self
        for index in indexes:
            instant = base + times[index]
            scheduled = to_datetime(instant)
            due = instant + delay if pinned is None else pinned
            yield Slot(scheduled, scheduled if due == instant else to_datetime(due), closure)

    def only(self, indexes: range) -> "Stretch":
        return Stretch(self.times, indexes, self.base, self.delay, self.pinned, self.closure)

    def between(self, low: int, high: int) -> "Stretch":
        """The part with low <= times[i] < high."""
        first = bisect_left(self.times, low, self.indexes.start, self.indexes.stop)
        return self.only(range(first, bisect_left(self.times, high, first, self.indexes.stop)))

    def due_after(self, instant: int) -> "Stretch":
        return self.only(range(self._first_due_after(instant), self.indexes.stop))

    def due_by(self, instant: int) -> "Stretch":
        return self.only(range(self.indexes.start, self._first_due_after(instant)))

    def delayed(self, delay: int) -> "Stretch":
        return self._replace(
            delay=self.delay + delay, pinned=None if self.pinned is None else self.pinned + delay
        )

    def moved_to(self, day: WallDay) -> list["Stretch"]:
        """These slots, due at the same wall times on another day."""
        return [
            self.between(0, day.stops)._replace(delay=day.before - self.base),
            self.between(day.stops, day.resumes)._replace(pinned=day.change),
            self.between(max(day.stops, day.resumes), DAY)._replace(delay=day.after - self.base),
        ]

    def _first_due_after(self, instant: int) -> int:
        first, stop = self.indexes.start, self.indexes.stop
        if self.pinned is not None:
            return first if self.pinned > instant else stop
        return bisect_right(self.times, instant - self.base - self.delay, first, stop)


def in_real_time(times: Sequence[int], day: WallDay) -> list[Stretch]:
    """Wall times that fire whenever the clock shows them: never in a gap, twice in a repeated hour."""
    whole = Stretch(times, range(len(times)), day.before)
    if day.before == day.after:
        return [whole]
    return [whole.between(0, day.stops), whole._replace(base=day.after).between(day.resumes, DAY)]


def once_each(times: Sequence[int], day: WallDay, fires_at: Callable[[int], bool]) -> list[Stretch]:
    """Wall times that fire once: at the end of a gap, and on the first pass of a repeated hour.

    `fires_at` says whether a wall time (past 24 hours: on the next day) is a slot in its own right.
    """
    whole = Stretch(times, range(len(times)), day.before)
    if day.before == day.after:
        return [whole]
    stretches = [whole.between(0, day.stops)]
    lost = whole.between(day.stops, day.resumes).indexes
    if lost and not fires_at(day.resumes):
        stretches.append(Stretch(times, lost[:1], day.change - times[lost[0]]))
    stretches.append(whole._replace(base=day.after).between(max(day.stops, day.resumes), DAY))
    return stretches

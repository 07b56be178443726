"""From schedules to the runs that they will ask for. Times are seconds from the forecast's start."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count, groupby, islice, pairwise
from operator import attrgetter, itemgetter
from typing import NamedTuple

from triggers.schedules import Timetable

MOST_RUNS = 100_000
# A trigger with more slots than this, one a minute for a day, is always taken as a steady load.
MOST_SLOTS = 1500
_MOST_COUNTS = 30_000
# In seconds. A shared timetable is counted from up to this much earlier, which MOST_SLOTS must allow for.
_CLOSE_SHIFTS = 1800


class Work(NamedTuple):
    """A job as one of its triggers, or its chain, will run it. With no `executor`, nothing can."""

    job: int
    executor: int | None
    duration: float
    overlap: str = "forbid"
    semaphores: tuple[int, ...] = ()
    timetable: Timetable | None = None
    after: frozenset[int] = frozenset()
    takes_a_process: bool = False
    aborts_when_full: bool = False
    start_deadline: float | None = None
    company: int = 0
    # The seconds by which a spread delays each slot. Kept out of `timetable`, so that jobs share one.
    shift: int = 0
    # Each with the seconds from the run's start to its own. The run itself then takes no executor's place.
    steps: tuple[tuple[float, "Work"], ...] = ()

    @property
    def size(self) -> int:
        """How many executions one run is."""
        return 1 + len(self.steps)


class Run(NamedTuple):
    start: float
    end: float
    work: Work


class Stream(NamedTuple):
    """Runs too many to play one by one: `runs` of them, keeping `load` places busy on average."""

    start: float
    end: float
    runs: float
    load: float
    work: Work


def play(
    works: Sequence[Work], start: datetime, now: datetime, span: float, slices: int
) -> tuple[list[Run], list[Stream]]:
    """What is due after `now`, and within `span` of `start`. The rarest go one by one.

    Gives the runs by their start, and the rest as streams in up to `slices` parts.
    """
    until, past = start + timedelta(seconds=span), (now - start).total_seconds()
    sharing = _by_timetable_and_shift(works, now, until)
    since = {timetable: now - timedelta(seconds=max(shifts)) for timetable, shifts in sharing.items()}
    sizes = {timetable: timetable.count(after, until) for timetable, after in since.items()}
    starts: list[tuple[float, Work]] = []
    dense, room = {}, MOST_RUNS
    for timetable, size in sorted(sizes.items(), key=itemgetter(1)):
        unshifted = None
        for shift, own in sharing[timetable].items() if size else ():
            each_slot = sum(work.size for work in own)
            if size > MOST_SLOTS or size * each_slot > room:
                dense[_shifted(timetable, shift)] = own
                continue
            if unshifted is None:
                slots = islice(timetable.slots(since[timetable]), size)
                unshifted = [(slot.due_at - start).total_seconds() for slot in slots if not slot.closure]
            times = [time + shift for time in unshifted if past < time + shift < span]
            starts += [(time, work) for work in own for time in times]
            room -= len(times) * each_slot
    streams = sum(work.size for own in dense.values() for work in own)
    slices = max(1, min(slices, _MOST_COUNTS // max(streams, 1)))
    edges = [past, *(edge for index in range(1, slices + 1) if (edge := span * index / slices) > past)]
    return _one_by_one(starts, works, span), list(_streams(dense, start, edges))


def _by_timetable_and_shift(
    works: Sequence[Work], now: datetime, until: datetime
) -> dict[Timetable, dict[int, list[Work]]]:
    """Jobs whose shifts are close share one timetable, which takes the greater part of those into itself."""
    alike: dict[Timetable, dict[int, list[Work]]] = defaultdict(lambda: defaultdict(list))
    for work in works:
        if work.timetable:
            alike[work.timetable][work.shift].append(work)
    sharing: dict[Timetable, dict[int, list[Work]]] = {}
    for timetable, shifts in alike.items():
        since = now - timedelta(seconds=max(shifts))
        blackouts = timetable.calendar.blackouts if timetable.calendar else ()
        # A blackout goes by the shifted time, so only equal shifts can share then.
        close = 1 if any(one.end > since and one.start <= until for one in blackouts) else _CLOSE_SHIFTS
        for part, near in groupby(sorted(shifts), key=lambda shift: shift - shift % close):
            sharing[_shifted(timetable, part)] = {shift - part: shifts[shift] for shift in near}
    return sharing


def _shifted(timetable: Timetable, shift: int) -> Timetable:
    return replace(timetable, offset=timetable.offset + timedelta(seconds=shift)) if shift else timetable


def _one_by_one(starts: list[tuple[float, Work]], works: Sequence[Work], span: float) -> list[Run]:
    followers = defaultdict(list)
    for work in works:
        for job in work.after:
            followers[job].append(work)
    order = count()
    # Each event is a start or, with True, the end of a run that others follow.
    events = [(time, next(order), False, work) for time, work in starts]
    heapq.heapify(events)
    runs: list[Run] = []
    latest: dict[int, int] = {}
    succeeded: dict[int, set[int]] = defaultdict(set)
    # Chains may add as many runs again.
    chained = 0
    while events:
        time, _, ended, work = heapq.heappop(events)
        if ended:
            for follower in followers[work.job] if chained < MOST_RUNS else ():
                chained += follower.size
                succeeded[follower.job].add(work.job)
                if len(succeeded[follower.job]) == len(follower.after):
                    del succeeded[follower.job]
                    heapq.heappush(events, (time, next(order), False, follower))
            continue
        previous = runs[latest[work.job]] if work.job in latest else None
        if previous and previous.end > time:
            if work.overlap == "forbid":
                continue
            if work.overlap == "queue":
                time = previous.end
            elif work.overlap == "replace":
                runs[latest[work.job]] = previous._replace(end=time)
        if time < span:
            latest[work.job] = len(runs)
            runs.append(Run(time, time + work.duration, work))
            if work.job in followers and work.executor is not None:
                heapq.heappush(events, (time + work.duration, next(order), True, work))
    runs += [step for run in runs if run.work.steps for step in _steps_of(run) if step.start < span]
    return sorted(runs, key=attrgetter("start"))


def _steps_of(run: Run) -> Iterator[Run]:
    """A run that is replaced ends its steps, and one that no executor can begin has none."""
    for offset, step in run.work.steps if run.work.executor is not None else ():
        if (start := run.start + offset) < run.end:
            yield Run(start, min(start + step.duration, run.end), step)


def _streams(dense: Mapping[Timetable, list[Work]], since: datetime, edges: list[float]) -> Iterator[Stream]:
    for timetable, works in dense.items():
        for start, end in pairwise(edges):
            after = since + timedelta(seconds=start)
            slots = timetable.count(after, since + timedelta(seconds=end))
            if not slots or (timetable.calendar and next(timetable.slots(after)).closure):
                continue
            for work in works:
                load = slots * work.duration / (end - start)
                busy = load if work.overlap == "allow" else min(load, 1)
                runs = slots * busy / load if load and work.overlap != "replace" else slots
                yield Stream(start, end, runs, busy, work)
                for _, step in work.steps if work.executor is not None else ():
                    yield Stream(start, end, runs, busy * step.duration / work.duration, step)

"""What runs ask of one executor or semaphore, bucket by bucket."""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from math import ceil, inf, nextafter
from operator import attrgetter

from orchestration.forecast.runs import Run, Stream

# Streams are averages, and their sums carry rounding.
_SLACK = 1e-6


@dataclass(slots=True)
class Bucket:
    """`busy` is seconds of work, `peak` the most runs wanted at once, `wait` the longest for a place.

    `peak_at` is the start of the run that made the peak, unless earlier runs and streams made it alone.
    Of its `runs`, the `aborted` find a semaphore full, and the `skipped` reach their start deadline first.
    """

    runs: float = 0
    busy: float = 0
    steady: float = 0
    carried_in: int = 0
    peak: int = 0
    peak_at: float | None = None
    wait: float = 0
    aborted: float = 0
    skipped: int = 0
    started: Sequence[Run] = ()
    # Streams that cover the same stretch of time, and how many seconds of it are in this bucket.
    streamed: list[tuple[Sequence[Stream], float]] = field(default_factory=list)

    def work_by_job(self) -> Counter[int]:
        """In milliseconds, of its share of the streams and of the runs that start in it."""
        jobs: Counter[int] = Counter()
        for streams, seconds in self.streamed:
            for stream in streams:
                jobs[stream.work.job] += ceil(stream.load * seconds * 1000)
        for run in self.started:
            jobs[run.work.job] += ceil((run.end - run.start) * 1000)
        return jobs


def add_up(
    runs: Sequence[Run],
    streams: Iterable[Stream],
    capacity: int,
    count: int,
    width: float,
    *,
    is_semaphore: bool = False,
) -> list[Bucket]:
    """`runs` come by their start."""
    buckets = [Bucket() for _ in range(count)]
    _add_streams(buckets, streams, width, capacity if is_semaphore else None)
    ends: list[float] = []
    places: list[float] = []
    firsts = [bisect_left(runs, index * width, key=attrgetter("start")) for index in range(count)]
    for index, (first, last) in enumerate(pairwise([*firsts, len(runs)])):
        bucket, edge = buckets[index], (index + 1) * width
        bucket.started = runs[first:last]
        bucket.runs += last - first
        steady = ceil(bucket.steady - _SLACK)
        # A steady load keeps its share of the places to itself.
        room = max(capacity - int(bucket.steady + _SLACK), 1)
        for start, end, work in bucket.started:
            while ends and ends[0] <= start:
                heapq.heappop(ends)
            if (wanted := len(ends) + 1 + steady) > bucket.peak:
                bucket.peak, bucket.peak_at = wanted, start
            while len(places) > room:
                heapq.heappop(places)
            is_full = len(places) == room
            wait = places[0] - start if is_full and places[0] > start else 0
            if wait:
                aborted = is_semaphore and work.aborts_when_full
                if aborted or (capacity and wait > (work.start_deadline or inf)):
                    bucket.aborted += aborted
                    bucket.skipped += not aborted
                    # It takes no place, and is wanted only at this instant.
                    heapq.heappush(ends, nextafter(start, inf))
                    continue
                bucket.wait = max(bucket.wait, wait)
            heapq.heappush(ends, end)
            (heapq.heapreplace if is_full else heapq.heappush)(places, end + wait)
            if end <= edge:  # As most do, it ends in the bucket in which it starts.
                bucket.busy += end - start
                continue
            for later, seconds in _shares(start, end, count, width):
                buckets[later].busy += seconds
                buckets[later].carried_in += later != index
    for bucket in buckets:
        if (wanted := bucket.carried_in + ceil(bucket.steady - _SLACK)) > bucket.peak:
            bucket.peak, bucket.peak_at = wanted, None
    return buckets


def stretches(flags: Iterable[bool]) -> Iterator[slice]:
    """Each unbroken row of True."""
    for flag, group in groupby(enumerate(flags), key=lambda pair: pair[1]):
        if flag:
            indexes = [index for index, _ in group]
            yield slice(indexes[0], indexes[-1] + 1)


def _add_streams(buckets: list[Bucket], streams: Iterable[Stream], width: float, limit: int | None) -> None:
    """Of the streams that do not wait, the share that is beyond a semaphore's `limit` is aborted."""
    abortable = [0.0] * len(buckets)
    by_stretch = defaultdict(list)
    for stream in streams:
        by_stretch[stream.start, stream.end].append(stream)
    for (start, end), together in by_stretch.items():
        runs, load = sum(one.runs for one in together), sum(one.load for one in together)
        aborting = sum(one.runs for one in together if one.work.aborts_when_full)
        for index, seconds in _shares(start, end, len(buckets), width):
            bucket = buckets[index]
            bucket.runs += runs * seconds / (end - start)
            abortable[index] += aborting * seconds / (end - start)
            bucket.busy += load * seconds
            bucket.steady += load * seconds / width
            bucket.streamed.append((together, seconds))
    for bucket, runs in zip(buckets, abortable, strict=True):
        if limit and bucket.steady > limit + _SLACK:
            bucket.aborted += runs * (1 - limit / bucket.steady)


def _shares(start: float, end: float, count: int, width: float) -> Iterator[tuple[int, float]]:
    for index in range(int(start // width), min(ceil(end / width), count)):
        yield index, min(end, (index + 1) * width) - max(start, index * width)

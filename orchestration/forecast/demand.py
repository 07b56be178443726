"""What runs ask of one executor or semaphore, bucket by bucket."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil, inf, nextafter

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
    jobs: Counter[int] = field(default_factory=Counter)


def add_up(
    runs: Iterable[Run],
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
    for run in runs:
        while ends and ends[0] <= run.start:
            heapq.heappop(ends)
        position = min(int(run.start // width), count - 1)
        first = buckets[position]
        first.runs += 1
        if (wanted := len(ends) + 1 + ceil(first.steady - _SLACK)) > first.peak:
            first.peak, first.peak_at = wanted, run.start
        first.jobs[run.work.job] += ceil((run.end - run.start) * 1000)
        # A steady load keeps its share of the places to itself.
        room = max(capacity - int(first.steady + _SLACK), 1)
        while len(places) > room:
            heapq.heappop(places)
        wait = max(places[0] - run.start, 0) if len(places) == room else 0
        aborted = is_semaphore and run.work.aborts_when_full and wait > 0
        if aborted or (capacity and wait > (run.work.start_deadline or inf)):
            first.aborted += aborted
            first.skipped += not aborted
            # It takes no place, and is wanted only at this instant.
            heapq.heappush(ends, nextafter(run.start, inf))
            continue
        heapq.heappush(ends, run.end)
        (heapq.heapreplace if len(places) == room else heapq.heappush)(places, run.end + wait)
        first.wait = max(first.wait, wait)
        if run.end <= (position + 1) * width:  # As most do, it ends in the bucket in which it starts.
            first.busy += run.end - run.start
            continue
        for index, seconds in _shares(run.start, run.end, count, width):
            buckets[index].busy += seconds
            buckets[index].carried_in += buckets[index] is not first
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
    for stream in streams:
        for index, seconds in _shares(stream.start, stream.end, len(buckets), width):
            bucket = buckets[index]
            runs = stream.runs * seconds / (stream.end - stream.start)
            bucket.runs += runs
            abortable[index] += runs if stream.work.aborts_when_full else 0
            bucket.busy += stream.load * seconds
            bucket.steady += stream.load * seconds / width
            bucket.jobs[stream.work.job] += ceil(stream.load * seconds * 1000)
    for bucket, runs in zip(buckets, abortable, strict=True):
        if limit and bucket.steady > limit + _SLACK:
            bucket.aborted += runs * (1 - limit / bucket.steady)


def _shares(start: float, end: float, count: int, width: float) -> Iterator[tuple[int, float]]:
    for index in range(int(start // width), min(ceil(end / width), count)):
        yield index, min(end, (index + 1) * width) - max(start, index * width)

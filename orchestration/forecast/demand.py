"""What runs ask of one executor or semaphore, bucket by bucket."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil

from orchestration.forecast.runs import Run, Stream

# Streams are averages, and their sums carry rounding.
_SLACK = 1e-6


@dataclass(slots=True)
class Bucket:
    """`busy` is seconds of work, `peak` the most runs wanted at once, `wait` the longest for a place."""

    runs: float = 0
    busy: float = 0
    steady: float = 0
    carried_in: int = 0
    peak: int = 0
    wait: float = 0
    jobs: Counter[int] = field(default_factory=Counter)


def add_up(
    runs: Iterable[Run], streams: Iterable[Stream], capacity: int, count: int, width: float
) -> list[Bucket]:
    """`runs` come by their start."""
    buckets = [Bucket() for _ in range(count)]
    _add_streams(buckets, streams, width)
    ends: list[float] = []
    places: list[float] = []
    for run in runs:
        while ends and ends[0] <= run.start:
            heapq.heappop(ends)
        heapq.heappush(ends, run.end)
        first = buckets[min(int(run.start // width), count - 1)]
        # A steady load keeps its share of the places to itself.
        room, free_at = max(capacity - int(first.steady + _SLACK), 1), run.start
        while len(places) >= room:
            free_at = max(heapq.heappop(places), free_at)
        heapq.heappush(places, free_at + run.end - run.start)
        first.runs += 1
        first.peak = max(first.peak, len(ends) + ceil(first.steady - _SLACK))
        first.wait = max(first.wait, free_at - run.start)
        first.jobs[run.work.job] += ceil((run.end - run.start) * 1000)
        for index, seconds in _shares(run.start, run.end, count, width):
            buckets[index].busy += seconds
            buckets[index].carried_in += buckets[index] is not first
    for bucket in buckets:
        bucket.peak = max(bucket.peak, bucket.carried_in + ceil(bucket.steady - _SLACK))
    return buckets


def stretches(flags: Iterable[bool]) -> Iterator[slice]:
    """Each unbroken row of True."""
    for flag, group in groupby(enumerate(flags), key=lambda pair: pair[1]):
        if flag:
            indexes = [index for index, _ in group]
            yield slice(indexes[0], indexes[-1] + 1)


def _add_streams(buckets: list[Bucket], streams: Iterable[Stream], width: float) -> None:
    for stream in streams:
        for index, seconds in _shares(stream.start, stream.end, len(buckets), width):
            bucket = buckets[index]
            bucket.runs += stream.runs * seconds / (stream.end - stream.start)
            bucket.busy += stream.load * seconds
            bucket.steady += stream.load * seconds / width
            bucket.jobs[stream.work.job] += ceil(stream.load * seconds * 1000)


def _shares(start: float, end: float, count: int, width: float) -> Iterator[tuple[int, float]]:
    for index in range(int(start // width), min(ceil(end / width), count)):
        yield index, min(end, (index + 1) * width) - max(start, index * width)

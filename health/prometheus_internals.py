"""What metrics need of prometheus_client's private names.

Most of it keeps the library's memory-mapped files from killing a process when their disk is full: they are
sparse, and the first write to a page that the disk has no room for is a SIGBUS.
"""

import mmap
import os
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from prometheus_client import Histogram, mmap_dict, values

_RETRY_AFTER = 5.0
# What an entry takes beyond its key: a length, padding, a value and a time.
_ENTRY_OVERHEAD = 32


def observe_all(histogram: Histogram, amounts: Sequence[float]) -> None:
    """As `observe` for each, with one write to the file for each bucket and not two for each amount."""
    histogram._sum.inc(sum(amounts))
    for index, count in Counter(bisect_left(histogram._upper_bounds, one) for one in amounts).items():
        histogram._buckets[index].inc(count)


def allocate_before_writing() -> None:
    vars(values)["MmapedDict"] = _MetricsFile


def _allocate(filename: str, size: int) -> None:
    with Path(filename).open("ab") as file:
        os.posix_fallocate(file.fileno(), 0, max(size, os.fstat(file.fileno()).st_size))


class _AllocatedDict(mmap_dict.MmapedDict):
    """Raises OSError, and stays as it was, where the library's own would crash later."""

    def __init__(self, filename: str) -> None:
        _allocate(filename, mmap_dict._INITIAL_MMAP_SIZE)
        super().__init__(filename)  # type: ignore[no-untyped-call]

    def _init_value(self, key: str) -> None:
        capacity = self._capacity
        while self._used + len(key.encode()) + _ENTRY_OVERHEAD > capacity:
            capacity *= 2
        if capacity > self._capacity:
            _allocate(self._fname, capacity)
            self._capacity, self._m = capacity, mmap.mmap(self._f.fileno(), capacity)
        super()._init_value(key)  # type: ignore[no-untyped-call]


class _MetricsFile:
    """Values that cannot be stored are kept in memory, and stored at a later write that finds room."""

    def __init__(self, filename: str) -> None:
        self._filename = filename
        self._file: Any = None
        self._unstored: dict[str, tuple[float, float]] = {}
        self._retry_at = 0.0

    def read_value(self, key: str) -> tuple[float, float]:
        if key not in self._unstored:
            with suppress(OSError):
                stored: tuple[float, float] = self._opened().read_value(key)
                return stored
        return self._unstored.setdefault(key, (0.0, 0.0))

    def write_value(self, key: str, value: float, timestamp: float) -> None:
        try:
            self._opened().write_value(key, value, timestamp)
            if self._unstored:
                self._unstored.pop(key, None)
                for other in list(self._unstored):
                    self._file.write_value(other, *self._unstored[other])
                    del self._unstored[other]
        except OSError:
            self._unstored[key] = value, timestamp

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _opened(self) -> Any:
        if self._file is None:
            if time.monotonic() < self._retry_at:
                raise OSError
            try:
                Path(self._filename).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._file = _AllocatedDict(self._filename)
            except OSError:
                # Not logged: the library holds its lock, and a log handler may itself count.
                self._retry_at = time.monotonic() + _RETRY_AFTER
                raise
        return self._file

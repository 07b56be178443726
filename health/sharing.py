"""A few values that a process has in common with all that it forks."""

import ctypes
import fcntl
import mmap
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import TypeVar

from health.forking import in_forked_child

Values = TypeVar("Values", bound=ctypes.Structure | ctypes.c_bool)


def shared(kind: type[Values]) -> Values:
    """Zeroed, in memory that a fork does not copy."""
    return kind.from_buffer(mmap.mmap(-1, ctypes.sizeof(kind)))  # type: ignore[return-value]


class SharedLock:
    """Excludes threads and forked processes alike. Unlike a semaphore, it is freed by its holder's death."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._start_without_threads()
        in_forked_child(self._start_without_threads)

    def _start_without_threads(self) -> None:
        self._threads = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._threads:
            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX)
                yield
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN)

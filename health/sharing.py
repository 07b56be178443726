"""A few values that a process has in common with all that it forks."""

import ctypes
import fcntl
import mmap
import os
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


def _lock_file(owner: object) -> int:
    """It is closed with its owner, but not at the exit, when daemon threads may still be using it."""
    with TemporaryFile() as file:
        descriptor = os.dup(file.fileno())
    weakref.finalize(owner, os.close, descriptor).atexit = False
    return descriptor


class SharedLock:
    """Excludes threads and forked processes alike. Unlike a semaphore, it is freed by its holder's death."""

    def __init__(self) -> None:
        self._file = _lock_file(self)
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


class SharedTurns:
    """A `SharedLock` that may be held for long, and while others are taken. Waiters go roughly in order.

    `lockf` counts all threads of a process as one owner, and would report deadlocks that are none.
    """

    def __init__(self) -> None:
        self._file = _lock_file(self)
        os.fchmod(self._file, 0o444)  # The process may yet change its user.

    @contextmanager
    def held(self) -> Iterator[None]:
        # Opened anew, since `flock` belongs to one opening of a file.
        descriptor = os.open(f"/dev/fd/{self._file}", os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing would not do, if a fork has copied it.
            os.close(descriptor)

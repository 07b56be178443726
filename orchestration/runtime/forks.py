"""SQLite keeps its locks per process, so a child forked while a connection is open inherits a false idea
of them. Threads of a process that forks therefore use SQLite only inside `no_fork`."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

_lock: "threading.RLock | None" = None


def expect_forks() -> None:
    """Call in the worker's main process, before it starts any thread."""
    global _lock
    if connection.vendor == "sqlite" and _lock is None:
        connection.close()
        _lock = threading.RLock()
        os.register_at_fork(before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child)


@contextmanager
def no_fork() -> Iterator[None]:
    if _lock is None:
        yield
        return
    with _lock:
        try:
            yield
        finally:
            connection.close()


def _before() -> None:
    if _lock:
        _lock.acquire()


def _after_in_parent() -> None:
    if _lock:
        _lock.release()


def _after_in_child() -> None:
    global _lock
    _lock = None

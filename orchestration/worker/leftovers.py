"""What a Python run may leave in its process, and the next run must not meet."""

import gc
import os
import resource
import signal
import threading
import time
from collections.abc import Set

import psutil
from django.db import connections

from orchestration.running import process_tree
from orchestration.runtime import python_internals
from orchestration.runtime.django_internals import discard

# A process that has grown by this much since it started is replaced.
MOST_GROWTH = 64 * 1024 * 1024


class Leftovers:
    """Make it once the process is set up, before its first run."""

    def __init__(self) -> None:
        self.own_threads = python_internals.thread_ids()
        self._databases = connections.all()
        self._process = psutil.Process()
        self._size_limit = self._process.memory_info().rss + MOST_GROWTH
        self._surroundings = _surroundings()
        gc.freeze()

    def tidy(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        # Finalizers may print, so they run now. Freezing the rest keeps a collection to one run's objects.
        gc.collect()
        gc.freeze()
        for database in self._databases:
            if database.connection is None:
                continue
            if database.in_atomic_block or not database.autocommit:
                discard(database)
            else:
                database.close_if_unusable_or_obsolete()  # And has the next run's first query check it.

    def has_connections(self) -> bool:
        return any(database.connection is not None for database in self._databases)

    def close_connections(self) -> None:
        for database in self._databases:
            discard(database)

    def has_threads(self, besides: Set[int | None]) -> bool:
        return not python_internals.thread_ids() - besides <= self.own_threads

    def has_grown_too_large(self) -> bool:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Much cheaper to ask for.
        return peak > self._size_limit and self._process.memory_info().rss > self._size_limit

    def has_other_surroundings(self) -> bool:
        """They are not put back, since a module that the run imported may have set them, and rely on them."""
        return _surroundings() != self._surroundings

    def let_threads_finish(self, timeout: float) -> list[str]:
        """Wait, as Python does at its exit, for those that are not daemons. Names those still there."""
        deadline = time.monotonic() + timeout
        waited_for = [t for t in threading.enumerate() if t.ident not in self.own_threads and not t.daemon]
        threading.Thread(target=python_internals.finish_thread_pools, daemon=True).start()
        for thread in waited_for:
            thread.join(max(deadline - time.monotonic(), 0))
        return [thread.name for thread in waited_for if thread.is_alive()]


def _surroundings() -> tuple[object, ...]:
    """The process's variables, which may hold a run's secrets, and its folder and umask."""
    umask = os.umask(0o077)
    os.umask(umask)
    try:
        folder = os.getcwd()  # noqa: PTH109
    except OSError:
        folder = None
    return python_internals.variables_without(process_tree.VARIABLE), folder, umask

"""The standard process and runtime metrics, for a role that is made of several processes.

The stock collectors describe whichever process answers the scrape, so under gunicorn their counters would
jump up and down.
"""

import gc
import resource
from collections.abc import Iterator
from contextlib import suppress

import psutil
from prometheus_client import Counter
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from health.forking import in_forked_child
from health.metrics_folder import main_pid

_parents: list[psutil.Process] = []


def include_children_of(pid: int) -> None:
    """For a child that forks processes on the main one's behalf."""
    _parents[:] = [psutil.Process(pid)]


class ProcessFamilyCollector:
    """The main process and its children, added up."""

    def collect(self) -> Iterator[Metric]:
        main = psutil.Process(main_pid())
        cpu = 0.0
        resident = virtual = open_files = 0
        family = [main, *main.children()]
        for parent in _parents:
            with suppress(psutil.Error):
                family += parent.children()
        for process in family:
            with suppress(psutil.Error), process.oneshot():  # A child may end at any moment.
                times = process.cpu_times()
                cpu += times.user + times.system + times.children_user + times.children_system
                resident += process.memory_info().rss
                virtual += process.memory_info().vms
                # The limit applies to each process, so the fullest is the one to compare with it.
                open_files = max(open_files, process.num_fds())
        yield CounterMetricFamily("process_cpu_seconds", "CPU time of all the role's processes.", cpu)
        for name, description, value in [
            ("resident_memory_bytes", "Resident memory of all the role's processes.", resident),
            ("virtual_memory_bytes", "Virtual memory of all the role's processes.", virtual),
            ("start_time_seconds", "When the main process started, in Unix time.", main.create_time()),
            ("open_fds", "Open file descriptors of the process that has most.", open_files),
            ("max_fds", "File descriptors allowed a process.", resource.getrlimit(resource.RLIMIT_NOFILE)[0]),
        ]:
            yield GaugeMetricFamily(f"process_{name}", description, value)


class SharedGarbageCounts:
    """Adds what this process's garbage collector has done to counters in the shared folder."""

    def __init__(self) -> None:
        self._counters = {
            field: Counter(f"python_gc_{name}", description, ["generation"], registry=None)
            for field, name, description in [
                ("collected", "objects_collected", "Objects that the garbage collector freed."),
                ("uncollectable", "objects_uncollectable", "Objects that the garbage collector cannot free."),
                ("collections", "collections", "Runs of the garbage collector."),
            ]
        }
        self._count_from_now()
        in_forked_child(self._count_from_now)

    def _count_from_now(self) -> None:
        self._published = gc.get_stats()

    def publish(self) -> None:
        before, self._published = self._published, gc.get_stats()
        for generation, (old, new) in enumerate(zip(before, self._published, strict=True)):
            for field, counter in self._counters.items():
                counter.labels(generation).inc(new[field] - old[field])

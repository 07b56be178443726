"""What a system and its database consume between two moments."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil
import psycopg

_CONNECTIONS = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid NOT IN (pg_backend_pid(), %s)
"""


class Usage(NamedTuple):
    """Running totals, of which only differences mean anything. Processor time is in seconds."""

    seconds: float
    own_cpu: float
    database_cpu: float
    redis_cpu: float
    machine_cpu: float
    wal_bytes: int
    commits: int

    @classmethod
    def of(cls, system):
        # Only a transaction that writes takes an id, and only such a one waits for the disk.
        [(wal_bytes, commits)] = system.sql(
            "SELECT (pg_current_wal_lsn() - '0/0')::bigint, "
            "pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
        )
        machine = psutil.cpu_times()
        return cls(
            time.monotonic(),
            _cpu(*system.processes.values()),
            _cpu(system.postgres.process),
            _cpu(system.redis.process),
            machine.user + machine.nice + machine.system - time.process_time() - _cpu(*system.instruments),
            wal_bytes,
            commits,
        )

    def __sub__(self, earlier):
        return Usage(*(now - then for now, then in zip(self, earlier, strict=True)))

    @property
    def foreign_cores(self):
        """How busy the machine was with something else."""
        return max(self.machine_cpu - self.own_cpu - self.database_cpu - self.redis_cpu, 0) / self.seconds

    def per_job(self, jobs):
        costs = ("own_cpu", "database_cpu", "wal_bytes", "commits")
        return {name: getattr(self, name) / max(jobs, 1) for name in costs}


class Peak:
    """Inside `with`, a thread calls `measure` at an interval, from the time `begin`. `value` is the most."""

    def __init__(self, measure, *, every, begin=0):
        self._measure, self._every, self._begin = measure, every, begin
        self._done = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self):
        self._most = self._thread.submit(self._sample)
        return self

    def __exit__(self, *exception):
        self._done.set()
        self._thread.shutdown()

    @property
    def value(self):
        return self._most.result()

    def _sample(self):
        self._done.wait(max(self._begin - time.time(), 0))
        most = self._measure()
        while not self._done.wait(self._every):
            most = max(most, self._measure())
        return most


def memory(*processes, leave_out=lambda member: False):
    """Bytes of them and all below them, as PSS: a shared page is divided among those that share it."""
    return _total(processes, lambda member: 0 if leave_out(member) else _pss(member))


def connections(system, through=None):
    """The system's connections to its database, without the benchmark's own."""
    own = system.database
    return (through or own).execute(_CONNECTIONS, [own.info.backend_pid]).fetchone()[0]


@contextmanager
def peak_connections(system, *, every):
    with (
        psycopg.connect(system.database.info.dsn, autocommit=True) as sampler,
        Peak(lambda: connections(system, sampler), every=every) as peak,
    ):
        yield peak


def _pss(process):
    return process.memory_full_info().pss


def _cpu(*processes):
    return _total(processes, lambda member: sum(member.cpu_times()[:4]))  # With children that have ended.


def _total(processes, measure):
    total = 0
    for process in processes:
        top = psutil.Process(process.pid)
        for member in [top, *top.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += measure(member)
    return total

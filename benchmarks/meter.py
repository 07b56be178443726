"""What a system and its database consume between two moments."""

import time
from contextlib import suppress
from typing import NamedTuple

import psutil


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
            machine.user + machine.nice + machine.system - time.process_time(),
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


def memory(*processes):
    """Resident bytes of them and all below them. A page that several share counts for each."""
    return _total(processes, lambda member: member.memory_info().rss)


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

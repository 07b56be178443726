"""The one measurement behind most workloads: make jobs due at known times, and see when each began."""

import math
import time
from typing import NamedTuple

from benchmarks.meter import Usage
from benchmarks.stamps import percentile

# Written last and due at once. Once it has run, the system has seen the others.
_CANARY = "canary"
_CALM = 0.3
_TRIES = 4


class Volley(NamedTuple):
    """`lateness` is seconds by job name, and infinite for a job that had not started at the cap."""

    lateness: dict[str, float]
    doubled: int
    usage: Usage
    cap: float
    due: int

    @property
    def started(self):
        return sum(map(math.isfinite, self.lateness.values()))

    def figures(self):
        values = self.lateness.values()
        return {
            "p50": percentile(values, 0.5),
            "p99": percentile(values, 0.99),
            "worst": max(values),
            "jobs": len(values),
            "started": self.started,
            "doubled": self.doubled,
            "cap": self.cap,
            "foreign_cores": self.usage.foreign_cores,
            **self.usage.per_job(self.started),
        }


def all_at_once(count):
    return {f"job-{number}": 0 for number in range(count)}


def fire(system, offsets, cap):
    """`offsets` has each job's whole seconds after the first is due. After a capped volley, `recover`."""
    return watch(system, offsets, arm(system, offsets), cap)


def watch(system, offsets, first, cap):
    """Wait for the starts of a volley that `arm` has made due at `first`."""
    time.sleep(max(first - system.lead(len(offsets)) - _CALM / 2 - time.time(), 0))
    before = Usage.of(system)
    system.stamps.wait_for(offsets, first + max(offsets.values()) + cap)
    usage = Usage.of(system) - before
    started = system.stamps.started
    lateness = {name: started.get(name, math.inf) - first - offset for name, offset in offsets.items()}
    lateness = {name: late if late <= cap else math.inf for name, late in lateness.items()}
    return Volley(lateness, system.stamps.doubled, usage, cap, first)


def arm(system, offsets):
    """Returns when the first is due. The time to store and load the jobs never counts as lateness."""
    for _ in range(_TRIES):
        notice = system.notice(len(offsets)) * system.slowness
        system.stamps.forget()
        now = time.time()
        first = math.ceil(now + notice + _CALM)
        system.write({**{name: first + offset for name, offset in offsets.items()}, _CANARY: int(now) - 1})
        system.analyze()
        begins = first - system.lead(len(offsets))
        if system.stamps.wait_for([_CANARY], begins - _CALM) and time.time() < begins - _CALM / 2:
            return first
        logs = system.logs()
        print(f"  {system.title} was not ready after {notice:.1f} s, so it gets more notice", flush=True)
        system.recover()
        system.slowness *= 2
    raise RuntimeError(f"{system.title} does not run its jobs.\n{logs}")

"""What every workload is handed: the servers, the options and the place for its results."""

import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from benchmarks import volley
from benchmarks.results import NOISY_CORES, Results, median
from benchmarks.systems import Agenda
from tests.support.servers import Postgres

SMALL_BURST, LARGE_BURST = 1000, 10_000
_WARM_UP_CAP = 120


@dataclass
class Bench:
    postgres: Postgres
    results: Results
    runs: int
    cap: float
    pool: str | None
    sizes: tuple[int, ...]
    job_kinds: tuple[str, ...]
    soak_minutes: float

    def size(self, usual):
        return self.sizes[-1] if self.sizes else usual

    @contextmanager
    def installed(self, kind=Agenda, pool=None, **settings):
        """On a database and a Redis of its own, and not started. By default with its best pool."""
        with kind(self.postgres, pool or self._best_pool(kind), **settings) as system:
            self.results.describe({system.title: system.version()})
            try:
                yield system
            except Exception as error:
                error.add_note(system.logs())
                raise

    @contextmanager
    def all_installed(self, kinds, pool_of=lambda kind: None):
        with ExitStack() as stack:
            yield [stack.enter_context(self.installed(kind, pool_of(kind))) for kind in kinds]

    def warm_up(self, system):
        """Start it if need be, and let it open its connections, import and compile."""
        if not system.processes:
            system.start()
        jobs = system.warm_up_jobs
        if volley.fire(system, volley.all_at_once(jobs), _WARM_UP_CAP).started < jobs:
            raise RuntimeError(f"{system.title} did not finish its warm-up.")

    def by_turns(self, systems, measure):
        """Each system in turn, once a run, since the machine's speed drifts. The order is reversed each time.

        `measure` starts the system, and yields pairs of a case and its figures.
        """
        runs, began = defaultdict(list), int(time.time())
        for number in range(self.runs):
            for system in reversed(systems) if number % 2 else systems:
                for case, figures in measure(system):
                    runs[case, system].append({**figures, "round": f"{began}/{number}"})
                    self.record(case, system, runs[case, system])
                system.stop()
                system.discard_backlog()
                system.settle()

    def beside_plain(self, case, agenda, offsets, extra=lambda _: {}):
        """The same volley by turns, on `agenda` and on a plain one. Both stay up."""
        runs, began = defaultdict(list), int(time.time())
        with self.installed(type(agenda)) as plain:
            pair = [(f"{case}-plain", plain, lambda _: {}), (case, agenda, extra)]
            for number in range(self.runs):
                for name, system, more in reversed(pair) if number % 2 else pair:
                    self.warm_up(system)  # Its pool may have shrunk meanwhile.
                    fired = volley.fire(system, offsets, self.cap)
                    runs[name].append({**fired.figures(), **more(fired), "round": f"{began}/{number}"})
                    self.record(name, system, runs[name])
                    system.settle()

    def repeat(self, case, system, offsets, extra=lambda _: {}):
        """The same volley, once a run. `extra` takes a volley and gives further figures."""
        runs, capped = [], 0
        while len(runs) < self.runs:
            fired = volley.fire(system, offsets, self.cap)
            runs.append({**fired.figures(), **extra(fired)})
            self.record(case, system, runs)
            if fired.started < len(offsets):
                capped += 1
                system.recover()
                # Further runs could not bring the median under the cap, or are very unlikely to.
                if capped > self.runs / 2 or fired.started < len(offsets) / 2:
                    break

    def record(self, case, system, runs):
        """Save all the runs so far, and print the last."""
        self.results.save(case, system, runs)
        last = runs[-1]
        shown = " ".join(
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in last.items()
            if isinstance(value, int | float) and name not in ("cap", "foreign_cores")
        )
        foreign = last.get("foreign_cores", 0)
        noise = f"  BUSY MACHINE: {foreign:.1f} cores went to other programs" if foreign > NOISY_CORES else ""
        print(f"{case} {system.name} ({system.pool}) run {len(runs)}: {shown}{noise}", flush=True)

    def _best_pool(self, kind):
        """Agenda is compared with its default settings only."""
        if issubclass(kind, Agenda):
            return kind.pools[0]
        tried = {pool: self.results.runs(f"tuning {pool}", kind.name) for pool in kind.pools}
        lateness = {pool: median(runs, "p99") for pool, runs in tried.items() if runs}
        return self.pool or min(lateness, key=lateness.get, default=kind.pools[0])

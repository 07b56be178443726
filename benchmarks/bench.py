"""What every workload is handed: the servers, the options and the place for its results."""

from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks import volley
from benchmarks.results import NOISY_CORES, Results
from benchmarks.systems import Agenda
from benchmarks.systems.agenda import DEFAULT
from tests.support.servers import Postgres, Redis

SMALL_BURST, LARGE_BURST = 1000, 10_000
_WARM_UP_CAP = 120


@dataclass
class Bench:
    postgres: Postgres
    redis: Redis
    results: Results
    runs: int
    cap: float
    workers: tuple[int, ...]
    sizes: tuple[int, ...]
    job_kinds: tuple[str, ...]
    soak_minutes: float

    def size(self, usual):
        return self.sizes[-1] if self.sizes else usual

    def worker_counts(self, kind):
        """Those to try in a burst. Agenda is compared with its default settings only."""
        return kind.worker_counts if issubclass(kind, Agenda) else self.workers or kind.worker_counts

    @contextmanager
    def installed(self, kind=Agenda, workers=None, **settings):
        """On a database of its own, and not started. By default with the workers that did best in a burst."""
        with kind(self.postgres, self.redis, workers or self._usual_workers(kind), **settings) as system:
            self.results.describe({system.title: system.version()})
            try:
                yield system
            except Exception as error:
                error.add_note(system.logs())
                raise

    def warm_up(self, system):
        """Start it if need be, and let it open its connections, import and compile."""
        if not system.processes:
            system.start()
        jobs = system.warm_up_jobs
        if volley.fire(system, volley.all_at_once(jobs), _WARM_UP_CAP).started < jobs:
            raise RuntimeError(f"{system.title} did not finish its warm-up.")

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
        print(f"{case} {system.name} ({system.workers}) run {len(runs)}: {shown}{noise}", flush=True)

    def _usual_workers(self, kind):
        if issubclass(kind, Agenda):
            return DEFAULT
        best = (self.results.best_workers(f"burst-{size}", kind.name) for size in (LARGE_BURST, SMALL_BURST))
        return next(filter(None, [*self.workers, *best]), kind.worker_counts[0])

"""One fire a second, among more and more triggers that are not due."""

import time

from benchmarks import meter, volley
from benchmarks.stamps import percentile
from benchmarks.systems import Agenda, Quartz

SIZES = (1000, 100_000, 1_000_000)
FIRES_A_RUN = 5


def idle(bench, kind):
    with bench.installed(kind) as system:
        bench.warm_up(system)
        for size in bench.sizes or [size for size in SIZES if size <= kind.most_idle]:
            began = time.monotonic()
            system.add_idle(size)
            print(f"  {size:,} idle triggers after {time.monotonic() - began:.0f} s", flush=True)
            if kind is Quartz:  # It has been restarted.
                volley.fire(system, volley.all_at_once(kind.warm_up_jobs // 4), bench.cap)
            _fire_each_second(bench, system, size)
            if kind is Agenda:
                _restart_beat(bench, system, size)


def _fire_each_second(bench, system, size):
    """The runs follow each other without a gap, because some peers take long to load their triggers."""
    fired = volley.fire(system, {f"job-{n}": n for n in range(bench.runs * FIRES_A_RUN)}, bench.cap)
    lateness, runs = list(fired.lateness.values()), []
    for first in range(0, len(lateness), FIRES_A_RUN):
        own = lateness[first : first + FIRES_A_RUN]
        runs.append(
            {
                "p50": percentile(own, 0.5),
                "worst": max(own),
                "cap": bench.cap,
                "foreign_cores": fired.usage.foreign_cores,
            }
        )
        bench.record(f"idle-{size}", system, runs)
    if fired.started < len(lateness):
        system.recover()


def _restart_beat(bench, agenda, size):
    """Start-up lasts from launching Beat until a job that was already due has begun."""
    runs = []
    for _ in range(bench.runs):
        agenda.stop("beat")
        agenda.stamps.forget()
        name = f"awaited-{size}-{len(runs)}"
        agenda.write({name: int(time.time())})
        launched = time.time()
        beat = agenda.start_beat()
        if not agenda.stamps.wait_for([name], launched + bench.cap):
            raise RuntimeError("Beat did not fire after its start.")
        runs.append({"start_up": agenda.stamps.started[name] - launched, "memory": meter.memory(beat)})
        bench.record(f"beat-{size}", agenda, runs)

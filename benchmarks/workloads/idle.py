"""One fire a second, among more and more triggers that are not due."""

import time
from functools import partial

from benchmarks import meter, volley
from benchmarks.systems import Agenda

SIZES = (1000, 100_000, 1_000_000)
FIRES_A_RUN = 5


def idle(bench, kinds):
    with bench.all_installed(kinds) as systems:
        for size in bench.sizes or SIZES:
            able = [system for system in systems if size <= system.most_idle]
            for system in able:
                system.add_idle(size)
            bench.by_turns(able, partial(_fire_each_second, bench))


def _fire_each_second(bench, system):
    bench.warm_up(system)
    fired = volley.fire(system, {f"job-{n}": n for n in range(FIRES_A_RUN)}, bench.cap)
    figures = fired.figures()
    yield f"idle-{system.idle}", {name: figures[name] for name in ("p50", "worst", "cap", "foreign_cores")}
    if isinstance(system, Agenda):
        yield f"beat-{system.idle}", _restart_beat(bench, system)


def _restart_beat(bench, agenda):
    """Start-up lasts from launching Beat until a job that was already due has begun."""
    agenda.stop("beat")
    agenda.stamps.forget()
    name = f"awaited-{time.time_ns()}"
    agenda.write({name: int(time.time())})
    launched = time.time()
    beat = agenda.start_beat()
    if not agenda.stamps.wait_for([name], launched + bench.cap):
        raise RuntimeError("Beat did not fire after its start.")
    return {"start_up": agenda.stamps.started[name] - launched, "memory": meter.memory(beat)}

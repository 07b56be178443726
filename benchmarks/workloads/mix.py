"""Jobs of three kinds that wait, beside a short one that is due each second, on a default `agenda up`."""

from contextlib import contextmanager

from benchmarks import meter, visitors, volley
from benchmarks.systems import AgendaUp
from benchmarks.waiting_jobs import SECONDS, WaitingJobs, figures_of

COMMANDS = 100
# Seconds within which all should have started.
START_TARGET = 3
_SHORT = "short"
# The short job is watched until the others have ended, if they started in time.
_SHORT_SLOTS = START_TARGET + SECONDS + 1
# Seconds after its last slot, after which a slot that has not started counts as missed.
_SHORT_TIMEOUT = 2


def counts(commands=COMMANDS):
    return {"commands": commands, "requests": commands, "python": max(commands // 5, 1)}


def mix(bench):
    runs = []
    for _ in range(bench.runs):
        with _fresh_server(bench) as (agenda, jobs, offsets):
            visitors.view_a_few_pages(agenda)
            due = volley.arm(agenda, {**offsets, _SHORT: 0})
            # Reading PSS walks each process's page tables, which would slow the starts that are being timed.
            memory = meter.Peak(
                lambda: meter.memory(*agenda.processes.values(), leave_out=jobs.is_command),
                every=1,
                begin=due + START_TARGET,
            )
            with memory, meter.peak_connections(agenda, every=0.05) as connections:
                figures = _watch(bench, agenda, jobs, offsets, due)
            runs.append({**figures, "memory": memory.value, "connections": connections.value})
            bench.record("mix", agenda, runs)


def connections(bench):
    """The mix again, while the web server is kept busy. That takes the cores, so no time is judged."""
    runs = []
    for _ in range(bench.runs):
        with _fresh_server(bench) as (agenda, jobs, offsets):
            crowd = visitors.Crowd(agenda)
            due = volley.arm(agenda, {**offsets, _SHORT: 0})
            with meter.peak_connections(agenda, every=0.01) as most, crowd:
                figures = _watch(bench, agenda, jobs, offsets, due)
            kept = {name: figures[name] for name in ("jobs", "succeeded")}
            runs.append({"connections": most.value, **kept, **crowd.figures()})
            bench.record("connections", agenda, runs)


@contextmanager
def _fresh_server(bench):
    """One for each run, with no warm-up: a run must not find the processes that an earlier one forked."""
    with bench.installed(AgendaUp) as agenda:
        jobs, offsets = WaitingJobs(agenda), {}
        for kind, count in counts(bench.size(COMMANDS)).items():
            offsets |= jobs.define(kind, count)
        agenda.define([_SHORT])
        agenda.sql("UPDATE triggers_job SET target = 'stamp_slot' WHERE name = %(name)s", name=_SHORT)
        agenda.sql("UPDATE triggers_trigger SET every = 1")  # The others have no trigger yet.
        agenda.start()
        yield agenda, jobs, offsets


def _watch(bench, agenda, jobs, offsets, due):
    fired = volley.watch(agenda, offsets, due, bench.cap)
    succeeded = jobs.await_successes(fired)
    slots = {f"{_SHORT}@{float(second)}": second for second in range(due, due + _SHORT_SLOTS)}
    agenda.stamps.wait_for(slots, max(slots.values()) + _SHORT_TIMEOUT)
    started = agenda.stamps.started
    short = [started[name] - second for name, second in slots.items() if name in started]
    return {
        **figures_of(fired),
        "succeeded": succeeded,
        "short_worst": max(short, default=float("inf")),
        "short_missed": len(slots) - len(short),
    }

"""A hundred fires a second, for long enough to show a leak."""

import math
import time

from benchmarks import meter
from benchmarks.stamps import percentile

RATE, EVERY = 100, 10
WINDOWS = 10

_UNSUCCESSFUL = """
SELECT status, reason, count(*) FROM orchestration_execution
WHERE finished_at IS NOT NULL AND status <> 'SUCCESS' GROUP BY status, reason
"""


def soak(bench):
    window = max(round(bench.soak_minutes * 60 / WINDOWS), 1)
    with bench.installed() as agenda:
        dues = begin(bench, agenda)
        first = min(dues.values())
        windows = []
        for start in range(first, first + WINDOWS * window, window):
            windows.append(_watch(bench, agenda, dues, range(start, start + window)))
            bench.record("soak", agenda, windows)


def begin(bench, agenda):
    """Starts the load. Gives when each job is first due."""
    bench.warm_up(agenda)
    names = [f"soak-{number}" for number in range(RATE * EVERY)]
    agenda.define(names)
    agenda.sql("UPDATE triggers_job SET target = 'stamp_slot' WHERE name LIKE 'soak-%'")
    agenda.sql(
        f"UPDATE triggers_trigger SET every = {EVERY} "
        "WHERE job_id IN (SELECT id FROM triggers_job WHERE name LIKE 'soak-%')"
    )
    agenda.stamps.forget()
    first = math.ceil(time.time()) + 2
    dues = {name: first + number // RATE for number, name in enumerate(names)}
    agenda.write(dues)
    return dues


def slots_of(dues, seconds):
    """When each slot in that range is due, by the name of its stamp."""
    return {
        f"{name}@{float(second)}": second
        for second in seconds
        for name, due in dues.items()
        if (second - due) % EVERY == 0 and second >= due
    }


def _watch(bench, agenda, dues, seconds):
    slots = slots_of(dues, seconds)
    time.sleep(max(seconds.start - 0.1 - time.time(), 0))
    before, size_before, doubled = meter.Usage.of(agenda), agenda.history_bytes(), agenda.stamps.doubled
    time.sleep(max(seconds.stop - 0.3 - time.time(), 0))
    used = meter.Usage.of(agenda) - before
    agenda.stamps.wait_for(slots, seconds.stop + bench.cap)
    lateness = [agenda.stamps.started.pop(name, math.inf) - second for name, second in slots.items()]
    if not all(map(math.isfinite, lateness)):
        print(f"  Some never began. What has not succeeded so far: {agenda.sql(_UNSUCCESSFUL)}", flush=True)
    return {
        "seconds": len(seconds),
        "p50": percentile(lateness, 0.5),
        "p99": percentile(lateness, 0.99),
        "jobs": len(slots),
        "started": sum(map(math.isfinite, lateness)),
        "doubled": agenda.stamps.doubled - doubled,
        "cap": bench.cap,
        "memory": meter.memory(*agenda.processes.values()),
        "connections": meter.connections(agenda),
        "row_bytes": (agenda.history_bytes() - size_before) / len(slots),
        "foreign_cores": used.foreign_cores,
        **used.per_job(len(slots)),
    }

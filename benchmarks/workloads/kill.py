"""Three servers under a hundred fires a second. The primary, which runs them all, is killed."""

import math
import random
import time

from benchmarks.systems import AgendaCluster
from benchmarks.workloads import soak

_BEFORE, _AFTER = 5, 20
# A slot is late, and not normal, beyond twice the worst lateness from before the kill, and beyond this.
_NORMAL = 0.25

# Such a run may or may not have begun, and keeps its job's gate shut until its server counts as offline.
_IN_FLIGHT = """
SELECT job_name, date_part('epoch', scheduled_at) FROM orchestration_execution
WHERE status = 'RUNNING' AND executor_name = %(killed)s
"""


def kill(bench):
    runs = []
    for _ in range(bench.runs):
        with bench.installed(AgendaCluster) as agenda:
            dues = soak.begin(bench, agenda)
            runs.append(_kill_the_primary(bench, agenda, dues))
            bench.record("kill", agenda, runs)


def _kill_the_primary(bench, agenda, dues):
    [(killed,)] = agenda.sql("SELECT executor_name FROM orchestration_execution ORDER BY started_at LIMIT 1")
    first = min(dues.values())
    time.sleep(first + _BEFORE + random.random() - time.time())
    killed_at = time.time()
    agenda.processes[killed].kill()
    seconds = range(first, first + _BEFORE + _AFTER)
    time.sleep(seconds.stop - time.time())

    in_flight = dict(agenda.sql(_IN_FLIGHT, killed=killed))
    slots = soak.slots_of({name: due for name, due in dues.items() if name not in in_flight}, seconds)
    agenda.stamps.wait_for(slots, seconds.stop + bench.cap)
    starts = [(due, agenda.stamps.started.get(name, math.inf)) for name, due in slots.items()]
    normal = max(_NORMAL, *(2 * (start - due) for due, start in starts if start < killed_at))
    late = [start for due, start in starts if normal < start - due < math.inf]
    return {
        "jobs": len(slots),
        "lost": sum(math.isinf(start) for _, start in starts),
        "doubled": agenda.stamps.doubled,
        "in_flight": len(in_flight),
        "normal_after": max(late, default=killed_at) - killed_at,
    }

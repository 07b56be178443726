"""How soon a step follows the one before it, alone and among many runs."""

import json
import math
import time
from itertools import pairwise

from benchmarks import volley
from benchmarks.stamps import percentile

RUNS, STEPS = 300, 10
_LINE = [{"name": f"s{n}", "python": "stamp", "after": [f"s{n - 1}"] if n else []} for n in range(STEPS)]
_ENDS = """
SELECT count(*) FILTER (WHERE status = 'SUCCESS'), count(finished_at),
       extract(epoch FROM max(finished_at))::float
FROM orchestration_execution WHERE scheduled_at = to_timestamp(%(due)s) AND graph IS NOT NULL
"""


def steps(bench):
    with bench.installed() as agenda:
        names = [f"run-{number}" for number in range(bench.size(RUNS))]
        agenda.site.apply(json.dumps({"jobs": [{"name": name, "steps": _LINE} for name in names]}))
        bench.warm_up(agenda)
        for case, own in (("steps-alone", names[:1]), ("steps-many", names)):
            runs = []
            for _ in range(bench.runs):
                runs.append(_measure(agenda, own, bench.cap))
                bench.record(case, agenda, runs)


def _measure(agenda, names, cap):
    """A step does nothing but note its start, so the time from one start to the next is all waiting."""
    due = volley.arm(agenda, dict.fromkeys(names, 0))
    agenda.stamps.wait_for([f"{name}/{step['name']}" for name in names for step in _LINE], due + cap)
    while (ends := agenda.sql(_ENDS, due=due)[0])[1] < len(names) and time.time() < due + cap:
        time.sleep(0.05)
    succeeded, ended, last_end = ends
    starts = [[agenda.stamps.started.get(f"{name}/{step['name']}") for step in _LINE] for name in names]
    gaps = [later - earlier if later else math.inf for own in starts for earlier, later in pairwise(own)]
    return {
        "p50": percentile(gaps, 0.5),
        "worst": max(gaps),
        "all_ended": last_end - due if ended == len(names) else math.inf,
        "jobs": len(names),
        "succeeded": succeeded,
        "doubled": agenda.stamps.doubled,
        "cap": cap,
    }

"""One-offs: scheduling many, how promptly one starts, and what a million that are not yet due cost."""

import json
import math
import sys

from benchmarks import volley
from benchmarks.bench import LARGE_BURST
from benchmarks.stamps import percentile
from benchmarks.systems import AgendaUp
from benchmarks.systems.system import PROGRAMS
from benchmarks.workloads.resting import rest

SCHEDULED, TO_COME = 100_000, 1_000_000
STARTS_A_RUN = 15

# Half are of the burst's own jobs, and the others of a bare handler.
_TO_COME = """
INSERT INTO orchestration_execution (company_id, job_id, job_name, one_off_key, params, cause, status,
                                     prepared_at, scheduled_at, due_at)
SELECT %(company)s, j.id, COALESCE(j.name, 'stamp_as'), 'user:' || n, jsonb_build_object('name', n),
       'one_off', 'SCHEDULED', 'epoch', due, due
FROM generate_series(1, %(count)s::int) n
  CROSS JOIN LATERAL (SELECT now() + interval '1 day' + n * interval '1 second' AS due) time
  LEFT JOIN triggers_job j
    ON mod(n, 2) = 0 AND j.company_id = %(company)s AND j.name = 'job-' || mod(n / 2, %(jobs)s::int)
"""
_COUNT = "SELECT count(*) FROM orchestration_execution WHERE status = 'SCHEDULED'"


def scheduling(bench):
    count, runs = bench.size(SCHEDULED), []
    with bench.installed() as agenda:
        bench.warm_up(agenda)
        for _ in range(bench.runs):
            seconds = _schedule(agenda, "together", count)
            [(stored,)] = agenda.sql(_COUNT)
            runs.append({"seconds": seconds, "jobs": stored})
            bench.record("one-offs-scheduled", agenda, runs)
            agenda.discard_backlog()
            agenda.settle("orchestration_execution")


def starting(bench):
    runs = []
    with bench.installed() as agenda:
        bench.warm_up(agenda)
        for _ in range(bench.runs):
            agenda.stamps.forget()
            dues = _schedule(agenda, "singly", STARTS_A_RUN)
            agenda.stamps.wait_for(dues, max(dues.values()) + bench.cap)
            late = [agenda.stamps.started.get(name, math.inf) - due for name, due in dues.items()]
            runs.append({"p50": percentile(late, 0.5), "worst": max(late), "cap": bench.cap})
            bench.record("one-off-start", agenda, runs)


def to_come(bench):
    """An idle server and a burst, with them and without."""
    burst = volley.all_at_once(bench.size(LARGE_BURST))
    with bench.installed(AgendaUp) as agenda:
        agenda.define(burst)
        agenda.start()
        rest(bench, agenda, "resting-to-come-plain")
        count = TO_COME * len(burst) // LARGE_BURST
        agenda.sql(_TO_COME, company=agenda.company, count=count, jobs=len(burst))
        agenda.settle("orchestration_execution")
        rest(bench, agenda, "resting-to-come")
        bench.beside_plain("to-come", agenda, burst, lambda _: {"to_come": agenda.sql(_COUNT)[0][0]})


def _schedule(agenda, how, count):
    return json.loads(agenda.run(sys.executable, PROGRAMS / "agenda_one_offs.py", how, str(count)))

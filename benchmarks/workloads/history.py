"""A burst, and every list that a user can open, on top of a long history."""

import time

from benchmarks import pages
from benchmarks.bench import LARGE_BURST
from benchmarks.volley import all_at_once

ROWS_A_JOB = 200

# In the order in which they would have been written, over 25 days: the default retention is 30.
# One in a hundred failed, and a tenth of those are dead letters.
_HISTORY = """
INSERT INTO orchestration_execution (company_id, job_id, job_name, trigger_id, scheduled_at, due_at, status,
    reason, reason_values, executor_id, executor_name, routing, boot_id, pid, "exclusive", prepared_at,
    started_at, finished_at, dead_letter)
SELECT j.company_id, j.id, j.name, t.id, slot, slot, CASE WHEN failed THEN 'FAIL' ELSE 'SUCCESS' END,
    CASE WHEN failed THEN 'raised' ELSE 'completed' END,
    CASE WHEN failed THEN '{"error": "TimeoutError: the ERP did not answer"}'::jsonb END,
    x.id, x.name, 'primary', x.boot_id, 1000, true, slot + '5 ms', slot + '10 ms',
    slot + (20 + mod(draw, 5000)) * interval '1 ms', mod(draw, 1000) = 0
FROM triggers_job j JOIN triggers_trigger t ON t.job_id = j.id, executors_executor x,
    LATERAL (SELECT %(round)s::timestamptz + mod(j.id, 10000) * interval '1 s' AS slot,
                    abs(hashint8(j.id * 1000 + %(number)s)::bigint) AS draw) drawn,
    LATERAL (SELECT mod(draw, 100) = 0 AS failed) outcome
WHERE j.name LIKE 'job-%%' ORDER BY slot
"""

# After a burst each job is next due in 24 hours, which would leave the forecast nothing to play.
# A spread gives nearly every job a time of its own.
_OVER_THE_DAY = """
UPDATE triggers_trigger SET every = NULL, anchor = NULL, spread = '5 min', (cron, shift, next_fire_at) = (
    SELECT to_char(at, 'FMMI FMHH24') || ' * * *', delay, at + delay * interval '1 s'
    FROM (SELECT date_trunc('hour', now()) + (180 + mod(id, 240) * 5) * interval '1 min' AS at,
                 abs(mod(hashint8(id), 300)) AS delay) due)
"""


def history(bench):
    jobs = all_at_once(bench.size(LARGE_BURST))
    with bench.installed() as agenda:
        agenda.define(jobs)
        bench.warm_up(agenda)
        rows = write_history(agenda, len(jobs))
        bench.beside_plain("history", agenda, jobs)
        agenda.sql(_OVER_THE_DAY)
        agenda.settle("triggers_trigger")
        agenda.start_web()
        pages.time_all(bench, agenda, rows)


def write_history(agenda, jobs):
    """For the jobs named job-something, of which there are `jobs`. Gives the number of rows."""
    began = time.monotonic()
    rounds = agenda.sql(
        "SELECT date_trunc('second', now()) - n * interval '3 hours' "
        f"FROM generate_series({ROWS_A_JOB}, 1, -1) n"
    )
    for number, (moment,) in enumerate(rounds):
        agenda.sql(_HISTORY, round=moment, number=number)
    agenda.settle("orchestration_execution")
    rows = jobs * ROWS_A_JOB
    print(f"  {rows:,} rows of history after {time.monotonic() - began:.0f} s", flush=True)
    return rows

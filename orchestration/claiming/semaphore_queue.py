"""Who holds a semaphore and who is owed it next. There is no counter: the holders are the RUNNING rows.

A free place is kept for the oldest waiter, unless something else holds that waiter up: another semaphore,
or an executor that is full. Others may then go first. If what holds it up is itself a run that went first,
the place is kept after all, or a job that needs two things might never find both free. That has a time limit,
since the run that went first may never end. Nor is it kept from that run's steps, or each would wait
for the other.
"""

from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime
from typing import NamedTuple

from executors.clock import database_now
from executors.roster import load_executors
from orchestration import wakes
from orchestration.running.run import POOL_KINDS, Run
from orchestration.runtime import live_rows, sql
from orchestration.runtime.live_rows import LIVE, LIVE_TO_LOCK
from orchestration.runtime.sql import NOW, either
from orchestration.scheduling import held_rows
from triggers.models import Semaphore

_END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)
_LONGEST_LINE = 2000

# Row `w` would take the semaphore now if it were free. Scalar subqueries, since a join planned on the
# statistics of a quiet hour may be quadratic. `+ 0` keeps the lookup on the job's few semaphores, and off
# the semaphore's many jobs.
_WANTS_IT = f"""
w.status = 'PREPARING' AND w.due_at <= {NOW} AND w.gate NOT LIKE 'job:%%'
AND (w.gate LIKE 'semaphore:%%'
     OR (SELECT when_full = 'wait' AND (wait_for IS NULL OR w.wait_ended_at IS NOT NULL)
         FROM triggers_job WHERE id = w.job_id))
AND (SELECT 1 FROM triggers_job_semaphores WHERE job_id = w.job_id AND semaphore_id + 0 = %(semaphore)s) = 1
AND (SELECT 1 FROM {LIVE} r
     WHERE r.job_id = w.job_id AND r.status = 'RUNNING' AND r."exclusive") IS NULL
AND {held_rows.is_free("w")}
"""
_HOLDS_IT = either(
    "held @> to_jsonb(%(semaphore)s::bigint)", "%(semaphore)s IN (SELECT value FROM json_each(held))"
)

# A run that overtook a waiter on its executor keeps the waiter's places for it only for its first minute.
_A_MINUTE_AGO = either(f"{NOW} - interval '1 minute'", "datetime('now', '-1 minute')")
# One that overtook it on another semaphore does so for its first hour.
_AN_HOUR_AGO = either(f"{NOW} - interval '1 hour'", "datetime('now', '-1 hour')")
_EACH_HELD = either("jsonb_array_elements_text(r.held)", "json_each(r.held)")

# What has no place left, each with the due time from which a waiter was not overtaken there. These are
# worked out only if there is an older waiter to ask about.
_FULL = f"""
full_semaphores AS MATERIALIZED (
  SELECT * FROM (
    SELECT CAST(one.value AS bigint) AS id, COUNT(*) AS runs,
           MAX(CASE WHEN r.started_at > {_AN_HOUR_AGO} AND r.id <> %(parent)s THEN r.due_at END) AS newest
    FROM {LIVE} r, {_EACH_HELD} one WHERE r.status = 'RUNNING' GROUP BY 1) used
  WHERE runs >= (SELECT capacity FROM triggers_semaphore WHERE id = used.id)),
places AS MATERIALIZED (
  SELECT executor_id, CASE WHEN started_at > {_A_MINUTE_AGO} THEN due_at END AS due_at,
         (SELECT kind IN {POOL_KINDS} FROM triggers_job WHERE id = r.job_id) AS in_pool
  FROM {LIVE} r WHERE status = 'RUNNING'),
full_executors AS MATERIALIZED (
  SELECT executor_id, FALSE AS only_the_pool, MAX(due_at) AS newest FROM places GROUP BY executor_id
  HAVING COUNT(*) >= (SELECT concurrency FROM executors_executor WHERE id = executor_id)
  UNION ALL
  SELECT executor_id, TRUE, MAX(due_at) FROM places WHERE in_pool GROUP BY executor_id
  HAVING COUNT(*) >= (SELECT processes FROM executors_executor WHERE id = executor_id))
"""
_NOT_HELD_UP = f"""
(SELECT 1 FROM triggers_job_semaphores o
 WHERE o.job_id = w.job_id AND o.semaphore_id + 0 <> %(semaphore)s
   AND (SELECT newest IS NULL OR newest <= w.due_at FROM full_semaphores WHERE id = o.semaphore_id)
 LIMIT 1) IS NULL
AND (SELECT 1 FROM full_executors f
     WHERE f.executor_id = w.executor_id AND (f.newest IS NULL OR f.newest <= w.due_at)
       AND (NOT f.only_the_pool OR (SELECT kind IN {POOL_KINDS} FROM triggers_job WHERE id = w.job_id))
     LIMIT 1) IS NULL
"""
_TAKES_WORK = f"x.responsive_until > {NOW} AND x.consuming AND NOT x.draining AND NOT x.maintenance"

# CASE keeps the dearer test for the rows that pass the other.
_OLDER_WAITERS = f"""
SELECT w.id, w.job_name, w.executor_id, w.due_at FROM {LIVE} w
WHERE w.status = 'PREPARING' AND w.company_id = %(company)s AND w.due_at <= {NOW}
  AND (w.due_at, w.id) < (%(due_at)s, %(id)s) AND CASE WHEN {_WANTS_IT} THEN {_NOT_HELD_UP} ELSE FALSE END
"""
# PostgreSQL's index of waiting rows begins with the executor, so each executor's are read by themselves.
_ROUTED_WAITERS = either(
    f"""SELECT w.* FROM executors_executor x,
        LATERAL ({_OLDER_WAITERS} AND w.executor_id = x.id ORDER BY w.due_at, w.id LIMIT %(limit)s) w
        WHERE {_TAKES_WORK}""",
    f"{_OLDER_WAITERS} AND w.executor_id IN (SELECT id FROM executors_executor x WHERE {_TAKES_WORK})",
)
# One statement, so that a row which starts meanwhile is seen as exactly one of a holder and a waiter.
_AHEAD = f"""
WITH {_FULL}
SELECT id, job_name, executor_id, TRUE AS holds FROM {LIVE}
WHERE status = 'RUNNING' AND {_HOLDS_IT}
UNION ALL
SELECT * FROM (
  SELECT id, job_name, executor_id, FALSE FROM ({_ROUTED_WAITERS}) w
  ORDER BY due_at, id LIMIT %(limit)s) oldest
"""

_LOCK_LINE = f"""
SELECT w.id FROM {LIVE_TO_LOCK} w
WHERE w.executor_id = %(executor)s AND w.company_id = %(company)s AND w.due_at >= %(due_at)s
  AND {held_rows.may_follow_into_a_line("w")} AND {_WANTS_IT}
ORDER BY w.due_at, w.id LIMIT {_LONGEST_LINE} {either("FOR UPDATE SKIP LOCKED")}
"""


class Claimant(NamedTuple):
    """An execution that holds a semaphore, or else waits for it."""

    id: int
    job_name: str
    executor_id: int
    holds: bool


def ahead(semaphore_id: int, company_id: int, capacity: int, run: Run | None = None) -> list[Claimant]:
    """The holders, and then up to `capacity` of the oldest waiters that come before `run`."""
    due_at, key, parent = (run.due_at, run.id, run.parent_id or 0) if run else (_END_OF_TIME, 0, 0)
    with sql.planned():
        rows = live_rows.run(
            _AHEAD,
            semaphore=semaphore_id,
            company=company_id,
            limit=capacity,
            due_at=due_at,
            id=key,
            parent=parent,
        )
    return sorted(map(Claimant._make, rows), key=lambda one: not one.holds)


def lock_line(semaphore_id: int, first: Run, executor_id: int) -> list[int]:
    """The rows behind one that was told to wait for the semaphore, and that would be told the same."""
    wanted = {"executor": executor_id, "company": first.company_id, "due_at": first.due_at}
    return [row.id for row in live_rows.run(_LOCK_LINE, prepare=False, semaphore=semaphore_id, **wanted)]


def wake_waiters(semaphore_ids: Collection[int]) -> None:
    """After a release: wake the executors of the waiters that now have a place."""
    owed: Counter[int] = Counter()
    semaphores = Semaphore.objects.filter(pk__in=semaphore_ids)
    for key, company_id, capacity in semaphores.values_list("id", "company_id", "capacity"):
        owed.update(one.executor_id for one in ahead(key, company_id, capacity)[:capacity] if not one.holds)
    if owed:
        executors = load_executors(database_now())
        for executor_id in owed.keys() & executors.keys():
            wakes.wake(executors[executor_id], owed[executor_id])

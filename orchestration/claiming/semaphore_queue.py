"""Who holds a semaphore and who is owed it next. There is no counter: the holders are the RUNNING rows.

A free place is kept for the oldest waiter, unless something else holds that waiter up: another semaphore,
or an executor that is full. Others may then go first. If what holds it up is itself a run that went first,
the place is kept after all, or a job that needs two things might never find both free. That has a time limit,
since the run that went first may never end. Nor is it kept from that run's steps, or each would wait
for the other.

At a shared semaphore the company whose last turn was longest ago comes first. That is another order than a
company's own semaphores have, so two rows could each keep a place from the other for ever. Therefore a row
in the line of a shared semaphore keeps a place in no other.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from executors.clock import database_now
from executors.roster import load_executors
from orchestration import wakes
from orchestration.running.run import POOL_KINDS, Run
from orchestration.runtime import live_rows, sql
from orchestration.runtime.live_rows import LIVE, LIVE_TO_LOCK
from orchestration.runtime.sql import NOW, either, one_of
from orchestration.runtime.times import instant
from orchestration.scheduling import held_rows
from triggers.models import COMPANY_LIMIT

_END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)
_LONGEST_LINE = 2000
# While a shared semaphore has more free places than this, nobody waits for a turn.
_PLENTY = 200


class Scope(StrEnum):
    """Whose runs a semaphore counts. The value begins the name of its line."""

    OWN = "semaphore"
    SHARED = "shared"
    COMPANY = "company"


class Limit(NamedTuple):
    """A row of `Semaphore`."""

    id: int
    company_id: int | None
    name: str
    capacity: int

    @property
    def scope(self) -> Scope:
        if self.company_id is None:
            return Scope.SHARED
        return Scope.COMPANY if self.name == COMPANY_LIMIT else Scope.OWN

    @property
    def line(self) -> str:
        return f"{self.scope}:{self.company_id if self.scope == Scope.COMPANY else self.id}"


class Claimant(NamedTuple):
    """An execution that holds a semaphore, or else waits for it."""

    id: int
    company_id: int
    job_name: str
    executor_id: int
    due: datetime | str
    holds: bool

    def comes_before(self, run: Run) -> bool:
        return self.holds or (instant(self.due), self.id) < (run.due_at, run.id)


def limit_of(company_id: str) -> str:
    """SQL for the id of a company's hidden semaphore, or NULL."""
    return f"(SELECT id FROM triggers_semaphore WHERE company_id = {company_id} AND name = '{COMPANY_LIMIT}')"


def companies_in_turn(semaphore_id: str) -> str:
    """SQL for each company's `id` and last `turn` at a shared semaphore, the next to be served first.

    The LIMIT has it sorted before whatever is asked of each company, which can then stop early.
    """
    return f"""
    SELECT id, {_last_turn(semaphore_id, "c.id")} AS turn FROM executors_company c
    ORDER BY turn, id LIMIT 1000000000
    """


def _last_turn(semaphore_id: str, company_id: str) -> str:
    where = f"semaphore_id = {semaphore_id} AND company_id = {company_id}"
    return f"COALESCE((SELECT number FROM triggers_turn WHERE {where}), 0)"


_LIMITS = (
    f"SELECT id, company_id, name, capacity FROM triggers_semaphore WHERE id {one_of('ids')} ORDER BY id"
)
_LOCK_LIMITS = f"{_LIMITS} {either('FOR NO KEY UPDATE')}"
_TAKE_TURN = """
INSERT INTO triggers_turn (semaphore_id, company_id, number)
VALUES (%(semaphore)s, %(company)s,
        (SELECT COALESCE(MAX(number), 0) + 1 FROM triggers_turn WHERE semaphore_id = %(semaphore)s))
ON CONFLICT (semaphore_id, company_id) DO UPDATE SET number = excluded.number
"""

# Scalar subqueries throughout, since a join planned on the statistics of a quiet hour may be quadratic.
# `+ 0` keeps the lookup on the job's few semaphores, and off the semaphore's many jobs.
_NAMES_IT = """
(SELECT 1 FROM triggers_job_semaphores WHERE job_id = w.job_id AND semaphore_id + 0 = %(semaphore)s) = 1
"""
_IS_PAST_ITS_WAIT = "(wait_for IS NULL OR w.wait_ended_at IS NOT NULL)"
_WAITS_FOR_IT = f"""
(w.gate LIKE 'semaphore:%%' OR w.gate LIKE 'shared:%%'
 OR (SELECT when_full = 'wait' AND {_IS_PAST_ITS_WAIT} FROM triggers_job WHERE id = w.job_id)) AND {_NAMES_IT}
"""
# Also a row that would abort, or the companies that are claimed first would always get the places.
_HAS_A_TURN_AT_IT = f"{_NAMES_IT} AND (SELECT {_IS_PAST_ITS_WAIT} FROM triggers_job WHERE id = w.job_id)"
# Not from a semaphore's line: between two of its holders, a long one would keep all of the company's places.
_TAKES_A_COMPANYS_PLACE = f"""
w.gate NOT LIKE 'semaphore:%%'
AND (SELECT kind <> 'steps' AND {_IS_PAST_ITS_WAIT} FROM triggers_job WHERE id = w.job_id)
"""


def _wants_it(needs_it: str) -> str:
    """Row `w` would take the semaphore now if it were free."""
    return f"""
    w.status = 'PREPARING' AND w.due_at <= {NOW} AND w.gate NOT LIKE 'job:%%'
    AND (w.gate NOT LIKE 'shared:%%' OR w.gate = %(line)s) AND {needs_it}
    AND (SELECT 1 FROM {LIVE} r
         WHERE r.job_id = w.job_id AND r.status = 'RUNNING' AND r."exclusive") IS NULL
    AND {held_rows.is_free("w")}
    """


_HOLDS_IT = either(
    "held @> to_jsonb(%(semaphore)s::bigint)", "%(semaphore)s IN (SELECT value FROM json_each(held))"
)
# Also those that began before the company had a limit. A run of steps has no executor.
_IS_OF_THE_COMPANY = "company_id + 0 = %(company)s AND executor_id IS NOT NULL"

_A_MINUTE_AGO = either(f"{NOW} - interval '1 minute'", "datetime('now', '-1 minute')")
_AN_HOUR_AGO = either(f"{NOW} - interval '1 hour'", "datetime('now', '-1 hour')")
_EACH_HELD = either("jsonb_array_elements_text(r.held)", "json_each(r.held)")


def _full(is_recent: str) -> str:
    """What has no place left, each with the due time from which a waiter was not overtaken there.

    A run that overtook it counts while it `is_recent` or, on its executor, for its first minute. These are
    worked out only if there is a waiter to ask about.
    """
    newest = f"MAX(CASE WHEN {is_recent} AND r.id <> %(parent)s THEN r.due_at END) AS newest"
    return f"""
    full_semaphores AS MATERIALIZED (
      SELECT * FROM (
        SELECT CAST(one.value AS bigint) AS id, COUNT(*) AS runs, {newest}
        FROM {LIVE} r, {_EACH_HELD} one WHERE r.status = 'RUNNING' GROUP BY 1) used
      WHERE runs >= (SELECT capacity FROM triggers_semaphore WHERE id = used.id)),
    full_companies AS MATERIALIZED (
      SELECT company_id, {newest} FROM {LIVE} r WHERE status = 'RUNNING' AND executor_id IS NOT NULL
      GROUP BY company_id
      HAVING COUNT(*) >= (SELECT capacity FROM triggers_semaphore
                          WHERE company_id = r.company_id AND name = '{COMPANY_LIMIT}')),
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
_NOR_BY_ITS_COMPANY = f"""
{_NOT_HELD_UP}
AND (SELECT 1 FROM full_companies f
     WHERE f.company_id = w.company_id AND (f.newest IS NULL OR f.newest <= w.due_at)
       AND (SELECT kind <> 'steps' FROM triggers_job WHERE id = w.job_id)) IS NULL
"""
_TAKES_WORK = f"x.responsive_until > {NOW} AND x.consuming AND NOT x.draining AND NOT x.maintenance"
_WAITER = "w.id, w.company_id, w.job_name, w.executor_id, w.due_at"


def _routed(among: str, needs_it: str, not_held_up: str, limit: str) -> str:
    """The waiters whose executors take work. CASE keeps the dearer test for the rows that pass the other."""
    waiters = f"""
    SELECT {_WAITER} FROM {LIVE} w WHERE w.status = 'PREPARING' AND w.due_at <= {NOW} AND {among}
      AND CASE WHEN {_wants_it(needs_it)} THEN {not_held_up} ELSE FALSE END
    """
    # PostgreSQL's index of waiting rows begins with the executor, so each executor's are read by themselves.
    return either(
        f"""SELECT w.* FROM executors_executor x,
            LATERAL ({waiters} AND w.executor_id = x.id ORDER BY w.due_at, w.id LIMIT {limit}) w
            WHERE {_TAKES_WORK}""",
        f"{waiters} AND w.executor_id IN (SELECT id FROM executors_executor x WHERE {_TAKES_WORK})",
    )


def _queue(holds_it: str, is_recent: str, needs_it: str, not_held_up: str) -> str:
    """One statement, so that a row which starts meanwhile is seen as exactly one of a holder and a waiter."""
    older = f"""
    w.company_id = %(company)s AND (w.due_at, w.id) < (%(due_at)s, %(id)s) AND NOT w.id {one_of("batch")}
    """
    return f"""
    WITH {_full(is_recent)},
    holders AS (SELECT {_WAITER} FROM {LIVE} w WHERE status = 'RUNNING' AND {holds_it})
    SELECT *, TRUE AS holds FROM holders
    UNION ALL
    SELECT * FROM (
      SELECT *, FALSE FROM ({_routed(older, needs_it, not_held_up, "%(limit)s")}) w
      ORDER BY due_at, id LIMIT %(limit)s) oldest
    """


# A company whose turn comes sooner keeps one place, or enough to hold as many as this one then would.
_SHARE = f"""
{either("GREATEST", "MAX")}(1, (SELECT COUNT(*) + 1 FROM holders WHERE company_id = %(company)s)
                               - (SELECT COUNT(*) FROM holders WHERE company_id = c.id))
"""
_FREE_PLACES = f"""
(SELECT CASE WHEN %(limit)s - COUNT(*) BETWEEN 1 AND {_PLENTY} THEN %(limit)s - COUNT(*) ELSE 0 END
 FROM holders)
"""
_OWN_TURN = _last_turn("%(semaphore)s", "%(company)s")
_COMES_SOONER = f"(%(company)s = 0 OR (c.turn, c.id) < ({_OWN_TURN}, %(company)s))"
_OF_SOONER_COMPANIES = either(
    f"""SELECT w.*, FALSE FROM ({companies_in_turn("%(semaphore)s")}) c,
        LATERAL ({_routed("w.company_id = c.id", _HAS_A_TURN_AT_IT, _NOR_BY_ITS_COMPANY, _SHARE)}
                 ORDER BY w.due_at, w.id LIMIT {_SHARE}) w
        WHERE {_COMES_SOONER} ORDER BY c.turn, c.id""",
    f"""SELECT {_WAITER}, FALSE
        FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY company_id ORDER BY due_at, id) AS place
              FROM ({_routed("TRUE", _HAS_A_TURN_AT_IT, _NOR_BY_ITS_COMPANY, _SHARE)})) w
        JOIN ({companies_in_turn("%(semaphore)s")}) c ON c.id = w.company_id
        WHERE place <= {_SHARE} AND {_COMES_SOONER} ORDER BY c.turn, c.id, place""",
)

# A place that is kept stands idle. One company's troubles must not cost the others much, nor one job's
# troubles all the other jobs of its company.
_AHEAD = {
    Scope.OWN: _queue(_HOLDS_IT, f"r.started_at > {_AN_HOUR_AGO}", _WAITS_FOR_IT, _NOR_BY_ITS_COMPANY),
    Scope.SHARED: _queue(_HOLDS_IT, f"r.started_at > {_A_MINUTE_AGO}", _HAS_A_TURN_AT_IT, _NOR_BY_ITS_COMPANY)
    + f"UNION ALL SELECT * FROM ({_OF_SOONER_COMPANIES} LIMIT {_FREE_PLACES}) sooner",
    Scope.COMPANY: _queue(_IS_OF_THE_COMPANY, "FALSE", _TAKES_A_COMPANYS_PLACE, _NOT_HELD_UP),
}


def _lock_line(needs_it: str) -> str:
    return f"""
    SELECT w.id FROM {LIVE_TO_LOCK} w
    WHERE w.executor_id = %(executor)s AND w.company_id = %(company)s AND w.due_at >= %(due_at)s
      AND w.gate <> %(line)s AND ({held_rows.may_follow_into_a_line("w")} OR w.gate LIKE 'company:%%')
      AND {_wants_it(needs_it)}
    ORDER BY w.due_at, w.id LIMIT {_LONGEST_LINE} {either("FOR UPDATE SKIP LOCKED")}
    """


_LOCK_LINE = _lock_line(_WAITS_FOR_IT)
_LOCK_LINE_OF_COMPANY = _lock_line(_TAKES_A_COMPANYS_PLACE)


def limits(semaphore_ids: Collection[int], *, lock: bool = False) -> list[Limit]:
    if not semaphore_ids:
        return []
    rows = sql.run(_LOCK_LIMITS if lock else _LIMITS, ids=sql.numbers(semaphore_ids))
    return list(map(Limit._make, rows))


def ahead(limit: Limit, batch: Sequence[Run] = ()) -> list[Claimant]:
    """The holders, and then the first waiters that come before the last of the `batch`, and are not in it.

    The batch is one company's, oldest first. With none, a shared semaphore gives one waiter of each company.
    """
    last = batch[-1] if batch else None
    with sql.planned():
        rows = live_rows.run(
            _AHEAD[limit.scope],
            semaphore=limit.id,
            line=limit.line,
            limit=limit.capacity,
            company=last.company_id if last else limit.company_id or 0,
            due_at=last.due_at if last else _END_OF_TIME,
            id=last.id if last else 0,
            batch=sql.numbers(run.id for run in batch),
            parent=batch[0].parent_id or 0 if batch else 0,
        )
    return sorted(map(Claimant._make, rows), key=lambda one: not one.holds)


def take_turn(limit: Limit, company_id: int) -> None:
    """The caller has locked the shared semaphore."""
    sql.run(_TAKE_TURN, semaphore=limit.id, company=company_id)


def lock_line(limit: Limit, first: Run, executor_id: int) -> list[int]:
    """The rows behind one that was told to wait for the semaphore, and that would be told the same."""
    rows = live_rows.run(
        _LOCK_LINE_OF_COMPANY if limit.scope == Scope.COMPANY else _LOCK_LINE,
        prepare=False,
        semaphore=limit.id,
        line=limit.line,
        executor=executor_id,
        company=first.company_id,
        due_at=first.due_at,
    )
    return [row.id for row in rows]


def wake_waiters(semaphore_ids: Collection[int]) -> None:
    """After a release: wake the executors of the waiters that now have a place."""
    owed: Counter[int] = Counter()
    for limit in limits(semaphore_ids):
        owed.update(one.executor_id for one in ahead(limit)[: limit.capacity] if not one.holds)
    if owed:
        executors = load_executors(database_now())
        for executor_id in owed.keys() & executors.keys():
            wakes.wake(executors[executor_id], owed[executor_id])

"""The SQL of the firing and claiming path, where the ORM would cost more than the database does.

A statement runs on both databases unless it says otherwise. `{now}` is the database's clock, and
`{among}(name)` tests for membership of the list parameter `name`. Those that write an execution's status
are run by `transitions` alone.
"""

import json
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from functools import cache
from typing import Any
from uuid import UUID

import psycopg
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections

from executors.clock import NOW
from executors.locking import locking

Row = tuple[Any, ...]

_cursors = threading.local()
_session = threading.local()
# psycopg's own, which is compiled. Django puts one in its place that is not.
_TIMES: Any = psycopg.adapters.get_loader(psycopg.adapters.types["timestamptz"].oid, psycopg.pq.Format.TEXT)

# Each order is that of a partial index. Without it, statistics from a burst would tempt a scan of history.
ACTIVITY = """
SELECT {now},
  (SELECT 1 FROM orchestration_execution WHERE status = 'PREPARING' ORDER BY executor_id, company_id LIMIT 1),
  (SELECT 1 FROM orchestration_execution WHERE status = 'RUNNING' ORDER BY job_id LIMIT 1)
"""

# Firing

NEXT_FIRE = "SELECT {now}, MIN(next_fire_at) FROM triggers_trigger"

LOCK_DUE = """
SELECT t.id, t.next_fire_at, t.misfire, t.tags, t.params,
       j.id, j.name, j.company_id, j.tags, j.fallback_to_primary, j.start_deadline,
       t.cron, t.every, t.at, t.business_day, t.time, t.anchor, t.timezone, t.start_at, t.end_at,
       t.on_closed_day, t.shift, (SELECT definition FROM triggers_calendar WHERE id = t.calendar_id)
FROM triggers_trigger t JOIN triggers_job j ON j.id = t.job_id
WHERE t.next_fire_at <= %(now)s AND NOT j.company_id {among}(passed)
ORDER BY t.next_fire_at LIMIT %(limit)s {for update of t skip locked}
"""

_ADVANCE = """
UPDATE triggers_trigger
SET next_fire_at = {next}, state = CASE WHEN {next} IS NULL THEN 'COMPLETE' ELSE state END {rest}
"""

# A row, if more than `rows` wait for the executor and for no gate.
BACKLOG_BEYOND = """
SELECT 1 FROM orchestration_execution
WHERE status = 'PREPARING' AND executor_id = %(executor)s AND gate = '' AND due_at <= {now}
ORDER BY company_id, due_at LIMIT 1 OFFSET %(rows)s
"""

# Claiming

# Why a waiting row `e` must not start any more, or ''.
_OVERDUE = """
CASE WHEN e.expires_at <= {now} THEN 'start_deadline'
     WHEN e.late_at IS NULL OR e.late_at > {now} THEN ''
     WHEN (SELECT misfire FROM triggers_trigger WHERE id = e.trigger_id) = 'skip' THEN 'missed'
     WHEN (SELECT 1 FROM orchestration_execution newer
           WHERE newer.trigger_id = e.trigger_id AND newer.scheduled_at > e.scheduled_at
             AND newer.status <> 'SKIPPED'
           ORDER BY newer.scheduled_at LIMIT 1) = 1 THEN 'superseded'
     ELSE '' END
"""

OVERDUE = f"""
SELECT e.id, {_OVERDUE} FROM orchestration_execution e
WHERE e.status = 'PREPARING' AND (e.late_at <= {{now}} OR e.expires_at <= {{now}}) AND {_OVERDUE} <> ''
LIMIT %(limit)s {{for update of e skip locked}}
"""

_OLDEST_WAITING = """
SELECT * FROM (
  SELECT id, company_id FROM orchestration_execution
  WHERE status = 'PREPARING' AND executor_id = %(executor)s AND company_id {side} %(company)s
    AND due_at <= {{now}} AND NOT gate {{among}}(shut)
  ORDER BY company_id, due_at, id LIMIT {limit} {{{lock}}}) oldest
"""

# No row for a boot that may not claim.
_CLAIMING_BOOT = """
FROM executors_executor x
WHERE x.id = %(executor)s AND x.boot_id = %(boot)s AND x.responsive_until > {now}
  AND NOT x.draining AND NOT x.maintenance
"""


def _candidates(limit: str, lock: str = "for update skip locked") -> str:
    """The oldest rows of the companies that come after the last one served, so that they take turns."""
    later, earlier = (_OLDEST_WAITING.format(side=side, limit=limit, lock=lock) for side in (">", "<="))
    return f"({later} UNION ALL {earlier} LIMIT {limit}) candidate"


# The fields of `Run`, in its order.
_RUN = """
e.id, e.company_id, (SELECT slug FROM executors_company WHERE id = e.company_id), e.job_id, e.job_name,
CAST(e.scheduled_at AS text), CAST(e.due_at AS text), CAST(e.started_at AS text), e.attempt, e.params,
e.traceparent, j.kind, j.target, j.options, j.params, j.timeout, j.overlap <> 'allow'
"""

# The order keeps it on the index of live rows, and off the one that has the job's whole history.
_LIVE_SIBLING = """
(SELECT 1 FROM orchestration_execution o
 WHERE o.job_id = e.job_id AND o.finished_at IS NULL AND o.id <> e.id ORDER BY o.due_at LIMIT 1)
"""

# The run, and then the fields of `Candidate`.
LOCK_CANDIDATE = f"""
SELECT {_RUN}, e.cause, e.gate, j.overlap, j.when_full, {_OVERDUE},
       (SELECT {{json list}}(semaphore_id) FROM triggers_job_semaphores WHERE job_id = e.job_id),
       {_LIVE_SIBLING} IS NOT NULL,
       EXISTS (SELECT 1 FROM triggers_link WHERE job_id = e.job_id AND succeeded_execution_id IS NOT NULL)
FROM orchestration_execution e LEFT JOIN triggers_job j ON j.id = e.job_id
WHERE e.id = (SELECT (SELECT id FROM {_candidates("1")}) {_CLAIMING_BOOT}) {{for update of e}}
"""

# The guards below say `status || ''` so that they match no partial index. Statistics taken between bursts
# show those as empty, and the planner would walk a whole one instead of going by the primary key.
_STARTING = """
status = 'RUNNING', reason = '', reason_values = NULL, gate = '', started_at = {clock}, boot_id = %(boot)s
"""

START = f"""
UPDATE orchestration_execution SET {_STARTING}, pid = %(pid)s, "exclusive" = %(exclusive)s, held = %(held)s
WHERE id = %(id)s AND status || '' = 'PREPARING' AND executor_id = %(executor)s
RETURNING CAST(started_at AS text)
"""

# Finds nothing for a job that others follow: its success must be counted in the same transaction.
_SUCCEED = """
UPDATE orchestration_execution
SET status = 'SUCCESS', reason = 'completed', finished_at = {{clock}}, exit_code = {exit_code}
WHERE id = {id} AND status || '' = 'RUNNING' AND boot_id = %(boot)s
  AND (SELECT 1 FROM triggers_link WHERE after_id = orchestration_execution.job_id LIMIT 1) IS NULL
RETURNING pid
"""
SUCCEED = _SUCCEED.format(id="%(id)s", exit_code="%(exit_code)s")

# The job's other live rows that bear on its overlap gate: those that run, the oldest and the newest waiting.
_WAITING_SIBLING = """
SELECT * FROM (
  SELECT id, started_at, due_at, cause FROM orchestration_execution
  WHERE job_id = %(job)s AND finished_at IS NULL AND started_at IS NULL AND executor_id IS NOT NULL
    AND id <> %(id)s AND due_at <= {{now}}
  ORDER BY due_at {order}, id {order} LIMIT 1) waiting
"""
SIBLINGS = f"""
SELECT id, started_at, due_at, cause FROM orchestration_execution
WHERE job_id = %(job)s AND status = 'RUNNING'
UNION ALL {_WAITING_SIBLING.format(order="ASC")} UNION ALL {_WAITING_SIBLING.format(order="DESC")}
"""

LOCK_SEMAPHORES = """
SELECT id, name, capacity FROM triggers_semaphore WHERE id {among}(semaphores) ORDER BY id {for no key update}
"""

# Row `w` would take the semaphore now if it were free. Scalar subqueries, since a join planned on the
# statistics of a quiet hour may be quadratic. `+ 0` keeps the lookup on the job's few semaphores, and off
# the semaphore's many jobs.
_WANTS_THE_SEMAPHORE = """
w.status = 'PREPARING' AND w.due_at <= {now} AND w.gate NOT LIKE 'job:%%'
AND (w.gate <> '' OR (SELECT when_full FROM triggers_job WHERE id = w.job_id) = 'wait')
AND (SELECT 1 FROM triggers_job_semaphores WHERE job_id = w.job_id AND semaphore_id + 0 = %(semaphore)s) = 1
AND (SELECT 1 FROM orchestration_execution r
     WHERE r.job_id = w.job_id AND r.status = 'RUNNING' AND r."exclusive") IS NULL
"""
_HOLDS_THE_SEMAPHORE = "status = 'RUNNING' AND {held includes the semaphore}"

_WAITERS = f"""
SELECT w.id, w.job_id, w.job_name, w.executor_id, w.due_at FROM orchestration_execution w
WHERE w.company_id = %(company)s AND (w.due_at, w.id) < (%(due_at)s, %(id)s) AND {_WANTS_THE_SEMAPHORE}
"""
_EACH_EXECUTORS_WAITERS = f"""
SELECT w.* FROM executors_executor x,
LATERAL ({_WAITERS} AND w.executor_id = x.id ORDER BY w.due_at, w.id LIMIT %(limit)s) w
"""
# The holders (with no executor), and then the oldest waiters. One statement, so that a row which starts
# meanwhile is seen as exactly one of the two.
SEMAPHORE_QUEUE = f"""
SELECT id, job_id, job_name, NULL AS executor_id, due_at FROM orchestration_execution
WHERE {_HOLDS_THE_SEMAPHORE}
UNION ALL
SELECT * FROM (SELECT * FROM ({{routed waiters}}) w ORDER BY due_at, id LIMIT %(limit)s) oldest
"""

# The rows behind one that was told to wait for the semaphore, and that would be told the same.
LOCK_LINE = f"""
SELECT w.id FROM orchestration_execution w
WHERE w.executor_id = %(executor)s AND w.company_id = %(company)s AND w.due_at >= %(due_at)s AND w.gate = ''
  AND {_WANTS_THE_SEMAPHORE}
ORDER BY w.due_at, w.id LIMIT %(limit)s {{for update skip locked}}
"""

# The short way, on PostgreSQL only


def _succeed_and_start(*, candidates: str, held: str, or_semaphores_allow: str) -> str:
    """One round trip and one commit for any number of processes. Each stores its success, and is paired
    with a candidate, which starts if no gate has anything to decide. A process whose success takes more
    gets no row. The others get their pid, their candidate's company, and the run.
    """
    exit_code = "(%(exit_codes)s::int[])[array_position(%(succeeded)s::bigint[], id)]"
    return f"""
    WITH succeeded AS ({_SUCCEED.format(id="ANY(%(succeeded)s::bigint[])", exit_code=exit_code)}),
    boot AS MATERIALIZED (SELECT x.handlers {_CLAIMING_BOOT}),
    turn AS MATERIALIZED (
      SELECT pids, ids[:cardinality(pids)], companies[:cardinality(pids)]
      FROM (SELECT %(idle)s::int[] || ARRAY(SELECT pid FROM succeeded) AS pids OFFSET 0) free,
           (SELECT array_agg(id) AS ids, array_agg(company_id) AS companies
            FROM {candidates} WHERE EXISTS (SELECT FROM boot)) chosen),
    started AS (
      UPDATE orchestration_execution e SET {_STARTING}, "exclusive" = j.overlap <> 'allow', held = {held},
        pid = (SELECT pids[array_position(ids, e.id)] FROM turn)
      FROM triggers_job j
      WHERE e.id = ANY((SELECT ids FROM turn)::bigint[]) AND j.id = e.job_id + 0
        AND e.status || '' = 'PREPARING' AND {_OVERDUE} = ''
        AND (j.kind IN ('command', 'http') OR (SELECT handlers FROM boot) -> j.kind ? j.target)
        AND (SELECT MAX(succeeded_execution_id) FROM triggers_link WHERE job_id = e.job_id) IS NULL
        AND (j.overlap = 'allow' OR {_LIVE_SIBLING} IS NULL)
        AND ({_NEEDS} = '{{}}' {or_semaphores_allow})
      RETURNING e.pid, e.held IS NOT NULL, {_RUN})
    SELECT * FROM (SELECT unnest(pids) AS pid, unnest(companies) AS company FROM turn) paired
    LEFT JOIN started USING (pid)
    """


_NEEDS = "ARRAY(SELECT semaphore_id FROM triggers_job_semaphores WHERE job_id = e.job_id)"

SUCCEED_AND_START = _succeed_and_start(
    candidates=_candidates("%(limit)s"), held="NULL", or_semaphores_allow=""
)

# For runs that each held just this semaphore. A place goes straight to the oldest waiter, so the count of
# holders never rises, and the semaphore needs no lock.
SUCCEED_AND_HAND_OVER = _succeed_and_start(
    # A process that is only finding the semaphore full must not make the oldest waiter miss its turn.
    candidates=_candidates("%(limit)s", lock="for update"),
    held=f"NULLIF(to_jsonb({_NEEDS}), '[]')",
    or_semaphores_allow=f"""
    OR {_NEEDS} = ARRAY[%(semaphore)s::bigint]
    AND (SELECT count(*) FROM orchestration_execution WHERE {_HOLDS_THE_SEMAPHORE})
        <= (SELECT capacity FROM triggers_semaphore WHERE id = %(semaphore)s)
    AND (SELECT 1 FROM executors_executor x, LATERAL (
           SELECT FROM orchestration_execution w
           WHERE w.executor_id = x.id AND w.company_id = e.company_id AND (w.due_at, w.id) < (e.due_at, e.id)
             AND w.id <> ALL((SELECT ids FROM turn)::bigint[]) AND {_WANTS_THE_SEMAPHORE}
           ORDER BY w.due_at, w.id LIMIT 1) older
         LIMIT 1) IS NULL
    """,
)

# Planning a claim costs more than running it, and left to itself PostgreSQL may do so each time. A plan that
# is kept must go by index, even if it was made while the tables were small. Stale statistics can also
# inflate its cost until PostgreSQL compiles it, which takes seconds.
KEPT_PLANS = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
}
# The whole pool waits for the short way, so that must not wait long for one row.
SHORT_WAY_SETTINGS = {**KEPT_PLANS, "lock_timeout": "200"}

_DIALECTS = {
    "postgresql": {
        "routed waiters": _EACH_EXECUTORS_WAITERS,
        "now": "statement_timestamp()",
        "clock": NOW["postgresql"],
        "json list": "jsonb_agg",
        "held includes the semaphore": "held @> to_jsonb(%(semaphore)s::bigint)",
    },
    "sqlite": {
        "routed waiters": f"{_WAITERS} AND w.executor_id IS NOT NULL",
        "now": NOW["sqlite"],
        "clock": NOW["sqlite"],
        "json list": "json_group_array",
        "held includes the semaphore": "%(semaphore)s IN (SELECT value FROM json_each(held))",
    },
}


def run(statement: str, *, prepare: bool = True, **parameters: Any) -> list[Row]:
    """Rows as tuples, with aware datetimes and with JSON as text."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute(_in_dialect(statement, "sqlite"), _for_sqlite(parameters))
            return [tuple(map(_aware, row)) for row in cursor.fetchall()]
    return _on_postgres(_in_dialect(statement, "postgresql"), parameters, prepare)


def instant(value: datetime | str) -> datetime:
    """SQLite gives a computed time as text, with no offset."""
    if isinstance(value, datetime):
        return value
    moment = datetime.fromisoformat(value)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def array(values: Iterable[int | str | None]) -> str:
    """Of values that need no quotes. psycopg takes longer over a list than the database does."""
    return "{" + ",".join(["NULL" if value is None else str(value) for value in values]) + "}"


def insert_executions(rows: Sequence[Mapping[str, Any]]) -> None:
    """Rows with the same keys, which are column names. A slot that already has its row is left alone."""
    if not rows:
        return
    columns = ", ".join(rows[0])
    insert = f"INSERT INTO orchestration_execution ({columns})"
    if connection.vendor == "postgresql":
        select = f"SELECT {columns} FROM json_populate_recordset(NULL::orchestration_execution, %(rows)s)"
        encoded = json.dumps(rows, default=cache(datetime.isoformat), check_circular=False)
        _on_postgres(f"{insert} {select} ON CONFLICT DO NOTHING", {"rows": encoded}, prepare=True)
        return
    with connection.cursor() as cursor:
        values = ", ".join(f"%({name})s" for name in rows[0])
        cursor.executemany(f"{insert} VALUES ({values}) ON CONFLICT DO NOTHING", list(map(_for_sqlite, rows)))


def advance_triggers(next_fires: Mapping[int, datetime | None]) -> None:
    if not next_fires:
        return
    if connection.vendor == "postgresql":
        rest = "FROM unnest(%(ids)s::bigint[], %(nexts)s::timestamptz[]) v(key, next) WHERE id = v.key"
        written = cache(datetime.isoformat)
        nexts = array(written(moment) if moment else None for moment in next_fires.values())
        parameters = {"ids": array(next_fires), "nexts": nexts}
        _on_postgres(_ADVANCE.format(next="v.next", rest=rest), parameters, prepare=False)
        return
    with connection.cursor() as cursor:
        rows = [_for_sqlite({"id": key, "next": moment}) for key, moment in next_fires.items()]
        cursor.executemany(_ADVANCE.format(next="%(next)s", rest="WHERE id = %(id)s"), rows)


def planned(options: Mapping[str, str] = KEPT_PLANS) -> AbstractContextManager[None]:
    """Sets them for one transaction, in a session that is not ours alone. Inside another it does nothing."""
    needless = connection.in_atomic_block or connection.vendor != "postgresql"
    return nullcontext() if needless else locking(settings=options)


def keep_plans() -> None:
    """For a connection that only claims. Behind PgBouncer there is no session to keep them in."""
    database = connections[DEFAULT_DB_ALIAS]
    database.ensure_connection()
    if getattr(_session, "keeping_plans", None) is not database.connection:
        if settings.AGENDA.prepared_statements:
            for name, value in SHORT_WAY_SETTINGS.items():
                _on_postgres(f"SET {name} = {value}", {}, prepare=False)
        _session.keeping_plans = database.connection


def _on_postgres(statement: str, parameters: Mapping[str, Any], prepare: bool) -> list[Row]:
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection is None:
        database.ensure_connection()
    # Django's own cursor binds on the client, and so could never use a prepared statement. One that runs
    # the same statement again keeps its converters too.
    cursor = vars(_cursors).get(statement)
    with database.wrap_database_errors:
        if cursor is None or cursor.connection is not database.connection:
            cursor = vars(_cursors)[statement] = psycopg.Cursor(database.connection)
            cursor.adapters.register_loader("timestamptz", _TIMES)
        cursor.execute(statement, parameters, prepare=prepare)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


@cache
def _in_dialect(statement: str, vendor: str) -> str:
    for name, text in _DIALECTS[vendor].items():
        statement = statement.replace(f"{{{name}}}", text)
    statement = " ".join(statement.split())  # psycopg caches its reading of a short one only.
    if vendor == "sqlite":  # Its transactions lock the whole database.
        statement = re.sub(r"\{for [^}]*\}", "", statement)
        return re.sub(r"\{among\}\((\w+)\)", r"IN (SELECT value FROM json_each(%(\1)s))", statement)
    statement = re.sub(r"\{(for [^}]*)\}", r"\1", statement)
    return re.sub(r"\{among\}\((\w+)\)", r"= ANY(%(\1)s)", statement)


def _for_sqlite(parameters: Mapping[str, Any]) -> dict[str, Any]:
    def adapted(value: Any) -> Any:
        if isinstance(value, datetime):
            return connection.ops.adapt_datetimefield_value(value)
        if isinstance(value, list | tuple | dict):
            return json.dumps(value)
        return value.hex if isinstance(value, UUID) else value

    return {name: adapted(value) for name, value in parameters.items()}


def _aware(value: Any) -> Any:
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value

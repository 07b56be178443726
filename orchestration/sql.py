"""The SQL of the firing and claiming path, where the ORM would cost more than the database does.

A statement runs on both databases unless it says otherwise. `{now}` is the database's clock, and
`{among}(name)` tests for membership of the list parameter `name`. Those that write an execution's status
are run by `transitions` alone.
"""

import json
import re
import threading
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any
from uuid import UUID

import psycopg
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections

from executors.clock import NOW

Row = tuple[Any, ...]

_cursors = threading.local()
_session = threading.local()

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
SELECT id FROM orchestration_execution
WHERE status = 'PREPARING' AND executor_id = %(executor)s AND company_id {side} %(company)s
  AND due_at <= {{now}} AND NOT gate {{among}}(shut)
ORDER BY company_id, due_at, id LIMIT 1 {{for update skip locked}}
"""

# The next company's oldest row, so that companies take turns; none for a boot that may not claim.
_CANDIDATE = f"""
SELECT COALESCE(({_OLDEST_WAITING.format(side=">")}), ({_OLDEST_WAITING.format(side="<=")})) AS id, x.handlers
FROM executors_executor x
WHERE x.id = %(executor)s AND x.boot_id = %(boot)s AND x.responsive_until > {{now}}
  AND NOT x.draining AND NOT x.maintenance
"""

# The fields of `Run`, in its order.
_RUN = """
e.id, e.company_id, (SELECT slug FROM executors_company WHERE id = e.company_id), e.job_id, e.job_name,
e.scheduled_at, e.due_at, e.started_at, e.attempt, e.params, e.traceparent,
j.kind, j.target, j.options, j.params, j.timeout, j.overlap <> 'allow'
"""

# The run, and then the fields of `Candidate`.
LOCK_CANDIDATE = f"""
SELECT {_RUN}, e.cause, e.gate, j.overlap, j.when_full, {_OVERDUE},
       (SELECT {{json list}}(semaphore_id) FROM triggers_job_semaphores WHERE job_id = e.job_id),
       EXISTS (SELECT 1 FROM orchestration_execution o
               WHERE o.job_id = e.job_id AND o.finished_at IS NULL AND o.id <> e.id),
       EXISTS (SELECT 1 FROM triggers_link WHERE job_id = e.job_id AND succeeded_execution_id IS NOT NULL)
FROM orchestration_execution e LEFT JOIN triggers_job j ON j.id = e.job_id
WHERE e.id = (SELECT id FROM ({_CANDIDATE}) candidate) {{for update of e}}
"""

# The guards below say `status || ''` so that they match no partial index. Statistics taken between bursts
# show those as empty, and the planner would walk a whole one instead of going by the primary key.
_STARTING = """
status = 'RUNNING', reason = '', reason_values = NULL, gate = '', started_at = {clock},
boot_id = %(boot)s, pid = %(pid)s
"""

START = f"""
UPDATE orchestration_execution SET {_STARTING}, "exclusive" = %(exclusive)s, held = %(held)s
WHERE id = %(id)s AND status || '' = 'PREPARING' AND executor_id = %(executor)s RETURNING started_at
"""

# Finds nothing for a job that others follow: its success must be counted in the same transaction.
SUCCEED = """
UPDATE orchestration_execution
SET status = 'SUCCESS', reason = 'completed', finished_at = {clock}, exit_code = %(exit_code)s
WHERE id = %(succeeded)s AND status || '' = 'RUNNING' AND boot_id = %(boot)s
  AND NOT EXISTS (SELECT 1 FROM triggers_link WHERE after_id = orchestration_execution.job_id)
RETURNING id
"""

# PostgreSQL only: one round trip and one commit for a job. It starts the candidate only if no gate has
# anything to decide. Gives whether the success was stored, whether there is a candidate, and the run.
SUCCEED_AND_START = f"""
WITH succeeded AS ({SUCCEED}),
candidate AS MATERIALIZED ({_CANDIDATE} AND (%(succeeded)s = 0 OR EXISTS (SELECT FROM succeeded))),
started AS (
  UPDATE orchestration_execution e SET {_STARTING}, "exclusive" = j.overlap <> 'allow'
  FROM triggers_job j
  WHERE e.id = (SELECT id FROM candidate) AND j.id = e.job_id AND e.status || '' = 'PREPARING'
    AND (j.kind IN ('command', 'http') OR (SELECT handlers FROM candidate) -> j.kind ? j.target)
    AND {_OVERDUE} = ''
    AND (SELECT 1 FROM triggers_job_semaphores WHERE job_id = e.job_id LIMIT 1) IS NULL
    AND (SELECT MAX(succeeded_execution_id) FROM triggers_link WHERE job_id = e.job_id) IS NULL
    AND (j.overlap = 'allow' OR (SELECT 1 FROM orchestration_execution o
         WHERE o.job_id = e.job_id AND o.finished_at IS NULL AND o.id <> e.id LIMIT 1) IS NULL)
  RETURNING {_RUN}
)
SELECT EXISTS (SELECT FROM succeeded), (SELECT id FROM candidate) IS NOT NULL, started.*
FROM (SELECT) one LEFT JOIN started ON true
"""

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

# Rows that would take the semaphore now if it were free, in the order in which they are owed it.
# `+ 0` keeps the lookup on the job's few semaphores, and off the semaphore's many jobs.
_WAITERS = """
SELECT e.id, e.job_id, e.job_name, e.executor_id, e.due_at
FROM orchestration_execution e
WHERE e.status = 'PREPARING' AND e.executor_id = {executor} AND e.company_id = %(company)s
  AND e.due_at <= {{now}} AND e.due_at <= %(due_at)s AND (e.due_at < %(due_at)s OR e.id < %(id)s)
  AND e.gate NOT LIKE 'job:%%'
  AND (e.gate <> '' OR (SELECT when_full FROM triggers_job WHERE id = e.job_id) = 'wait')
  AND (SELECT 1 FROM triggers_job_semaphores WHERE job_id = e.job_id AND semaphore_id + 0 = %(semaphore)s) = 1
  AND (SELECT 1 FROM orchestration_execution r
       WHERE r.job_id = e.job_id AND r.status = 'RUNNING' AND r."exclusive") IS NULL
"""
_EACH_EXECUTORS_WAITERS = {
    "postgresql": f"""
        SELECT w.* FROM executors_executor x,
        LATERAL ({_WAITERS.format(executor="x.id")} ORDER BY e.due_at, e.id LIMIT %(limit)s) w""",
    "sqlite": _WAITERS.format(executor="e.executor_id"),
}
# The holders (with no executor), and then the oldest waiters. One statement, so that a row which starts
# meanwhile is seen as exactly one of the two.
SEMAPHORE_QUEUE = """
SELECT id, job_id, job_name, NULL AS executor_id, due_at FROM orchestration_execution
WHERE status = 'RUNNING' AND {held includes the semaphore}
UNION ALL
SELECT * FROM (SELECT * FROM ({each executor's waiters}) w ORDER BY due_at, id LIMIT %(limit)s) oldest
"""

# The rows behind one that was told to wait for the semaphore, and that would be told the same. Scalar
# subqueries, since a join planned on the statistics of a quiet hour may be quadratic.
LOCK_LINE = """
SELECT e.id FROM orchestration_execution e
WHERE e.status = 'PREPARING' AND e.executor_id = %(executor)s AND e.company_id = %(company)s
  AND e.due_at BETWEEN %(due_at)s AND {now} AND e.gate = ''
  AND (SELECT when_full FROM triggers_job WHERE id = e.job_id) = 'wait'
  AND (SELECT 1 FROM triggers_job_semaphores WHERE job_id = e.job_id AND semaphore_id + 0 = %(semaphore)s) = 1
  AND (SELECT 1 FROM orchestration_execution r
       WHERE r.job_id = e.job_id AND r.status = 'RUNNING' AND r."exclusive") IS NULL
ORDER BY e.due_at, e.id LIMIT %(limit)s {for update skip locked}
"""

_DIALECTS = {
    "postgresql": {
        "each executor's waiters": _EACH_EXECUTORS_WAITERS["postgresql"],
        "now": "statement_timestamp()",
        "clock": NOW["postgresql"],
        "json list": "jsonb_agg",
        "held includes the semaphore": "held @> to_jsonb(%(semaphore)s::bigint)",
    },
    "sqlite": {
        "each executor's waiters": _EACH_EXECUTORS_WAITERS["sqlite"],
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
    """SQLite gives a computed time as text."""
    return datetime.fromisoformat(value).replace(tzinfo=UTC) if isinstance(value, str) else value


def insert_executions(rows: Sequence[Mapping[str, Any]]) -> None:
    """Rows with the same keys, which are column names. A slot that already has its row is left alone."""
    if not rows:
        return
    columns = ", ".join(rows[0])
    insert = f"INSERT INTO orchestration_execution ({columns})"
    if connection.vendor == "postgresql":
        select = f"SELECT {columns} FROM json_populate_recordset(NULL::orchestration_execution, %(rows)s)"
        encoded = json.dumps(rows, default=datetime.isoformat)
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
        parameters = {"ids": list(next_fires), "nexts": list(next_fires.values())}
        _on_postgres(_ADVANCE.format(next="v.next", rest=rest), parameters, prepare=False)
        return
    with connection.cursor() as cursor:
        rows = [_for_sqlite({"id": key, "next": moment}) for key, moment in next_fires.items()]
        cursor.executemany(_ADVANCE.format(next="%(next)s", rest="WHERE id = %(id)s"), rows)


def keep_plans() -> None:
    """Planning a claim costs more than running it, and left to itself PostgreSQL may do so each time."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor == "postgresql" and settings.AGENDA.prepared_statements:
        database.ensure_connection()
        if getattr(_session, "keeping_plans", None) is not database.connection:
            _on_postgres("SET plan_cache_mode = force_generic_plan", {}, prepare=False)
            _session.keeping_plans = database.connection


def forget_plans() -> None:
    """A plan made for a table of ten rows would scan it still, now that it may have ten thousand."""
    if connection.vendor == "postgresql":
        _on_postgres("DISCARD PLANS", {}, prepare=False)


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

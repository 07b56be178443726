"""Runs the SQL of the firing and claiming path, where the ORM would cost more than the database does.

The statements stand beside the code that uses them. They are written for both databases, with the few
expressions below where the two differ.
"""

import json
import re
import threading
from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any
from uuid import UUID

import psycopg
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from psycopg.rows import namedtuple_row

from executors import clock, encoding
from executors.locking import engine_settings, locking

POSTGRES = connection.vendor == "postgresql"

# Planning a claim costs more than running it, and left to itself PostgreSQL may do so each time. A plan that
# is kept must go by index, even if it was made while the tables were small.
KEPT_PLANS = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
}
# A whole executor waits for its dispatcher, so that must not wait long for one row.
BRIEF_LOCK_WAITS = {"lock_timeout": "200"}

_cursors = threading.local()
_session = threading.local()
# psycopg's own loader, which is compiled. Django puts one in its place that is not.
_TIMES: Any = psycopg.adapters.get_loader(psycopg.adapters.types["timestamptz"].oid, psycopg.pq.Format.TEXT)


def either(postgres: str, sqlite: str = "") -> str:
    """SQLite needs no locking clause, since its transactions lock the whole database."""
    return postgres if POSTGRES else sqlite


# The database's clock. NOW stands still during a statement, so an index can be searched by it.
CLOCK = clock.NOW[connection.vendor]
NOW = either("statement_timestamp()", CLOCK)
LEAST, GREATEST = either("LEAST", "MIN"), either("GREATEST", "MAX")


def seconds_between(earlier: str, later: str) -> str:
    return either(
        f"date_part('epoch', {later} - {earlier})", f"(julianday({later}) - julianday({earlier})) * 86400"
    )


def seconds_after(moment: str, seconds: str) -> str:
    return either(
        f"({moment} + make_interval(secs => {seconds}))",
        clock.sqlite_time(f"{moment}, printf('%%f seconds', {seconds})"),
    )


def one_of(parameter: str, element: str = "bigint") -> str:
    """As in `id {one_of("ids")}`. Pass a list as that parameter, or for numbers the quicker `numbers`."""
    return either(
        f"= ANY(%({parameter})s::{element}[])", f"IN (SELECT value FROM json_each(%({parameter})s))"
    )


def numbers(values: Iterable[int]) -> str:
    """psycopg takes longer over a list than the database does."""
    listed = ",".join(map(str, values))
    return f"{{{listed}}}" if POSTGRES else f"[{listed}]"


def table_from(parameter: str, **columns: str) -> str:
    """A table named as the parameter, with columns of these PostgreSQL types. Pass `records` as its value."""
    typed = ", ".join(f"{name} {kind}" for name, kind in columns.items())
    extracted = ", ".join(f"json_extract(value, '$.{name}') AS {name}" for name in columns)
    return either(
        f"json_to_recordset(%({parameter})s) AS {parameter}({typed})",
        f"(SELECT {extracted} FROM json_each(%({parameter})s)) AS {parameter}",
    )


def field_from(parameter: str, key: str, name: str, kind: str) -> str:
    """A field of the entry that a JSON object has under the SQL expression `key`, or NULL.

    A join with `table_from` may compare each row with each record. This finds the entry at once.
    """
    return either(
        f"CAST(%({parameter})s::jsonb -> ({key}) ->> '{name}' AS {kind})",
        f"""json_extract(%({parameter})s, '$."' || {key} || '".{name}')""",
    )


def records(rows: Sequence[Mapping[str, Any]] | Mapping[str, Any]) -> str:
    as_text = datetime.isoformat if POSTGRES else connection.ops.adapt_datetimefield_value
    return json.dumps(rows, default=cache(as_text), check_circular=False)


def run(statement: str, *, prepare: bool = True, **parameters: Any) -> list[Any]:
    """Rows as named tuples, with aware datetimes and with JSON as text."""
    if POSTGRES:
        return _on_postgres(statement, parameters, prepare)
    with connection.cursor() as cursor:
        cursor.execute(statement, _as_plain_values(parameters))
        row_type = _row_type(tuple(column[0] for column in cursor.description or ()))
        return [row_type._make(map(_aware, row)) for row in cursor.fetchall()]


def insert(table: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Rows with the same keys, which are column names. One that is there already is left alone."""
    if not rows:
        return
    columns = ", ".join(rows[0])
    if encoding.takes_rows_as_json():
        # The rows of a burst differ in few columns. The others are sent and parsed once, with the first row.
        varying = [name for name, value in rows[0].items() if any(row[name] is not value for row in rows)]
        first = f"json_populate_record(NULL::{table}, %(first)s)"
        source = f"SELECT {columns} FROM json_populate_recordset({first}, %(rows)s)"
        run(
            f"INSERT INTO {table} ({columns}) {source} ON CONFLICT DO NOTHING",
            first=records(rows[0]),
            rows=records([{name: row[name] for name in varying} for row in rows]),
        )
        return
    with connection.cursor() as cursor:
        values = ", ".join(f"%({name})s" for name in rows[0])
        statement = f"INSERT INTO {table} ({columns}) VALUES ({values}) ON CONFLICT DO NOTHING"
        cursor.executemany(statement, list(map(_as_plain_values, rows)))


def planned(*, one_statement: bool = False) -> AbstractContextManager[object]:
    """A transaction with both sets of settings above. Inside another one it does nothing."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.in_atomic_block:
        return nullcontext()
    if database.connection is not None and getattr(_session, "planned", None) is database.connection:
        return nullcontext() if one_statement else transaction.atomic()
    return locking(settings=KEPT_PLANS | BRIEF_LOCK_WAITS)


def plan_this_session() -> None:
    """Saves `planned` its round trips on this thread's connection. Behind PgBouncer there is no session."""
    database = connections[DEFAULT_DB_ALIAS]
    if POSTGRES and settings.AGENDA.prepared_statements:
        database.ensure_connection()
        if getattr(_session, "planned", None) is not database.connection:
            with database.cursor() as cursor:
                kept = engine_settings() | KEPT_PLANS | BRIEF_LOCK_WAITS
                cursor.execute("; ".join(f"SET {name} = {value}" for name, value in kept.items()))
            _session.planned = database.connection


def _on_postgres(statement: str, parameters: Mapping[str, Any], prepare: bool) -> list[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection is None:
        database.ensure_connection()
    # Django's own cursor binds on the client, and so could never use a prepared statement. One that runs
    # the same statement again keeps its converters too.
    cursor = vars(_cursors).get(statement)
    with database.wrap_database_errors:
        if cursor is None or cursor.connection is not database.connection:
            cursor = psycopg.RawCursor(database.connection, row_factory=namedtuple_row)
            cursor.adapters.register_loader("timestamptz", _TIMES)
            vars(_cursors)[statement] = cursor
        text, names = _numbered(compact(statement))
        cursor.execute(text, [parameters[name] for name in names], prepare=prepare)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


@cache
def compact(statement: str) -> str:
    """The test kit's clock wraps this."""
    return " ".join(statement.split())


@lru_cache(maxsize=1024)
def _numbered(statement: str) -> tuple[str, tuple[str, ...]]:
    """With `$1` for `%(name)s`, and the names in order. psycopg would read a long one anew at each call."""
    names = tuple(dict.fromkeys(re.findall(r"%\((\w+)\)s", statement)))
    return (statement % {name: f"${number}" for number, name in enumerate(names, 1)}), names


@cache
def _row_type(columns: tuple[str, ...]) -> Any:
    return namedtuple("Row", columns, rename=True)


def _as_plain_values(parameters: Mapping[str, Any]) -> dict[str, Any]:
    def adapted(value: Any) -> Any:
        if isinstance(value, datetime):
            return connection.ops.adapt_datetimefield_value(value)
        if isinstance(value, list | tuple | dict):
            return json.dumps(value)
        return value.hex if isinstance(value, UUID) else value

    return {name: adapted(value) for name, value in parameters.items()}


def _aware(value: Any) -> Any:
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value

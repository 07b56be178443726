"""Sets up each new connection to PostgreSQL, so that Agenda does not depend on the server's defaults.

A project that has adopted Agenda shares its connections' settings with it. So the isolation level is pinned
only for Agenda's own threads, here, and for Agenda's own transactions, in `locking`.
"""

import threading
from typing import Any
from weakref import WeakSet

import psycopg
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from health.drivers.postgres import with_its_host_first

_this_thread = threading.local()
# A pool lends the same connection many times, and Django announces each loan as a new one.
_pinned: WeakSet[psycopg.Connection[Any]] = WeakSet()


def pin_this_thread() -> None:
    """From now on this thread works at READ COMMITTED, and refuses a server that is read-only."""
    if not getattr(_this_thread, "is_pinned", False):
        _this_thread.is_pinned = True
        database = connections[DEFAULT_DB_ALIAS]
        if database.connection is not None and not database.in_atomic_block:
            set_up(database)


def set_up(connection: BaseDatabaseWrapper, **_: object) -> None:
    """Receives Django's `connection_created`."""
    if connection.vendor != "postgresql" or connection.alias != DEFAULT_DB_ALIAS:
        return
    session = connection.connection
    if not isinstance(session, psycopg.Connection) or session in _pinned:
        return
    try:
        with connection.wrap_database_errors:
            _pin_formats(session)
            if getattr(_this_thread, "is_pinned", False):
                _refuse_if_read_only(session)
                _pin_isolation(session)
                _pinned.add(session)
    except Exception:
        connection.close()
        raise
    _try_this_host_first(connection.settings_dict, session)


def is_outage(error: Exception) -> bool:
    """Whether the database is away, or is read-only as a standby is. Either may pass by itself."""
    return isinstance(error, OperationalError | InterfaceError) or isinstance(
        error.__cause__, psycopg.errors.ReadOnlySqlTransaction
    )


def _pin_formats(session: psycopg.Connection[Any]) -> None:
    """psycopg reads times in no other style. The order of day and month in input stays as it was."""
    for name, style in (("DateStyle", "ISO"), ("IntervalStyle", "postgres")):
        if (session.info.parameter_status(name) or style).partition(",")[0] != style:
            session.execute(f"SET {name} = {style}")


def _refuse_if_read_only(session: psycopg.Connection[Any]) -> None:
    """Not by libpq's `target_session_attrs`, which trusts what a pooler remembers of an earlier server."""
    if session.execute("SHOW transaction_read_only").fetchone() == ("on",):
        raise psycopg.OperationalError("the database is read-only, as a standby is")


def _pin_isolation(session: psycopg.Connection[Any]) -> None:
    """At a stricter level, a count that follows a row lock misses what the lock's last holder did."""
    session.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    if settings.AGENDA.prepared_statements:  # Behind PgBouncer there is no session.
        session.execute("SET default_transaction_isolation = 'read committed'")


def _try_this_host_first(database: dict[str, Any], session: psycopg.Connection[Any]) -> None:
    """Of several hosts, one that has vanished would cost each new connection a whole `connect_timeout`."""
    hosts, ports = str(database["HOST"]), str(database["PORT"])
    if "," in hosts and not database["OPTIONS"].keys() & {"hostaddr", "load_balance_hosts"}:
        hosts, ports = with_its_host_first(session, hosts, ports)
        database.update(HOST=hosts, PORT=ports)

"""Words the failures that are not bugs, so that a command ends with one message and no traceback."""

import sqlite3

import click
import django.db
import kombu.exceptions
import psycopg

from executors import encoding
from executors.errors import Refused
from health.breaker import CircuitOpen
from health.redaction import redact
from scheduler_project.config import ConfigError
from scheduler_project.config.errors import NoDatabase
from scheduler_project.processes.refusal import CannotStart

_POSTGRES_MISSING = (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn)
_SQLITE_MISSING = ("no such table", "no such column", "has no column named")


def failure_for(error: Exception) -> click.ClickException | None:
    """What to tell the user, or None for an error that deserves its traceback."""
    if isinstance(error, ConfigError):
        return CannotStart(str(error))
    if isinstance(error, django.db.NotSupportedError) and "or later is required" in str(error):
        return CannotStart(str(error))  # Django's own check of the server's version.
    message = _message_for(error)
    return click.ClickException(message) if message else None


def _message_for(error: Exception) -> str | None:
    if isinstance(error, Refused | NoDatabase):
        return str(error)
    if refusal := encoding.refusal_for(error):
        return str(refusal)
    if isinstance(error, CircuitOpen):
        return "Companies cannot be looked up: circuit breaker open. Check the database, and try again."
    # Django wraps the driver's error, but SQL on a bare cursor raises it as it is.
    cause = error.__cause__ if isinstance(error, django.db.Error) and error.__cause__ else error
    detail = redact(str(cause).strip().partition("\n")[0]).rstrip(".")
    if isinstance(cause, _POSTGRES_MISSING) or (
        isinstance(cause, sqlite3.Error) and any(phrase in detail for phrase in _SQLITE_MISSING)
    ):
        return _advice_on_missing_tables()
    if isinstance(cause, psycopg.errors.ReadOnlySqlTransaction):
        return "The database is read-only, as a standby is. Name the primary in database_url (DATABASE_URL)."
    if isinstance(cause, psycopg.Error) and cause.sqlstate is None:
        return f"Cannot reach the database: {detail}. Check that it is up, and database_url (DATABASE_URL)."
    if isinstance(
        cause, psycopg.OperationalError | psycopg.errors.InsufficientPrivilege | sqlite3.OperationalError
    ) or (type(cause) is sqlite3.DatabaseError):
        return f"Cannot use the database: {detail}."
    import redis  # Only here, since it takes a fifth of a second.

    if isinstance(cause, kombu.exceptions.OperationalError | redis.ConnectionError | redis.TimeoutError):
        return f"Cannot reach the broker: {detail}. Check that it is up, and broker_url (BROKER_URL)."
    return None


def _advice_on_missing_tables() -> str:
    database = django.db.connection
    if database.vendor == "sqlite" and not database.introspection.table_names():
        return str(NoDatabase(database.settings_dict["NAME"], "is empty"))
    return "The database is not set up for this version of Agenda. Run `agenda migrate`."

"""Brings the database up to date, one server at a time, and makes the first admin."""

import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import count
from typing import NamedTuple

import psycopg
from django.apps import apps
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection, connections
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from executors import encoding
from scheduler_project.adoption import added_apps
from scheduler_project.config import ConfigError
from scheduler_project.processes.garbage_collection import collect_less_often

log = logging.getLogger(__name__)

ADVISORY_LOCK = int.from_bytes(b"agenda:m")


class Admin(NamedTuple):
    username: str
    password: str


def migrate_database(show_admin: Callable[[Admin], None]) -> int:
    """Returns how many migrations were applied. A new admin is shown as soon as it exists."""
    collect_less_often()
    with _only_one_server():
        _check_encoding()
        executor = MigrationExecutor(connection)
        if (added := added_apps()) is not None:
            return _migrate_our_part(executor, added)
        pending = executor.migration_plan(executor.loader.graph.leaf_nodes())
        if pending:
            log.info("database.migrating", extra={"migrations": len(pending)})
        # Also with none pending: permissions are made after the last one, where a crash may have come.
        call_command("migrate", interactive=False, verbosity=0)
        if not User.objects.exists():
            admin = Admin("admin", secrets.token_hex(12))
            User.objects.create_superuser(admin.username, password=admin.password)
            show_admin(admin)
    return len(pending)


def _check_encoding() -> None:
    if (name := encoding.of_the_database()) == encoding.UTF8:
        return
    if not connection.introspection.table_names():
        raise ConfigError(
            f"The database's encoding is {name}, which cannot store all that jobs may print. It is still "
            "empty, so make it again: CREATE DATABASE ... ENCODING 'UTF8' TEMPLATE template0."
        )
    hint = "What it cannot store becomes ? in output and errors. Dump it, and restore it into a UTF8 one."
    log.warning("database.not_utf8", extra={"encoding": name, "hint": hint})


def _migrate_our_part(executor: MigrationExecutor, added: list[str]) -> int:
    """A project that has adopted Agenda has its own users, and decides when its own migrations run."""
    ours = {app.label for app in apps.get_app_configs() if app.name in added}
    leaves = [leaf for leaf in executor.loader.graph.leaf_nodes() if leaf[0] in ours]
    pending = executor.migration_plan(leaves)
    for label, _ in leaves:
        call_command("migrate", label, interactive=False, verbosity=0)
    return len(pending)


def migrate_when_reachable(show_admin: Callable[[Admin], None]) -> None:
    for attempt in count():
        try:
            migrate_database(show_admin)
            return
        except DatabaseError as error:
            if not _is_outage(error):
                raise
            if attempt % 20 == 0:
                log.warning("database.waiting", extra={"error": str(error).partition("\n")[0]})
        finally:
            connection.close()
        time.sleep(0.5)


def _is_outage(error: DatabaseError) -> bool:
    cause = error.__cause__
    if isinstance(cause, psycopg.errors.ReadOnlySqlTransaction):
        return True  # A standby, which may be about to be promoted.
    # No state: the server did not answer. Class 08: the connection failed. 57P: it is shutting down.
    return isinstance(cause, psycopg.OperationalError) and (cause.sqlstate or "08").startswith(("08", "57P"))


def _only_one_server() -> AbstractContextManager[object]:
    if connection.vendor == "sqlite":
        return FileLock(f"{connection.settings_dict['NAME']}.migrating")
    return _advisory_lock()


@contextmanager
def _advisory_lock() -> Iterator[None]:
    """Held by an open transaction on a second connection: behind PgBouncer, a session's lock would stray."""
    with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as holder:
        holder.set_autocommit(False)
        for attempt in count():
            with holder.cursor() as cursor:
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [ADVISORY_LOCK])
                if cursor.fetchone()[0]:
                    break
            # Waiters that blocked could fill PgBouncer's pool, and leave the holder none to migrate with.
            holder.rollback()
            if attempt == 0:
                log.info("database.another_server_is_migrating")
            time.sleep(0.2)
        yield
        holder.rollback()

"""How a probe or a scrape, each on a thread of its own, uses the database.

On PostgreSQL all processes of a role have one connection at a time for probes, and one for scrapes. These are
apart so that a slow count cannot make a server look unready.
"""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from django.db import connection, transaction

from health.sharing import SharedTurns
from orchestration.runtime.forks import no_fork
from orchestration.runtime.loop import drop_connection

# Below a collector's deadline, so that the database stops working on what nobody waits for.
TIME_LIMIT = 1.5
_SQLITE_STEPS = 50_000

PROBES = SharedTurns()
SCRAPES = SharedTurns()


def turn_among(turns: SharedTurns) -> AbstractContextManager[None]:
    """Waits without a limit. The caller has a deadline, and `health.runner` bounds the threads that wait."""
    return turns.held() if connection.vendor == "postgresql" else nullcontext()


@contextmanager
def brief_connection(turns: SharedTurns = SCRAPES) -> Iterator[None]:
    with turn_among(turns), no_fork():
        try:
            yield
        finally:
            drop_connection()


@contextmanager
def time_limit() -> Iterator[None]:
    """A query that takes too long raises OperationalError. For reading only."""
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL statement_timeout = {round(TIME_LIMIT * 1000)}; SET LOCAL jit = off")
            yield
        return
    # No transaction here: it would take the write lock.
    connection.ensure_connection()
    give_up_at = time.monotonic() + TIME_LIMIT
    connection.connection.set_progress_handler(lambda: time.monotonic() > give_up_at, _SQLITE_STEPS)
    try:
        yield
    finally:
        connection.connection.set_progress_handler(None, 0)

"""Transactions that take row locks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django.db import connection, transaction

from executors.features import FEATURE_LEVEL

ENGINE_IDLE_TIMEOUT = 3
# Without it, the feature floor takes whoever closes a lost run for version 0.1.0.
_FEATURE_LEVEL = {"agenda.feature_level": str(FEATURE_LEVEL)}
# Whatever the server's or a project's default: what is read after a lock must be newer than the lock.
_READ_COMMITTED = {"transaction_isolation": "'read committed'"}


def engine_settings(idle_timeout: int = ENGINE_IDLE_TIMEOUT) -> dict[str, str]:
    """The server ends a holder that goes silent, before those who wait for its rows give up."""
    return _FEATURE_LEVEL | {
        "idle_in_transaction_session_timeout": str(idle_timeout * 1000),
        "lock_timeout": str((idle_timeout + 2) * 1000),
        # With a few thousand rows waiting, PostgreSQL would spend 0.2 s compiling a search that takes 2 ms.
        "jit": "off",
    }


@contextmanager
def locking(
    idle_timeout: int = ENGINE_IDLE_TIMEOUT, settings: Mapping[str, str] | None = None
) -> Iterator[None]:
    """A transaction whose locks a frozen process loses after `idle_timeout` seconds of silence.

    `settings` are PostgreSQL's own, and last as long as the transaction.
    """
    nested = connection.in_atomic_block or not connection.get_autocommit()
    with transaction.atomic():
        if connection.vendor == "postgresql":
            own = _READ_COMMITTED | engine_settings(idle_timeout) | dict(settings or {})
            local = _FEATURE_LEVEL if nested else own
            with connection.cursor() as cursor:
                cursor.execute("; ".join(f"SET LOCAL {name} = {value}" for name, value in local.items()))
        yield

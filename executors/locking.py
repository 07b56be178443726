"""Transactions that take row locks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django.db import connection, transaction

ENGINE_IDLE_TIMEOUT = 3


@contextmanager
def locking(
    idle_timeout: int = ENGINE_IDLE_TIMEOUT, settings: Mapping[str, str] | None = None
) -> Iterator[None]:
    """A transaction whose locks a frozen process loses after `idle_timeout` seconds of silence.

    `settings` are PostgreSQL's own, and last as long as the transaction.
    """
    nested = connection.in_atomic_block
    with transaction.atomic():
        if connection.vendor == "postgresql" and not nested:
            local = {
                # The server ends a holder that goes silent, before those who wait for its rows give up.
                "idle_in_transaction_session_timeout": idle_timeout * 1000,
                "lock_timeout": (idle_timeout + 2) * 1000,
                **(settings or {}),
            }
            with connection.cursor() as cursor:
                cursor.execute("; ".join(f"SET LOCAL {name} = {value}" for name, value in local.items()))
        yield

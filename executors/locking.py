"""Transactions that take row locks."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

# The server ends a holder that goes silent, before those who wait for its rows give up.
_TIMEOUTS = "SET LOCAL idle_in_transaction_session_timeout = {0}000; SET LOCAL lock_timeout = {1}000"
ENGINE_PATIENCE = 3


@contextmanager
def locking(patience: int = ENGINE_PATIENCE) -> Iterator[None]:
    """A transaction whose locks a frozen process loses after `patience` seconds of silence."""
    nested = connection.in_atomic_block
    with transaction.atomic():
        if connection.vendor == "postgresql" and not nested:
            with connection.cursor() as cursor:
                cursor.execute(_TIMEOUTS.format(patience, patience + 2))
        yield

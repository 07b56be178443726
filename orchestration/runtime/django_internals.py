"""What the engine needs of Django's undocumented state of a connection."""

from contextlib import suppress

from django.db import Error as DatabaseError
from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper


def discard(database: BaseDatabaseWrapper) -> None:
    """Close it, whatever state it is in, and forget any open transaction. The next query opens another."""
    database.in_atomic_block, database.needs_rollback = False, False
    database.savepoint_ids, database.atomic_blocks = [], []
    with suppress(DatabaseError):
        database.close()


def unnoticed_savepoint() -> transaction.Atomic:
    """One inside which `atomic(durable=True)` still counts as outermost, as it does in a `TestCase`."""
    block = transaction.atomic()
    block._from_testcase = True  # type: ignore[attr-defined]
    return block

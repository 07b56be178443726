"""A few database connections that many threads share.

A thread that has joined a pool borrows a connection at its first query, and keeps it until `give_back`.
Django's own pool is for PostgreSQL alone, and during an outage it makes every thread wait for its timeout.
"""

import threading
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, OperationalError, connections
from django.db import Error as DatabaseError
from django.db.backends.base.base import BaseDatabaseWrapper

from executors import sessions

# The driver's connection, or None for the right to open one.
Loan = Any


class ConnectionPool:
    """Lends in the order of asking. After `timeout` seconds of waiting, a query raises OperationalError."""

    def __init__(self, size: int, timeout: float) -> None:
        self._size = size
        self._timeout = timeout
        self._lock = threading.Lock()
        self._free: list[Loan] = [None] * size
        self._waiting: deque[Future[Loan]] = deque()

    def join(self) -> None:
        """From now on, this thread's queries use the pool."""
        own = connections[DEFAULT_DB_ALIAS]
        if not isinstance(own, _Borrower):
            own.close()
            borrower = _borrower_class(type(own))(own.settings_dict, own.alias)  # type: ignore[arg-type]
            borrower.lender = self
            connections[DEFAULT_DB_ALIAS] = borrower
            sessions.pin_this_thread()

    def take(self) -> Loan:
        turn: Future[Loan] = Future()
        with self._lock:
            if self._free:
                return self._free.pop()
            self._waiting.append(turn)
        with suppress(TimeoutError):
            return turn.result(self._timeout)
        with self._lock:
            if turn.done():
                return turn.result()
            self._waiting.remove(turn)
        raise OperationalError(f"all {self._size} connections stayed busy for {self._timeout:g} s")

    def put(self, loan: Loan) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set_result(loan)
            else:  # Open connections are lent first, so that a quiet process needs only one.
                self._free.insert(0 if loan is None else len(self._free), loan)

    def fail_waiting(self, error: Exception) -> None:
        """The database cannot be reached. Each thread would otherwise find that out in turn, slowly."""
        with self._lock:
            while self._waiting:
                self._waiting.popleft().set_exception(OperationalError(str(error)))


def give_back() -> None:
    """Call it before waiting for anything but the database. The next query borrows again.

    It does nothing inside a transaction, or on a thread that has joined no pool.
    """
    own = connections[DEFAULT_DB_ALIAS]
    if isinstance(own, _Borrower) and own.has_loan and not own.in_atomic_block:
        if own.errors_occurred or not own.autocommit:
            with suppress(DatabaseError):
                own.close()
        loan, own.connection, own.has_loan = own.connection, None, False
        own.lender.put(loan)


class _Borrower(BaseDatabaseWrapper):
    """Goes in front of the database backend's own class, whichever a project has chosen."""

    lender: ConnectionPool
    has_loan = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        if not self.has_loan:
            self.connection = self.lender.take()
            self.has_loan = True
        if self.connection is not None:
            if self.is_usable():
                return self.connection
            self.close()
        try:
            return super().get_new_connection(conn_params)
        except Exception as error:
            self.lender.fail_waiting(error)
            raise


@cache
def _borrower_class(backend: type[BaseDatabaseWrapper]) -> type[_Borrower]:
    return type(backend.__name__, (_Borrower, backend), {})

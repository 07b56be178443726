"""What an executor in maintenance has still to finish, in all companies and all of its boots."""

import logging
import time
from collections.abc import Callable

from django.db import InterfaceError, OperationalError, connection

from executors.clock import database_now
from executors.errors import Refused, phrase
from executors.models import Executor
from orchestration.models import Execution
from orchestration.runtime.loop import drop_connection
from orchestration.scheduling import rerouting
from orchestration.states import Status

log = logging.getLogger(__name__)

_POLL_INTERVAL = 0.5

# Told how many runs are left, whenever that changes.
OnWait = Callable[[int], None]


def count(executor: Executor) -> int:
    """Zero is final for as long as the maintenance lasts."""
    its_own = Execution.objects.filter(executor_id=executor.pk)
    waiting = its_own.filter(status=Status.PREPARING)
    if waiting.exists():
        rerouting.reroute(database_now())
    # A row that could not be moved may be held by a claim that began just before the maintenance. It is
    # counted first, so that it is seen as waiting or as running whenever that claim commits.
    left = set(waiting.values_list("id", flat=True))
    left.update(its_own.filter(status=Status.RUNNING).values_list("id", flat=True))
    if Executor.objects.filter(pk=executor.pk, maintenance=False).exists():
        raise Refused(phrase("Somebody has ended the maintenance of {name}.", name=executor.name))
    return len(left)


def wait_for_none(executor: Executor, timeout: float | None, on_wait: OnWait | None = None) -> None:
    """Raises TimeoutError. It may take hours, so it outlasts an outage of the database."""
    deadline = None if timeout is None else time.monotonic() + timeout
    left, is_cut_off = None, False
    while True:
        try:
            before, left, is_cut_off = left, count(executor), False
        except (OperationalError, InterfaceError) as error:
            if connection.in_atomic_block:
                raise
            if not is_cut_off:
                log.warning("database.waiting", extra={"error": str(error).partition("\n")[0]})
            is_cut_off = True
            drop_connection()
        else:
            if left == 0:
                return
            if on_wait and left != before:
                on_wait(left)
        if deadline is not None and time.monotonic() >= deadline:
            raise TimeoutError(f"{executor.name} has not finished its runs yet. It stays in maintenance.")
        time.sleep(_POLL_INTERVAL)

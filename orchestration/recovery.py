"""Closes the runs that nobody will ever report. Their outcome is unknown, and is recorded as that."""

from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from executors.models import Executor
from orchestration import journal, semaphores
from orchestration.finishing import finish
from orchestration.models import Execution
from orchestration.states import Outcome, Reason, Status


def close_lost_runs(now: datetime, *, watched_for: timedelta) -> int:
    """`watched_for` is how long this observer has been in touch with the database without a break.

    Before a whole threshold has passed, the silence may be the database's fault and not the executor's.
    """
    lost = Q(~Exists(Executor.objects.filter(pk=OuterRef("executor_id"))))
    for executor in Executor.objects.filter(pk__in=_running().values("executor_id")):
        watched = watched_for >= executor.alive_until - executor.pinged_at
        if watched and executor.alive_until <= now:
            lost |= Q(executor_id=executor.pk, boot_id=executor.boot_id)
        if executor.earlier_boots_alive_until <= now:
            lost |= Q(executor_id=executor.pk, started_at__lt=executor.booted_at) & ~Q(
                boot_id=executor.boot_id
            )
    return _close(lost)


def close_runs_of(dead_boot: UUID) -> int:
    return _close(Q(boot_id=dead_boot), Reason.EXECUTOR_RESTARTED)


def close(execution: Execution, outcome: Outcome) -> bool:
    closed = finish(execution.pk, execution.boot_id, outcome)
    if closed:
        journal.closed([execution.pk], outcome)
        semaphores.wake_waiters(execution.held or ())
    return closed


def _close(lost: Q, reason: Reason | None = None) -> int:
    same_boot = Exists(Executor.objects.filter(pk=OuterRef("executor_id"), boot_id=OuterRef("boot_id")))
    count = 0
    for execution in _running().filter(lost).annotate(same_boot=same_boot):
        why = reason or (Reason.EXECUTOR_OFFLINE if execution.same_boot else Reason.EXECUTOR_RESTARTED)
        count += close(
            execution, Outcome(Status.UNABLE_TO_DETERMINE, why, {"executor": execution.executor_name})
        )
    return count


def _running() -> QuerySet[Execution]:
    return Execution.objects.filter(status=Status.RUNNING)

"""Closes the runs that nobody will ever report. Their outcome is unknown, and is recorded as that."""

from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q

from executors.models import Executor
from orchestration import semaphores
from orchestration.completion.finishing import finish
from orchestration.models import Execution
from orchestration.runtime import instrumentation
from orchestration.states import Outcome, Reason, Status


def close_lost_runs(now: datetime, *, watched_for: timedelta) -> int:
    """`watched_for` is how long this observer has been in touch with the database without a break.

    Before a whole threshold has passed, the silence may be the database's fault and not the executor's.
    """
    # One statement: an executor that returns, or restarts, after its snapshot cannot lose a newer run to it.
    its_executor = Executor.objects.filter(pk=OuterRef("executor_id"))
    offline = its_executor.filter(
        boot_id=OuterRef("boot_id"), alive_until__lte=now, pinged_at__gte=F("alive_until") - watched_for
    )
    restarted = its_executor.filter(~Q(boot_id=OuterRef("boot_id")), earlier_boots_alive_until__lte=now)
    return _close(Q(~Exists(its_executor)) | Exists(offline) | Exists(restarted))


def close_runs_of(dead_boot: UUID) -> int:
    return _close(Q(boot_id=dead_boot), Reason.EXECUTOR_RESTARTED)


def close(execution: Execution, outcome: Outcome) -> bool:
    closed = finish(execution.pk, execution.boot_id, outcome)
    if closed:
        instrumentation.closed([execution.pk], outcome)
        semaphores.wake_waiters(execution.held or ())
    return closed


def _close(lost: Q, reason: Reason | None = None) -> int:
    restarted = Executor.objects.filter(~Q(boot_id=OuterRef("boot_id")), pk=OuterRef("executor_id"))
    count = 0
    for run in Execution.objects.filter(lost, status=Status.RUNNING).annotate(restarted=Exists(restarted)):
        why = reason or (Reason.EXECUTOR_RESTARTED if run.restarted else Reason.EXECUTOR_OFFLINE)
        count += close(run, Outcome(Status.UNABLE_TO_DETERMINE, why, {"executor": run.executor_name}))
    return count

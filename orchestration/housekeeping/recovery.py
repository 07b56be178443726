"""Closes the runs that nobody will ever report. Their outcome is unknown, and is recorded as that."""

from collections.abc import Collection
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q

from executors.models import Boot, Executor
from orchestration.claiming import semaphore_queue
from orchestration.completion.finishing import claimed_row, finish
from orchestration.models import Execution
from orchestration.runtime import instrumentation, live_rows
from orchestration.states import Outcome, Reason, Status


def close_lost_runs(now: datetime, *, watched_for: timedelta) -> int:
    """`watched_for` is how long this observer has been in touch with the database without a break.

    Before a whole threshold has passed, the silence may be the database's fault and not the executor's.
    """
    # One statement: an executor that returns, or restarts, after its snapshot cannot lose a newer run to it.
    its_boot = Boot.objects.filter(pk=OuterRef("boot_id"))
    its_executor = Executor.objects.filter(pk=OuterRef("executor_id"))
    silent = Q(alive_until__lte=now, pinged_at__gte=F("alive_until") - watched_for)
    # A boot of version 0.1.0 has no row, and is judged by its executor's.
    current = Q(boot_id=OuterRef("boot_id"))
    judged_lost = its_executor.filter(current & silent | ~current & Q(earlier_boots_alive_until__lte=now))
    return _close(
        Q(~Exists(its_executor)) | Exists(its_boot.filter(silent)) | Q(~Exists(its_boot), Exists(judged_lost))
    )


def close_runs_of(dead_boots: Collection[UUID]) -> int:
    return _close(Q(boot_id__in=dead_boots), Reason.EXECUTOR_RESTARTED)


def close(execution: Execution, outcome: Outcome) -> bool:
    closed = finish(claimed_row(execution.pk, execution.claim_token), outcome)
    if closed:
        instrumentation.closed([execution.pk], outcome)
        semaphore_queue.wake_waiters(execution.held or ())
    return closed


def _close(lost: Q, reason: Reason | None = None) -> int:
    restarted = Executor.objects.filter(~Q(boot_id=OuterRef("boot_id")), pk=OuterRef("executor_id"))
    count, failure = 0, None
    # A run of steps has no executor, and cannot be lost.
    running = live_rows.with_status(Status.RUNNING).filter(graph__isnull=True)
    for run in running.filter(lost).annotate(restarted=Exists(restarted)):
        why = reason or (Reason.EXECUTOR_RESTARTED if run.restarted else Reason.EXECUTOR_OFFLINE)
        try:
            count += close(run, Outcome(Status.UNABLE_TO_DETERMINE, why, {"executor": run.executor_name}))
        except (
            Exception
        ) as error:  # Such as a row that someone keeps locked. The others must not wait for it.
            failure = error
    if failure:
        raise failure
    return count

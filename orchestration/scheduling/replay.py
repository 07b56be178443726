"""Running an ended execution's slot again, as a further attempt. Call in a transaction.

Of a slot's attempts, the later is locked first. Skipping a retry does so, and the other order would deadlock.
"""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import QuerySet

from executors.errors import Refused, phrase
from orchestration.models import Execution
from orchestration.scheduling import enqueueing
from orchestration.states import LIVE, SCHEDULED, Cause
from triggers.models import Job


def replay(execution: Execution, now: datetime, caused_by: str) -> Execution:
    """It leaves the dead letters, and the new attempt is returned."""
    if execution.parent_id:
        raise Refused(
            phrase(
                "Execution {id} is a step. Replay its run, execution {run}, which keeps what succeeded.",
                id=execution.pk,
                run=execution.parent_id,
            )
        )
    if execution.status in (*LIVE, SCHEDULED):
        raise Refused(phrase("Execution {id} has not ended yet.", id=execution.pk))
    last = _lock_last_attempt(execution)
    job = Job.with_steps.filter(pk=last.job_id or 0).first()
    if job is None:
        raise Refused(
            phrase(
                "Execution {id} cannot run again: its job, {job}, was deleted.", id=last.pk, job=last.job_name
            )
        )
    take_off_dead_letters([last])
    return enqueueing.prepare_next_attempt(last, job, Cause.REPLAY, now, caused_by=caused_by)


def take_off_dead_letters(last_attempts: Sequence[Execution]) -> None:
    """For slots that get a further attempt. If the last was a skipped retry, the one before it is dead."""
    ids = [key for row in last_attempts for key in (row.pk, row.previous_id) if key]
    Execution.objects.filter(pk__in=ids, dead_letter=True).update(dead_letter=False)


def lock_next_attempts(rows: QuerySet[Execution]) -> None:
    """For a caller that is about to lock those rows."""
    list(Execution.objects.filter(previous__in=rows).order_by("id").select_for_update().values_list("id"))


def _lock_last_attempt(row: Execution) -> Execution:
    """A retry that was skipped leaves the failure before it as the one to replay."""
    while (following := row.next_attempts.first()) and _is_a_skipped_retry(following):
        row = following
    last = Execution.objects.filter(pk=row.pk).select_for_update().first() or row  # It may just be pruned.
    if following := last.next_attempts.first():
        raise Refused(
            phrase(
                "Execution {id} already has a next attempt, execution {next}.", id=last.pk, next=following.pk
            )
        )
    return last


def _is_a_skipped_retry(row: Execution) -> bool:
    return bool(row.retries) and row.status not in LIVE and not row.started_at

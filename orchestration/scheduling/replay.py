"""Running an ended execution's slot again, as a further attempt. Call in a transaction."""

from collections.abc import Sequence
from datetime import datetime

from executors.errors import Refused, phrase
from orchestration.models import Execution
from orchestration.scheduling import enqueueing
from orchestration.states import LIVE, SCHEDULED, Cause
from triggers.models import Job


def replay(execution: Execution, now: datetime, caused_by: str) -> Execution:
    """The caller has `locked` it. It leaves the dead letters, and the new attempt is returned."""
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
    last = _last_attempt(execution)
    job = Job.with_steps.filter(pk=last.job_id or 0).first()
    if job is None:
        raise Refused(
            phrase(
                "Execution {id} cannot run again: its job, {job}, was deleted.", id=last.pk, job=last.job_name
            )
        )
    take_off_dead_letters([last])
    return enqueueing.prepare_next_attempt(last, job, Cause.REPLAY, now, caused_by=caused_by)


def locked(execution: Execution) -> Execution | None:
    """Read anew. The attempt before it is locked first, or a replay of that one could deadlock."""
    rows = Execution.objects.filter(pk__in=[execution.previous_id or 0, execution.pk]).order_by("pk")
    return {row.pk: row for row in rows.select_for_update()}.get(execution.pk)


def take_off_dead_letters(last_attempts: Sequence[Execution]) -> None:
    """For slots that get a further attempt. If the last was a skipped retry, the one before it is dead."""
    ids = [key for row in last_attempts for key in (row.pk, row.previous_id) if key]
    Execution.objects.filter(pk__in=ids, dead_letter=True).update(dead_letter=False)


def _last_attempt(row: Execution) -> Execution:
    """A retry that was skipped leaves the failure before it as the one to replay."""
    while following := Execution.objects.filter(previous=row).select_for_update().first():
        if following.status in LIVE or following.started_at or not following.retries:
            raise Refused(
                phrase(
                    "Execution {id} already has a next attempt, execution {next}.",
                    id=row.pk,
                    next=following.pk,
                )
            )
        row = following
    return row

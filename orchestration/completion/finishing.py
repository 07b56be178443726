"""Ends a run, and in the same transaction does all that follows from its outcome."""

import logging
from datetime import timedelta
from uuid import UUID

from executors.clock import database_now
from executors.locking import locking
from orchestration import transitions
from orchestration.completion import chains, retries
from orchestration.models import Execution
from orchestration.scheduling.enqueueing import prepare_next_attempt
from orchestration.states import Outcome, Status
from triggers.models import Job

log = logging.getLogger(__name__)


def finish(execution_id: int, boot_id: UUID | None, outcome: Outcome, *, seconds_ago: float = 0) -> bool:
    """False if it had already ended, so this may be repeated after a commit whose answer was lost."""
    with locking():
        running = Execution.objects.filter(pk=execution_id, status=Status.RUNNING, boot_id=boot_id)
        execution = running.select_for_update().first()
        if execution is None:
            return False
        now = database_now()
        job = Job.objects.filter(pk=execution.job_id or 0).first()
        # Whatever became of a run that an operator wanted stopped, they do not want it again.
        again = (
            retries.next_attempt(job, outcome, execution.retries)
            if job and not execution.stop_request
            else None
        )
        ended_at = max(now - timedelta(seconds=seconds_ago), execution.started_at or now)
        transitions.end_run(execution_id, boot_id, outcome, ended_at, retried=again is not None)
        if job and again:
            prepare_next_attempt(execution, job, again[0], now, delay=again[1])
        elif job and outcome.status == Status.SUCCESS:
            chains.count_success(execution, now)
    return True


def report(execution_id: int, boot_id: UUID, outcome: Outcome, *, seconds_ago: float = 0) -> None:
    """A process's own result. If its server had been given up, the result is kept as a note."""
    if not finish(execution_id, boot_id, outcome, seconds_ago=seconds_ago) and transitions.note_late_result(
        execution_id, boot_id, outcome
    ):
        log.warning(
            "execution.late_result", extra={"execution": execution_id, "status": outcome.status.value}
        )

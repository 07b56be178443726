"""Ends a run, and in the same transaction does all that follows from its outcome."""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet

from executors import secrets
from executors.clock import database_now
from executors.locking import locking
from orchestration import transitions
from orchestration.completion import chains, retries
from orchestration.models import Execution
from orchestration.running.run import Run
from orchestration.runtime import sql
from orchestration.scheduling.enqueueing import prepare_next_attempt
from orchestration.states import Outcome, Status
from triggers.models import Job

log = logging.getLogger(__name__)


class Result(NamedTuple):
    """How a run ended, and when, by the monotonic clock."""

    run: Run
    outcome: Outcome
    ended_at: float


def report_successes(results: Sequence[Result]) -> list[Result]:
    """One statement for the successes that nothing follows from. Gives those that it stored."""
    ended = [
        {"execution": run.id, "token": run.token, "at": run.database_time(at), "code": outcome.exit_code}
        for run, outcome, at in results
        if outcome.status == Status.SUCCESS
    ]
    if not ended:
        return []
    with sql.planned(one_statement=True):
        stored = transitions.succeed(ended)
    return [result for result in results if (result.run.id, result.run.token) in stored]


def report(result: Result) -> None:
    """Any result of this worker's own. If its run had been given up, it is kept as a note."""
    run, outcome, ended_at = result
    claimed = claimed_row(run.id, run.token)
    if not finish(claimed, outcome, run.database_time(ended_at)) and transitions.note_late_result(
        claimed, outcome
    ):
        log.warning("execution.late_result", extra={"execution": run.id, "status": outcome.status.value})


def report_without_sequel(result: Result) -> None:
    """The last resort, if the retry or the chain that should follow can never be stored."""
    run, outcome, ended_at = result
    with locking(settings=sql.BRIEF_LOCK_WAITS):
        transitions.end_run(
            claimed_row(run.id, run.token), outcome, run.database_time(ended_at), retried=False
        )


def claimed_row(execution_id: int, token: int | None) -> QuerySet[Execution]:
    """The row of that one claim. Version 0.1.0 claims without a token."""
    return Execution.objects.filter(pk=execution_id, claim_token=token)


def finish(claimed: QuerySet[Execution], outcome: Outcome, at: datetime | None = None) -> bool:
    """False if it had already ended, so this may be repeated after a commit whose answer was lost."""
    with locking(settings=sql.BRIEF_LOCK_WAITS):
        execution = claimed.filter(status=Status.RUNNING).select_for_update().first()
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
        ended_at = max(min(at or now, now), execution.started_at or now)
        transitions.end_run(claimed, outcome, ended_at, retried=again is not None)
        if job and again:
            call = outcome.retry.call if outcome.retry else execution.retry_call
            call = call and secrets.for_all_servers(call)
            prepare_next_attempt(execution, job, again[0], now, delay=again[1], retry_call=call)
        elif job and outcome.status == Status.SUCCESS:
            chains.count_success(execution, now)
    return True

"""Ends a run, and in the same transaction does all that follows from its outcome."""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet

from executors.locking import locking
from orchestration import transitions
from orchestration.completion import closing, steps
from orchestration.models import Execution
from orchestration.running.run import Run
from orchestration.runtime import sql
from orchestration.states import Outcome, Status

log = logging.getLogger(__name__)


class Result(NamedTuple):
    """How a run ended, and when, by the monotonic clock."""

    run: Run
    outcome: Outcome
    ended_at: float


def report_successes(results: Sequence[Result]) -> list[Result]:
    """One statement for the successes that no other job follows. Gives those that it stored."""
    successes = [result for result in results if result.outcome.status == Status.SUCCESS]
    if not successes:
        return []
    ended = {
        (run.id, run.token): {
            "seconds": round(max(at - run.claimed_at, 0), 6),
            "code": outcome.exit_code,
            **transitions.result_columns(outcome),
        }
        for run, outcome, at in successes
    }
    parents = {result.run.parent_id for result in successes if result.run.parent_id}
    with sql.planned(one_statement=not parents):
        stored = transitions.succeed(ended)
        steps.advance(parents)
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
        closing.close(execution, outcome, at)
        if execution.parent_id:
            steps.advance([execution.parent_id])
    return True

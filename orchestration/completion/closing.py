"""Stores how one RUNNING row ended, with the retry or the chains that follow from that."""

from datetime import datetime

from executors import secrets
from executors.clock import database_now
from orchestration import transitions
from orchestration.completion import chains, retries
from orchestration.models import Execution
from orchestration.scheduling.enqueueing import prepare_next_attempt
from orchestration.states import Outcome, Status
from triggers.models import Job


def close(execution: Execution, outcome: Outcome, at: datetime | None = None, *, retry: bool = True) -> None:
    """The caller has locked the row."""
    now = database_now()
    job = Job.with_steps.filter(pk=execution.job_id or 0).first()
    # Whatever became of a run that an operator wanted stopped, they do not want it again.
    retry = retry and not execution.stop_request
    again = retries.next_attempt(job, outcome, execution.retries) if job and retry else None
    ended_at = max(min(at or now, now), execution.started_at or now)
    transitions.end_run(Execution.objects.filter(pk=execution.pk), outcome, ended_at, retried=bool(again))
    if job and again:
        call = outcome.retry.call if outcome.retry else execution.retry_call
        call = call and secrets.for_all_servers(call)
        prepare_next_attempt(execution, job, again[0], now, delay=again[1], retry_call=call)
    elif job and outcome.status == Status.SUCCESS:
        chains.count_success(execution, now)

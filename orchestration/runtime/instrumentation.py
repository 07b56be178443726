"""What the engine says of executions as they pass, apart from their rows."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from django.db import transaction

from orchestration.runtime import tallies
from orchestration.states import Outcome, Reason, Status

if TYPE_CHECKING:
    from orchestration.metrics.meter import WorkerMeter
    from orchestration.running.run import Run

log = logging.getLogger(__name__)

_meter: "WorkerMeter | None" = None


def use_meter(meter: "WorkerMeter | None") -> None:
    """A worker counts for itself. Any other process leaves a tally for one."""
    global _meter
    _meter = meter


def fired(rows: Sequence[Mapping[str, Any]]) -> None:
    skipped = sum(row["status"] == Status.SKIPPED for row in rows)
    log.log(
        logging.INFO if skipped else logging.DEBUG,
        "triggers.fired",
        extra={"slots": len(rows), "skipped": skipped},
    )
    _count(Status.SKIPPED, skipped)


def started(runs: Sequence["Run"]) -> None:
    for run in runs if log.isEnabledFor(logging.DEBUG) else ():
        log.debug(
            "execution.started", extra={"execution": run.id, "job": run.job_name, "company": run.company}
        )
    if _meter and runs:
        _meter.started([max(run.lateness, 0) for run in runs])


def finished(results: Sequence[tuple["Run", Outcome, float]]) -> None:
    """These runs ended in this worker, each at that monotonic time."""
    durations = [max(ended_at - run.claimed_at, 0) for run, _, ended_at in results]
    for (run, outcome, _), seconds in zip(results, durations, strict=True):
        _log_finished(run.id, run.job_name, run.company, outcome, seconds)
    for status, count in Counter(outcome.status for _, outcome, _ in results).items():
        if _meter:
            _meter.closed(status.value, count)
        else:
            _count(status, count)
    if _meter and results:
        _meter.ran_for(durations)


def run_of_steps_ended(execution_id: int, job: str, company: str, outcome: Outcome, seconds: float) -> None:
    transaction.on_commit(partial(_log_finished, execution_id, job, company, outcome, seconds))
    _count(outcome.status, 1)


def _log_finished(execution_id: int, job: str, company: str, outcome: Outcome, seconds: float) -> None:
    level = logging.INFO if outcome.status == Status.SUCCESS else logging.WARNING
    fields = {
        "execution": execution_id,
        "job": job,
        "company": company,
        "status": str(outcome.status),
        "reason": str(outcome.reason),
        "seconds": round(seconds, 3),
    }
    if log.isEnabledFor(level):  # As `log.log`, without its search for the caller.
        log.handle(log.makeRecord(log.name, level, __file__, 0, "execution.finished", (), None, extra=fields))


def closed(execution_ids: Sequence[int], outcome: Outcome) -> None:
    """These never started, or nobody saw them end."""
    if execution_ids:
        which = {"execution": execution_ids[0]} if len(execution_ids) == 1 else {"count": len(execution_ids)}
        log.log(
            logging.INFO if outcome.reason == Reason.CANCELLED else logging.WARNING,
            "execution.closed",
            extra={**which, "status": outcome.status.value, "reason": outcome.reason.value},
        )
        _count(outcome.status, len(execution_ids))


def rerouted(count: int, executor: str) -> None:
    log.info("executions.rerouted", extra={"count": count, "executor": executor or None})
    if _meter:
        _meter.rerouted(count)


def failed_over(companies: int) -> None:
    if _meter and companies:
        _meter.failed_over(companies)


def _count(status: Status, count: int) -> None:
    if count:
        add = _meter.closed if _meter else tallies.leave
        transaction.on_commit(lambda: add(status.value, count), robust=True)

"""What the engine says of executions as they pass, apart from their rows."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from orchestration.run import Run
from orchestration.states import Outcome, Status

log = logging.getLogger(__name__)


def fired(rows: Sequence[Mapping[str, Any]]) -> None:
    skipped = sum(row["status"] == Status.SKIPPED for row in rows)
    log.log(
        logging.INFO if skipped else logging.DEBUG,
        "triggers.fired",
        extra={"slots": len(rows), "skipped": skipped},
    )


def started(run: Run) -> None:
    log.debug("execution.started", extra={"execution": run.id, "job": run.job_name, "company": run.company})


def finished(run: Run, outcome: Outcome, seconds: float) -> None:
    """A run ended in this process."""
    fields = {
        "execution": run.id,
        "job": run.job_name,
        "company": run.company,
        "status": outcome.status.value,
    }
    level = logging.INFO if outcome.status == Status.SUCCESS else logging.WARNING
    log.log(
        level,
        "execution.finished",
        extra={**fields, "reason": outcome.reason.value, "seconds": round(seconds, 3)},
    )


def closed(execution_ids: Sequence[int], outcome: Outcome) -> None:
    """These never started, or nobody saw them end."""
    if execution_ids:
        which = {"execution": execution_ids[0]} if len(execution_ids) == 1 else {"count": len(execution_ids)}
        log.warning(
            "execution.closed",
            extra={**which, "status": outcome.status.value, "reason": outcome.reason.value},
        )


def rerouted(count: int, executor: str) -> None:
    log.info("executions.rerouted", extra={"count": count, "executor": executor or None})

"""The only module that changes an execution's status.

Each transition is one UPDATE, guarded by the state and the owner that it expects. Losing the race is a
normal result, and a final state never changes.
"""

import json
import os
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Now

from executors.presence import Boot
from orchestration import journal, sql
from orchestration.models import Execution
from orchestration.run import Run
from orchestration.states import DEAD, MISSES, Cause, Outcome, Reason, Status, Values


class Step(NamedTuple):
    """What `succeed_and_start` did."""

    stored: bool
    more_waiting: bool
    run: Run | None


def start(run: Run, boot: Boot) -> Run | None:
    """PREPARING to RUNNING, for a row that has passed its gates."""
    held = json.dumps(run.held) if run.held else None
    owner: dict[str, Any] = {"executor": boot.executor_id, "boot": boot.id, "pid": os.getpid()}
    rows = sql.run(sql.START, id=run.id, exclusive=bool(run.exclusive), held=held, **owner)
    return run._replace(started_at=sql.instant(rows[0][0])) if rows else None


def succeed(run: Run, exit_code: int | None, boot: Boot) -> bool:
    """RUNNING to SUCCESS, unless other jobs follow this one."""
    return bool(sql.run(sql.SUCCEED, succeeded=run.id, exit_code=exit_code, boot=boot.id))


def succeed_and_start(succeeded: int, exit_code: int | None, search: Mapping[str, Any]) -> Step:
    """On PostgreSQL: `succeed` (or not, for the id 0), and `start` the next row if no gate concerns it."""
    [row] = sql.run(
        sql.SUCCEED_AND_START, succeeded=succeeded, exit_code=exit_code, pid=os.getpid(), **search
    )
    return Step(row[0], row[1], Run(*row[2:]) if row[2] else None)


def end_run(
    execution_id: int, boot_id: UUID | None, outcome: Outcome, at: datetime, *, retried: bool
) -> bool:
    """RUNNING to SUCCESS, FAIL, INTERRUPTED or UNABLE_TO_DETERMINE."""
    running = Execution.objects.filter(pk=execution_id, status=Status.RUNNING, boot_id=boot_id)
    return bool(running.update(finished_at=at, **_ending(outcome, for_good=not retried)))


def note_late_result(execution_id: int, boot_id: UUID, outcome: Outcome) -> bool:
    given_up = Execution.objects.filter(pk=execution_id, status=Status.UNABLE_TO_DETERMINE, boot_id=boot_id)
    return bool(given_up.update(late_result=[outcome.status, outcome.reason, outcome.values]))


def turn_away(execution_ids: Collection[int], outcome: Outcome) -> int:
    """PREPARING to SKIPPED, NO_JOBINFO or one of the aborts. The caller has locked the rows."""
    waiting = Execution.objects.filter(pk__in=execution_ids, status=Status.PREPARING)
    rows = list(waiting.values_list("id", "cause", "previous_id"))
    waiting.update(finished_at=Now(), gate="", **_ending(outcome, for_good=True))
    failed_before = [previous for _, cause, previous in rows if cause in (Cause.RETRY, Cause.RERUN)]
    if failed_before and outcome.status not in DEAD:
        # With its retry dropped, that failure was the last after all.
        Execution.objects.filter(pk__in=failed_before).update(dead_letter=True, unreported=True)
    journal.closed([key for key, _, _ in rows], outcome)
    return len(rows)


def hold(
    rows: QuerySet[Execution], gate: str, reason: Reason, values: Values | None, *, asked_for: bool
) -> int:
    """Still PREPARING, and now says at which gate. A wait that the job asked for never makes it late."""
    never_late = {"late_at": None} if asked_for else {}
    return rows.filter(status=Status.PREPARING).update(
        gate=gate, reason=reason, reason_values=values, **never_late
    )


def request_stop(execution_id: int, reason: Reason, values: Values) -> bool:
    """Still RUNNING, until its executor has carried this out. The first request stands."""
    running = Execution.objects.filter(pk=execution_id, status=Status.RUNNING, stop_request__isnull=True)
    return bool(running.update(stop_request=[reason, values]))


def _ending(outcome: Outcome, *, for_good: bool) -> dict[str, Any]:
    went_wrong = outcome.status in DEAD or outcome.reason == Reason.TIMEOUT
    return {
        "status": outcome.status,
        "reason": outcome.reason,
        "reason_values": outcome.values,
        "exit_code": outcome.exit_code,
        "dead_letter": for_good and outcome.status in DEAD,
        "unreported": for_good and (went_wrong or outcome.reason in MISSES),
    }

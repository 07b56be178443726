"""The only module that changes an execution's status.

Each transition is one UPDATE, guarded by the state and the owner that it expects. Losing the race is a
normal result, and a final state never changes.
"""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Now

from executors.presence import OwnBoot
from orchestration.models import Execution
from orchestration.running.run import Ended, Run
from orchestration.runtime import instrumentation, sql
from orchestration.states import DEAD, MISSES, Cause, Outcome, Reason, Status, Values


def start(run: Run, boot: OwnBoot) -> Run | None:
    """PREPARING to RUNNING, for a row that has passed its gates."""
    held = json.dumps(run.held) if run.held else None
    owner: dict[str, Any] = {"executor": boot.executor_id, "boot": boot.id, "pid": os.getpid()}
    rows = sql.run(sql.START, id=run.id, exclusive=bool(run.exclusive), held=held, **owner)
    return run._replace(started_text=rows[0][0]) if rows else None


def succeed(ended: Ended, boot: OwnBoot) -> bool:
    """RUNNING to SUCCESS, unless other jobs follow this one."""
    return bool(sql.run(sql.SUCCEED, id=ended.id, exit_code=ended.exit_code, boot=boot.id))


def succeed_and_start(
    ended: Sequence[Ended], idle_pids: Sequence[int], limit: int, semaphore: int, search: Mapping[str, Any]
) -> list[tuple[int, int | None, Run | None]]:
    """On PostgreSQL: `succeed` each, and `start` a row for up to `limit` processes that are then free.

    Gives each free process's pid, its candidate's company, and the run unless a gate concerns the candidate.
    """
    rows = sql.run(
        sql.SUCCEED_AND_HAND_OVER if semaphore else sql.SUCCEED_AND_START,
        succeeded=sql.array([one.id for one in ended]),
        exit_codes=sql.array([one.exit_code for one in ended]),
        limit=limit,
        idle=sql.array(idle_pids),
        semaphore=semaphore,
        **search,
    )
    return [
        (pid, company, Run._make([*run, (semaphore,) if holds else ()]) if run[0] else None)
        for pid, company, holds, *run in rows
    ]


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
    instrumentation.closed([key for key, _, _ in rows], outcome)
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

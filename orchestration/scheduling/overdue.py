"""Waiting rows that must not start any more, and what kept each of them from starting."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings

from executors.clock import database_now
from executors.models import Executor, ExecutorStatus
from executors.roster import Roster
from orchestration import transitions
from orchestration.models import Execution
from orchestration.runtime import sql
from orchestration.runtime.sql import NOW, one_of
from orchestration.scheduling import held_rows
from orchestration.scheduling.misfires import not_firing
from orchestration.scheduling.routing import route
from orchestration.states import (
    FOLDER_SILENT,
    FOLDER_UNREADABLE,
    Delay,
    Outcome,
    Reason,
    Status,
    Values,
    WaitLine,
)

_HAS_A_SUCCESSOR = """
(SELECT 1 FROM orchestration_execution newer
 WHERE newer.trigger_id = e.trigger_id AND newer.scheduled_at > e.scheduled_at AND newer.status <> 'SKIPPED'
 ORDER BY newer.scheduled_at LIMIT 1) = 1
"""
# The reason why the waiting row `e` must not start any more, or ''. A held row meets its misfire policy when
# it is let go, or sooner once it has a successor, so that a long hold does not pile up rows.
OVERDUE = f"""
CASE WHEN e.expires_at <= {NOW} THEN 'start_deadline'
     WHEN e.late_at IS NULL OR e.late_at > {NOW} THEN ''
     WHEN (SELECT misfire FROM triggers_trigger WHERE id = e.trigger_id) = 'skip'
       THEN CASE WHEN {held_rows.is_free("e")} OR {_HAS_A_SUCCESSOR} THEN 'missed' ELSE '' END
     WHEN {_HAS_A_SUCCESSOR} THEN 'superseded'
     ELSE '' END
"""

_AMONG = f"SELECT e.id, {OVERDUE} AS reason FROM orchestration_execution e WHERE e.id {one_of('ids')}"


def skip_among(execution_ids: Collection[int]) -> set[int]:
    """Skips those of these locked, waiting rows that are overdue, and gives their ids."""
    rows = sql.run(_AMONG, prepare=False, ids=sql.numbers(execution_ids))
    reasons = {key: reason for key, reason in rows if reason}
    skip(reasons)
    return set(reasons)


def skip(reasons: dict[int, str]) -> None:
    """Takes what `OVERDUE` said of each locked row, by its id."""
    alike = defaultdict(list)
    for key, values in delays(reasons).items():
        alike[reasons[key], tuple(values.items())].append(key)
    for (reason, items), ids in alike.items():
        transitions.reject(ids, Outcome(Status.SKIPPED, Reason(reason), dict(items)))


def delays(execution_ids: Collection[int]) -> dict[int, Values]:
    """For each waiting row, the reason's values that say why it has not started."""
    if not execution_ids:
        return {}
    fields = ("id", "executor_id", "watcher_id", "reason", "due_at", "prepared_at", "gate", "reason_values")
    rows = list(Execution.objects.filter(pk__in=execution_ids).values_list(*fields, named=True))
    now, grace = database_now(), timedelta(seconds=settings.AGENDA.misfire_grace)
    rows = [row._replace(executor_id=row.executor_id or row.watcher_id) for row in rows]
    awaited = {row.id: row.executor_id for row in rows}
    awaited |= _usual_executors([row.id for row in rows if row.executor_id is None], now)
    executors = Executor.objects.defer("handlers").in_bulk(set(awaited.values()) - {None})
    restarted = {key for key, one in executors.items() if now - one.booted_at < grace and _was_down(one)}
    # A row still stands in its holder's line when it has just been let go.
    held = {row.id: holder for row in rows if (holder := held_rows.holder_of(row.gate))}
    held |= held_rows.holders_of(execution_ids)
    return {
        row.id: {"cause": held[row.id].delay.value}
        if row.id in held and not _was_fired_late(row, now, grace)
        else _delay(row, executors.get(awaited[row.id]), awaited[row.id] in restarted, now, grace)
        for row in rows
    }


def _usual_executors(execution_ids: Collection[int], now: datetime) -> dict[int, int]:
    """For rows that could be routed nowhere: where each would have gone if every executor had been up."""
    if not execution_ids:
        return {}
    facts = ("id", "company_id", "trigger__tags", "job__tags", "job__fallback_to_primary")
    rows = list(Execution.objects.filter(pk__in=execution_ids).values_list(*facts))
    roster = Roster.load(now, {row[1] for row in rows})
    all_up = {key: one._replace(status=ExecutorStatus.ONLINE) for key, one in roster.executors.items()}
    roster = replace(roster, executors=all_up)
    return {
        key: executor.id
        for key, company_id, trigger_tags, job_tags, fallback in rows
        if job_tags is not None
        and (executor := route(roster, company_id, trigger_tags or job_tags, fallback).executor)
    }


def _was_down(executor: Executor) -> bool:
    """Before its present boot. It was not if an earlier boot was still pinging then, as in a reload."""
    return not executor.boots.exclude(pk=executor.boot_id).filter(pinged_at__gte=executor.booted_at).exists()


def _was_fired_late(row: Any, now: datetime, grace: timedelta) -> bool:
    """Most of its time was gone before it had a row."""
    return bool(now - row.prepared_at < min(row.prepared_at - row.due_at, grace))


def _no_file(reason: str, values: Values) -> Values:
    """Takes what the row last said of its files."""
    if reason == Reason.WAITING_FOR_STABLE_FILE:
        return {**values, "cause": Delay.STABLE_FILE.value}
    is_blind = values.get("cause") in (FOLDER_UNREADABLE, FOLDER_SILENT)
    return {"pattern": values["pattern"], "cause": (Delay.NO_FOLDER if is_blind else Delay.FILE).value}


def _delay(row: Any, executor: Executor | None, restarted: bool, now: datetime, grace: timedelta) -> Values:
    if _was_fired_late(row, now, grace):
        return not_firing(row.prepared_at)
    if row.gate == WaitLine.APPROVAL:  # It needs no executor meanwhile.
        return {"cause": Delay.APPROVAL.value}
    status = executor.status(now) if executor else None
    if executor is None or status in (ExecutorStatus.DRAINING, ExecutorStatus.MAINTENANCE):
        return {"cause": Delay.NO_EXECUTOR.value}
    named = {"executor": executor.name}
    if now >= executor.responsive_until:
        return {"cause": Delay.EXECUTOR_DIED.value, "since": executor.pinged_at.isoformat(), **named}
    if restarted and executor.booted_at > row.due_at:
        return {"cause": Delay.EXECUTOR_DOWN.value, "until": executor.booted_at.isoformat(), **named}
    if status != ExecutorStatus.ONLINE or row.executor_id is None:  # It pings, but took no work.
        return {"cause": Delay.NO_EXECUTOR.value}
    if row.gate == WaitLine.CHECK:
        return {"cause": Delay.CHECK.value}
    if row.gate == WaitLine.FILE:
        return _no_file(row.reason, row.reason_values)
    if row.gate.startswith("company:"):
        return {"cause": Delay.COMPANY_LIMIT.value}
    if row.gate.startswith(("semaphore:", "shared:")):
        return {"cause": Delay.SEMAPHORE.value, "semaphore": (row.reason_values or {}).get("semaphore", "?")}
    if row.gate.startswith("job:"):
        return {"cause": Delay.PREVIOUS_RUN.value}
    return {"cause": Delay.EXECUTOR_BUSY.value, **named}

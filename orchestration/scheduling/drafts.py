"""The columns of a new execution. Firing inserts them in bulk, and `enqueueing` one by one."""

from datetime import datetime, timedelta
from typing import Any

from health.tracing import span
from orchestration.scheduling.routing import Obstacle, Route
from orchestration.states import MISSES, Cause, Reason, Status, Values


def draft(
    company_id: int,
    job_id: int,
    job_name: str,
    trigger_id: int | None,
    scheduled_at: datetime,
    due_at: datetime,
    now: datetime,
) -> dict[str, Any]:
    """Every column that firing may set, since a bulk insert needs the same ones in each row."""
    return {
        "company_id": company_id,
        "job_id": job_id,
        "job_name": job_name,
        "trigger_id": trigger_id,
        "scheduled_at": scheduled_at,
        "due_at": due_at,
        "prepared_at": now,
        "cause": Cause.SCHEDULE.value,
        "params": None,
        "status": Status.PREPARING.value,
        "reason": "",
        "reason_values": None,
        "late_at": None,
        "expires_at": None,
        "finished_at": None,
        "unreported": False,
        "traceparent": "",
        **_UNROUTED,
    }


def routed(route: Route) -> dict[str, Any]:
    passed = [list(one) for one in route.passed]
    known_to_all = [list(one) for one in route.passed if one.obstacle != Obstacle.NO_HANDLER]
    return {
        "executor_id": route.executor.id if route.executor else None,
        "executor_name": route.executor.name if route.executor else "",
        "tag": route.tag,
        "routing": route.why.value,
        "passed_tags": known_to_all or None,
        "all_passed_tags": None if passed == known_to_all else passed,
    }


def to_run(
    row: dict[str, Any], route: Route, start_deadline: float | None, parent_trace: str = ""
) -> dict[str, Any]:
    row.update(routed(route))
    if start_deadline is not None:
        row["expires_at"] = row["due_at"] + timedelta(seconds=start_deadline)
    attributes = {"agenda.job": row["job_name"], "agenda.cause": row["cause"]}
    with span("agenda.fire", parent=parent_trace, attributes=attributes) as fire:
        row["traceparent"] = fire.traceparent
    return row


def skipped(row: dict[str, Any], reason: Reason, values: Values | None = None) -> dict[str, Any]:
    row.update(
        status=Status.SKIPPED.value,
        reason=reason.value,
        reason_values=values,
        finished_at=row["prepared_at"],
        unreported=reason in MISSES,
    )
    return row


_UNROUTED = {
    "executor_id": None,
    "executor_name": "",
    "tag": "",
    "routing": "",
    "passed_tags": None,
    "all_passed_tags": None,
}

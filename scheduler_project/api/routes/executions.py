"""History, output, dead letters and the audit trail."""

from typing import Annotated

from ninja import Query
from pydantic import BaseModel, Field

from scheduler_project.api.access import Request
from scheduler_project.api.shapes import (
    USUAL_PAGE,
    Body,
    Cursor,
    Id,
    Instant,
    Limit,
    Page,
    Routes,
    key_in,
    page,
    whole,
)
from scheduler_project.facade.audit import AuditView
from scheduler_project.facade.execution_views import ExecutionView, OutputView, StepView
from scheduler_project.facade.history import statuses_named
from scheduler_project.facade.runs import MOST_REPLAYED_BY_A_REQUEST, Replayed

routes = Routes(tags=["executions"])


class ExecutionIds(Body):
    ids: list[Id] = Field(min_length=1, max_length=1000)


class DeadLetterChoice(Body):
    job: str | None = None
    status: list[str] = Field([], max_length=20)


class Comment(Body):
    comment: str = ""


class Dismissed(BaseModel):
    dismissed: int


@routes.get("/executions", response=Page[ExecutionView])
def list_executions(
    request: Request,
    job: str | None = None,
    status: Annotated[list[str] | None, Query()] = None,
    executor: str | None = None,
    since: Instant | None = None,
    until: Instant | None = None,
    scheduled_since: Instant | None = None,
    scheduled_until: Instant | None = None,
    limit: Limit = USUAL_PAGE,
    cursor: Cursor = None,
) -> Page[ExecutionView]:
    """Newest first, by the time each was prepared, which `since` and `until` bound too.

    `scheduled_since` and `scheduled_until` bound the slot's own time, `scheduled_at`.
    """
    rows = request.auth.history(
        job,
        status=statuses_named(status or ()),
        executor=executor,
        since=since,
        until=until,
        scheduled_since=scheduled_since,
        scheduled_until=scheduled_until,
        limit=limit + 1,
        before=key_in(cursor, str),
    )
    return page(rows, limit, lambda row: row.cursor)


@routes.get("/executions/{id}", response=ExecutionView)
def get_execution(request: Request, id: Id) -> ExecutionView:
    return request.auth.execution(id)


@routes.get("/executions/{id}/attempts", response=Page[ExecutionView])
def list_attempts(request: Request, id: Id) -> Page[ExecutionView]:
    """Every attempt at its slot, first to last. When the last has a `finished_at`, the slot is settled."""
    return whole(request.auth.attempts(id))


@routes.get("/executions/{id}/steps", response=Page[StepView])
def list_steps(request: Request, id: Id) -> Page[StepView]:
    """The steps of a run that has begun, each with its last attempt."""
    return whole(request.auth.steps(id))


@routes.get("/executions/{id}/output", response=OutputView)
def get_output(request: Request, id: Id, position: Id = 0) -> OutputView:
    """To follow a run, ask again from the `position` that came back, until it is `complete`."""
    return request.auth.output(id, position)


@routes.post("/executions/{id}/stop", response=ExecutionView)
def stop_execution(request: Request, id: Id) -> ExecutionView:
    """A running one is interrupted within a moment. A waiting one is skipped."""
    return request.auth.stop(id)


@routes.get("/approvals", response=Page[ExecutionView])
def list_approvals(request: Request, limit: Limit = USUAL_PAGE, cursor: Cursor = None) -> Page[ExecutionView]:
    """The executions that wait for an approval which the caller may give, newest first."""
    rows = request.auth.approvals(limit=limit + 1, before=key_in(cursor, str))
    return page(rows, limit, lambda row: row.cursor)


@routes.post("/executions/{id}/approve", response=ExecutionView)
def approve_execution(request: Request, id: Id, body: Comment | None = None) -> ExecutionView:
    """It needs the role that the job's `wait_for` names. Approving it again changes nothing."""
    return request.auth.approve(id, body.comment if body else "")


@routes.post("/executions/{id}/reject", response=ExecutionView)
def reject_execution(request: Request, id: Id, body: Comment | None = None) -> ExecutionView:
    """It ends as SKIPPED. Rejecting it again changes nothing."""
    return request.auth.reject(id, body.comment if body else "")


@routes.get("/dead-letters", response=Page[ExecutionView])
def list_dead_letters(
    request: Request, job: str | None = None, limit: Limit = USUAL_PAGE, cursor: Cursor = None
) -> Page[ExecutionView]:
    """What failed for good, until it is replayed or dismissed."""
    rows = request.auth.dead_letters(job, limit=limit + 1, before=key_in(cursor, str))
    return page(rows, limit, lambda row: row.cursor)


@routes.post("/dead-letters/replay", response={202: Replayed})
def replay_dead_letters(request: Request, body: DeadLetterChoice) -> Replayed:
    """Replay all those of that job and status, oldest first, and at most 500 in one call."""
    return request.auth.replay_dead_letters(
        body.job, status=statuses_named(body.status), limit=MOST_REPLAYED_BY_A_REQUEST
    )


@routes.post("/batch/replay", response={202: Page[ExecutionView]})
def replay_executions(request: Request, body: ExecutionIds) -> Page[ExecutionView]:
    """Run each one's slot again, as a further attempt. All of them, or none."""
    return whole(request.auth.replay(*body.ids))


@routes.post("/batch/dismiss", response=Dismissed)
def dismiss_dead_letters(request: Request, body: ExecutionIds) -> Dismissed:
    return Dismissed(dismissed=request.auth.dismiss(*body.ids))


@routes.get("/audit", response=Page[AuditView])
def list_audit(
    request: Request,
    job: str | None = None,
    actor: str | None = None,
    since: Instant | None = None,
    until: Instant | None = None,
    limit: Limit = USUAL_PAGE,
    cursor: Cursor = None,
) -> Page[AuditView]:
    """Who changed what, newest first. `job` is any name that it has had, and `actor` any part of a name."""
    entries = request.auth.audit(
        job=job, actor=actor, since=since, until=until, limit=limit + 1, before=key_in(cursor, int)
    )
    return page(entries, limit, lambda row: row.id)

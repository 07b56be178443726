"""One-off runs. A single one is asked for by `run_job`, with `at` or `key`."""

from typing import Any

from pydantic import BaseModel, Field

from scheduler_project.api.access import Request
from scheduler_project.api.shapes import (
    USUAL_PAGE,
    Body,
    Cursor,
    Instant,
    Limit,
    Page,
    Routes,
    key_in,
    page,
    whole,
)
from scheduler_project.facade.execution_views import ExecutionView
from scheduler_project.facade.one_offs import OneOff

routes = Routes(tags=["jobs"])

MOST_IN_A_REQUEST = 10_000


class RunRequest(Body):
    params: dict[str, Any] = Field(default_factory=dict, description="Laid over the job's own.")
    data: dict[str, Any] = Field(
        default_factory=dict, description="Parameters too, but never read as references to secrets."
    )
    at: Instant | None = Field(None, description="Run it once, at this time.")
    key: str | None = Field(None, description="Replaces the one-off of this key that has not begun.")


class ManyRuns(Body):
    job: str
    runs: list[RunRequest] = Field(max_length=MOST_IN_A_REQUEST)


class CancelRequest(Body):
    job: str
    key: str


class Cancelled(BaseModel):
    cancelled: bool


@routes.post("/batch/run", response={202: Page[int]})
def run_many(request: Request, body: ManyRuns) -> Page[int]:
    """One-offs of one job or handler: all of them, or none. Gives their ids, in the same order."""
    runs = (OneOff(params=one.params, data=one.data, at=one.at, key=one.key) for one in body.runs)
    return whole(request.auth.run_many(body.job, runs))


@routes.post("/one-offs/cancel", response=Cancelled)
def cancel_one_off(request: Request, body: CancelRequest) -> Cancelled:
    """`cancelled` is false if no one-off of that key was waiting. A run that has begun goes on."""
    return Cancelled(cancelled=request.auth.cancel(body.job, key=body.key))


@routes.get("/one-offs", response=Page[ExecutionView])
def list_one_offs(
    request: Request, job: str | None = None, key: str = "", limit: Limit = USUAL_PAGE, cursor: Cursor = None
) -> Page[ExecutionView]:
    """Those that are not yet due, by job and then soonest first. `key` is a whole key, or else a part."""
    rows = request.auth.one_offs(job, key=key, limit=limit + 1, after=key_in(cursor, int))
    return page(rows, limit, lambda row: row.id)

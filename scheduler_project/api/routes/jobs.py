"""Jobs. A name may hold slashes, so the routes that add a word after it come before the one that does not."""

from datetime import datetime
from typing import Annotated

from ninja import Header, Query
from pydantic import Field

from orchestration.scheduling.backfill import USUAL_LIMIT
from scheduler_project.api.access import Request
from scheduler_project.api.routes.one_offs import RunRequest
from scheduler_project.api.shapes import (
    USUAL_PAGE,
    Body,
    Cursor,
    IfRevision,
    Instant,
    Limit,
    Page,
    Routes,
    key_in,
    page,
    whole,
)
from scheduler_project.facade.backfill import BackfillSlot
from scheduler_project.facade.execution_views import ExecutionView
from scheduler_project.facade.explaining import Explanation
from scheduler_project.facade.job_views import ApplyResult, JobView
from scheduler_project.facade.versions import VersionView
from triggers.specs import JobSpec
from triggers.specs.times import End, Start

routes = Routes(tags=["jobs"])


class BackfillRequest(Body):
    start: Start
    end: End
    limit: int = USUAL_LIMIT
    only_missing: bool = False
    dry_run: bool = False


class CloneRequest(Body):
    name: str


class RestoreRequest(Body):
    job: str
    version: int


class JobNames(Body):
    jobs: list[str] = Field(min_length=1, max_length=1000)


@routes.get("/jobs", response=Page[JobView])
def list_jobs(
    request: Request,
    search: str = "",
    kind: str | None = None,
    paused: bool | None = None,
    limit: Limit = USUAL_PAGE,
    cursor: Cursor = None,
) -> Page[JobView]:
    """By name. `search` looks in names and descriptions."""
    jobs = request.auth.jobs(
        search=search, kind=kind, paused=paused, after=key_in(cursor, str), limit=limit + 1
    )
    return page(jobs, limit, lambda job: job.name)


@routes.post("/jobs", response={201: ApplyResult})
def create_job(request: Request, body: JobSpec, dry_run: bool = False) -> ApplyResult:
    """The body is a job as the job file has it. A name that is taken is refused."""
    return request.auth.save_job(body, must_be_new=True, dry_run=dry_run)


@routes.post("/jobs/{path:name}/run", response={202: ExecutionView})
def run_job(
    request: Request,
    name: str,
    body: RunRequest | None = None,
    idempotency_key: Annotated[str | None, Header(alias="Idempotency-Key")] = None,
) -> ExecutionView:
    """Run it through its gates: now or, with `at` or `key`, as a one-off. `name` may be a bare handler's.

    An `Idempotency-Key` that was used before gives that execution, and starts none.
    """
    body = body or RunRequest()
    return request.auth.run(
        name, body.params, at=body.at, key=body.key, data=body.data, idempotency_key=idempotency_key
    )


@routes.post("/jobs/{path:name}/pause", response=JobView)
def pause_job(request: Request, name: str, trigger: str | None = None) -> JobView:
    """The whole job, or one trigger by its name or id."""
    request.auth.pause(name, trigger=trigger)
    return request.auth.job(name)


@routes.post("/jobs/{path:name}/resume", response=JobView)
def resume_job(request: Request, name: str, trigger: str | None = None) -> JobView:
    """The slots that passed meanwhile do not run."""
    request.auth.resume(name, trigger=trigger)
    return request.auth.job(name)


@routes.post("/jobs/{path:name}/backfill", response=Page[BackfillSlot])
def backfill_job(request: Request, name: str, body: BackfillRequest) -> Page[BackfillSlot]:
    """Run it for each past slot from `start` to `end`. A time with no offset is in each trigger's zone."""
    return whole(request.auth.backfill(name, **dict(body)))


@routes.post("/jobs/{path:name}/clone", response={201: ApplyResult})
def clone_job(request: Request, name: str, body: CloneRequest) -> ApplyResult:
    """The copy starts paused."""
    return request.auth.clone(name, body.name)


@routes.get("/jobs/{path:name}/upcoming", response=Page[datetime])
def list_upcoming(
    request: Request, name: str, after: Instant | None = None, count: Limit = 5
) -> Page[datetime]:
    return whole(request.auth.upcoming(name, after=after, count=count))


@routes.get("/jobs/{path:name}/explain", response=Page[Explanation])
def explain_job(request: Request, name: str, without: str | None = None) -> Page[Explanation]:
    """Where it would run now, or `without` one executor, and why."""
    return whole(request.auth.explain(name, without=without))


@routes.get("/jobs/{path:name}", response=JobView)
def get_job(request: Request, name: str) -> JobView:
    """Its `spec` can be edited and sent back with PUT."""
    return request.auth.job(name)


@routes.put("/jobs/{path:name}", response=ApplyResult)
def save_job(
    request: Request, name: str, body: JobSpec, dry_run: bool = False, if_revision: IfRevision = None
) -> ApplyResult:
    """Make or replace it. Another name in the body renames it, and it keeps its history."""
    return request.auth.save_job(
        body, rename_from=None if name == body.name else name, if_revision=if_revision, dry_run=dry_run
    )


@routes.delete("/jobs/{path:name}", response=None)
def delete_job(request: Request, name: str) -> None:
    """Its history stays."""
    request.auth.delete(name)


@routes.get("/versions", response=Page[VersionView])
def list_versions(
    request: Request, job: str, limit: Limit = USUAL_PAGE, cursor: Cursor = None
) -> Page[VersionView]:
    """Newest first. `job` is any name that it has had, and it may have been deleted."""
    before = key_in(cursor, int)
    versions = [one for one in request.auth.versions(job) if before is None or one.number < before]
    return page(versions, limit, lambda version: version.number)


@routes.post("/versions/restore", response=ApplyResult)
def restore_version(request: Request, body: RestoreRequest, if_revision: IfRevision = None) -> ApplyResult:
    """Save that version as the newest. The name and the pauses stay. A deleted job comes back paused."""
    return request.auth.restore_version(body.job, body.version, if_revision=if_revision)


@routes.post("/batch/pause", response=Page[str])
def pause_jobs(request: Request, body: JobNames) -> Page[str]:
    """All of them, or none. Gives the names of those that were not paused yet."""
    return whole(request.auth.pause(body.jobs))


@routes.post("/batch/resume", response=Page[str])
def resume_jobs(request: Request, body: JobNames) -> Page[str]:
    return whole(request.auth.resume(body.jobs))


@routes.post("/batch/delete", response=Page[str])
def delete_jobs(request: Request, body: JobNames) -> Page[str]:
    return whole(request.auth.delete(body.jobs))


@routes.get("/placements", response=Page[Explanation])
def list_placements(request: Request, job: Annotated[list[str], Query(max_length=200)]) -> Page[Explanation]:
    """Where each of several jobs would run now, by their exact names."""
    return whole(list(request.auth.placements([name for name in job if "\0" not in name]).values()))

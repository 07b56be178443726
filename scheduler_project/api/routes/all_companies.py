"""Listing and acting in every company that the token reaches: a superuser's reaches them all."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Annotated, Any, Generic, TypeVar

from ninja import Query
from pydantic import BaseModel

from scheduler_project.api.access import Request
from scheduler_project.api.routes import executions, files, holds, jobs, one_offs, silences
from scheduler_project.api.shapes import USUAL_PAGE, Cursor, Instant, Limit, Page, Routes, key_in, page, whole
from scheduler_project.facade import Scheduler
from scheduler_project.facade.alerts import AlertView, DeliveryView
from scheduler_project.facade.all_companies.actions import Done
from scheduler_project.facade.all_companies.grid import Grid
from scheduler_project.facade.audit import AuditView
from scheduler_project.facade.execution_views import ExecutionView
from scheduler_project.facade.groups import GroupView
from scheduler_project.facade.holds import HoldEnded, HoldView
from scheduler_project.facade.job_views import JobView, SemaphoreView
from scheduler_project.facade.runs import Replayed
from scheduler_project.facade.silences import SilenceBegun, SilenceEnded, SilenceView
from scheduler_project.facade.tenancy import MemberView, SecretView
from scheduler_project.facade.tokens import TokenView

T = TypeVar("T")

routes = Routes(tags=["all companies"])


class OfCompany(BaseModel, Generic[T]):
    company: str
    items: list[T]


def _across(view: Callable[..., Any]) -> Callable[..., Any]:
    """One company's route, with its parameters, for which `AllCompanies` has the same methods."""

    @wraps(view)
    def in_all_companies(request: Any, **arguments: Any) -> Any:
        request.auth = request.auth.all_companies()
        return view(request, **arguments)

    in_all_companies.__name__ = f"{view.__name__}_in_all_companies"
    return in_all_companies


routes.get("/executions", response=Page[ExecutionView])(_across(executions.list_executions))
routes.get("/approvals", response=Page[ExecutionView])(_across(executions.list_approvals))
routes.get("/dead-letters", response=Page[ExecutionView])(_across(executions.list_dead_letters))
routes.get("/audit", response=Page[AuditView])(_across(executions.list_audit))
routes.post("/dead-letters/replay", response={202: Replayed})(_across(executions.replay_dead_letters))
routes.post("/batch/replay", response={202: Page[ExecutionView]})(_across(executions.replay_executions))
routes.post("/batch/dismiss", response=executions.Dismissed)(_across(executions.dismiss_dead_letters))
routes.post("/jobs/{path:name}/run", response={202: Done[ExecutionView]})(_across(jobs.run_job))
routes.get("/silences", response=Page[SilenceView])(_across(silences.list_silences))
routes.post("/silences", response=Done[SilenceBegun])(_across(silences.begin_silence))
routes.delete("/silences", response=Done[SilenceEnded])(_across(silences.end_silence))


@routes.get("/jobs", response=Page[JobView])
def list_jobs_in_all_companies(
    request: Request,
    search: str = "",
    kind: str | None = None,
    paused: bool | None = None,
    limit: Limit = USUAL_PAGE,
    cursor: Cursor = None,
) -> Page[JobView]:
    """By company and name."""
    found = request.auth.all_companies().jobs(
        search=search, kind=kind, paused=paused, after=key_in(cursor, str), limit=limit + 1
    )
    return page(found, limit, lambda job: f"{job.company}/{job.name}")


@routes.post("/jobs/{path:name}/pause", response=Done[list[str]])
def pause_job_in_all_companies(request: Request, name: str, trigger: str | None = None) -> Done[list[str]]:
    """A company's result is empty if the job was paused there already."""
    return request.auth.all_companies().pause(name, trigger=trigger)


@routes.post("/jobs/{path:name}/resume", response=Done[list[str]])
def resume_job_in_all_companies(request: Request, name: str, trigger: str | None = None) -> Done[list[str]]:
    return request.auth.all_companies().resume(name, trigger=trigger)


@routes.post("/one-offs/cancel", response=Done[bool])
def cancel_one_off_in_all_companies(request: Request, body: one_offs.CancelRequest) -> Done[bool]:
    """A company's result is false if no one-off of that key was waiting there."""
    return request.auth.all_companies().cancel(body.job, key=body.key)


@routes.get("/export", response=dict[str, Any], openapi_extra=files.ALSO_YAML)
def export_all_companies(request: Request, format: files.Format = "json") -> object:
    """One job file with the templates and every company."""
    return files.exported(request.auth.all_companies().export(), format)


@routes.get("/grid", response=Grid)
def get_grid(
    request: Request,
    company: str = "",
    job: str = "",
    only_broken: bool = False,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Limit = USUAL_PAGE,
) -> Grid:
    """Companies by jobs. `company` and `job` may be parts of names."""
    scope = request.auth.all_companies()
    return scope.grid(company=company, job=job, only_broken=only_broken, offset=offset, limit=limit)


@routes.get("/hold", response=Page[HoldView])
def list_holds(request: Request) -> Page[HoldView]:
    return whole(request.auth.all_companies().hold_state())


@routes.put("/hold", response=Done[HoldView])
def begin_hold_in_all_companies(request: Request, body: holds.HoldRequest) -> Done[HoldView]:
    return request.auth.all_companies().hold(body.duration)


@routes.delete("/hold", response=Done[HoldEnded])
def end_hold_in_all_companies(request: Request, skip_until: Instant | None = None) -> Done[HoldEnded]:
    return request.auth.all_companies().end_hold(skip_until=skip_until)


def _of_each(name: str, view: Any, read: Callable[[Scheduler], Iterable[Any]]) -> None:
    def listing(request: Request, limit: Limit = USUAL_PAGE, cursor: Cursor = None) -> Page[OfCompany[Any]]:
        """Each company with its own. `limit` counts companies."""
        each = request.auth.all_companies().each(after=key_in(cursor, str), limit=limit + 1)
        found: list[OfCompany[Any]] = [OfCompany(company=one.company, items=list(read(one))) for one in each]
        return page(found, limit, lambda one: one.company)

    listing.__name__ = f"list_{name.rpartition('/')[2].replace('-', '_')}_in_all_companies"
    routes.get(f"/{name}", response=Page[OfCompany[view]])(listing)


_of_each("semaphores", SemaphoreView, Scheduler.semaphores)
_of_each("alerts", AlertView, Scheduler.alerts)
_of_each("alerts/deliveries", DeliveryView, Scheduler.deliveries)
_of_each("one-offs", ExecutionView, Scheduler.one_offs)
_of_each("members", MemberView, Scheduler.members)
_of_each("groups", GroupView, Scheduler.groups)
_of_each("secrets", SecretView, Scheduler.secrets)
_of_each("tokens", TokenView, Scheduler.tokens)

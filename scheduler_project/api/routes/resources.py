"""What jobs share: semaphores, calendars and secrets."""

from scheduler_project.api.access import Request
from scheduler_project.api.shapes import Body, IfRevision, Page, Routes, whole
from scheduler_project.facade.job_views import ApplyResult, CalendarView, SemaphoreView
from scheduler_project.facade.tenancy import RekeyResult, SecretView
from triggers.specs import CalendarSpec
from triggers.specs.document import Capacity

routes = Routes(tags=["semaphores, calendars and secrets"])


class SemaphoreLimit(Body):
    limit: Capacity


class SecretValue(Body):
    value: str
    connection: bool | None = None


class Rekey(Body):
    check: bool = False


@routes.get("/semaphores", response=Page[SemaphoreView])
def list_semaphores(request: Request) -> Page[SemaphoreView]:
    return whole(request.auth.semaphores())


@routes.put("/semaphores/{path:name}", response=ApplyResult)
def save_semaphore(
    request: Request, name: str, body: SemaphoreLimit, shared: bool = False, if_revision: IfRevision = None
) -> ApplyResult:
    """A `shared` one holds across all companies, and is a superuser's."""
    return request.auth.save_semaphore(name, body.limit, shared=shared, if_revision=if_revision)


@routes.delete("/semaphores/{path:name}", response=None)
def delete_semaphore(request: Request, name: str, shared: bool = False) -> None:
    request.auth.delete_semaphore(name, shared=shared)


@routes.get("/calendars", response=Page[CalendarView])
def list_calendars(request: Request) -> Page[CalendarView]:
    return whole(request.auth.calendars())


@routes.put("/calendars/{path:name}", response=ApplyResult)
def save_calendar(
    request: Request, name: str, body: CalendarSpec, if_revision: IfRevision = None
) -> ApplyResult:
    """The next fires of its triggers move with it."""
    return request.auth.save_calendar(name, body, if_revision=if_revision)


@routes.delete("/calendars/{path:name}", response=None)
def delete_calendar(request: Request, name: str) -> None:
    request.auth.delete_calendar(name)


@routes.get("/secrets", response=Page[SecretView])
def list_secrets(request: Request) -> Page[SecretView]:
    """No route gives a secret's value."""
    return whole(request.auth.secrets())


@routes.put("/secrets/{name}", response=None)
def set_secret(request: Request, name: str, body: SecretValue, if_revision: IfRevision = None) -> None:
    """A `connection` is a URL that the company's readiness route also probes. Left out, one stays one."""
    request.auth.set_secret(name, body.value, connection=body.connection, if_revision=if_revision)


@routes.delete("/secrets/{name}", response=None)
def delete_secret(request: Request, name: str) -> None:
    request.auth.delete_secret(name)


@routes.post("/rekey", response=RekeyResult)
def rekey_secrets(request: Request, body: Rekey) -> RekeyResult:
    """Encrypt every company's secrets with the current `secret_key`. With `check`, change nothing."""
    return request.auth.rekey_secrets(check=body.check)

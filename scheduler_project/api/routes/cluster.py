"""Executors, tags and the forecast. An executor is named by its name or its UUID."""

from scheduler_project.api.access import Request
from scheduler_project.api.shapes import Body, IfRevision, Page, Routes, whole
from scheduler_project.facade.cluster import ExecutorView, TagView
from scheduler_project.facade.explaining import Move
from scheduler_project.facade.forecast import Forecast
from scheduler_project.facade.maintenance import Retirement

routes = Routes(tags=["executors"])


class Maintenance(Body):
    on: bool


class Heir(Body):
    to: str


class Description(Body):
    description: str


class ExecutorName(Body):
    executor: str


@routes.get("/executors", response=Page[ExecutorView])
def list_executors(request: Request) -> Page[ExecutorView]:
    return whole(request.auth.executors())


@routes.put("/executors/{executor}/maintenance", response=None)
def set_maintenance(request: Request, executor: str, body: Maintenance) -> None:
    """In maintenance an executor finishes its runs and takes no more.

    To wait for that, poll `/executors` until its `running` and `waiting` are both 0.
    """
    request.auth.maintenance(executor, body.on)


@routes.post("/executors/{executor}/retire", response=Retirement)
def retire_executor(request: Request, executor: str, body: Heir) -> Retirement:
    """Move its tags and primary roles in every company. Repeat it until its runs end and it is `removed`."""
    return request.auth.retire(executor, to=body.to, wait=False)


@routes.get("/executors/{executor}/moves", response=Page[Move])
def list_moves(request: Request, executor: str) -> Page[Move]:
    """Where its jobs would go without it. Those that would be stranded come first."""
    return whole(request.auth.moves_without(executor))


@routes.patch("/executors/{executor}", response=None)
def describe_executor(
    request: Request, executor: str, body: Description, if_revision: IfRevision = None
) -> None:
    request.auth.describe_executor(executor, body.description, if_revision=if_revision)


@routes.delete("/executors/{executor}", response=None)
def remove_executor(request: Request, executor: str) -> None:
    """It must be offline, and have no tags."""
    request.auth.remove_executor(executor)


@routes.put("/primary", response=None)
def make_primary(request: Request, body: ExecutorName) -> None:
    """It becomes the company's primary, and takes the role back whenever it returns."""
    request.auth.make_primary(body.executor)


@routes.get("/tags", response=Page[TagView])
def list_tags(request: Request) -> Page[TagView]:
    return whole(request.auth.tags())


@routes.put("/tags/{path:name}", response=None)
def bind_tag(request: Request, name: str, body: ExecutorName, if_revision: IfRevision = None) -> None:
    request.auth.bind_tag(name, body.executor, if_revision=if_revision)


@routes.delete("/tags/{path:name}", response=None)
def delete_tag(request: Request, name: str) -> None:
    request.auth.delete_tag(name)


@routes.get("/forecast", response=Forecast)
def get_forecast(request: Request, hours: int = 24, without: str | None = None) -> Forecast:
    """The load to come on each executor and semaphore, as things are or `without` one executor."""
    return request.auth.forecast(hours=hours, without=without)

"""Executors and tags."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from executors.errors import NotFound
from scheduler_project.console.pages import action, go_to, page, typed
from scheduler_project.console.scheduler import ConsoleScheduler

MOST_MOVES = 200


def executors(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    return page(request, "executors", _("Executors"), executors=scheduler.executors())


def maintenance_preview(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> HttpResponse:
    executor = next((one for one in scheduler.executors() if one.uuid == uuid), None)
    if executor is None:
        raise NotFound(_("There is no such executor."))
    moves = scheduler.moves_without(str(uuid))
    stranded = sum(move.to is None for move in moves)
    return page(
        request,
        "maintenance",
        _("Take %(name)s out") % {"name": executor.name},
        executor=executor,
        moves=moves[:MOST_MOVES],
        unlisted=len(moves[MOST_MOVES:]),
        stranded=stranded,
        moved=len(moves) - stranded,
    )


@action
def maintenance(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> HttpResponse:
    on = typed(request, "on") == "1"
    scheduler.maintenance(str(uuid), on)
    messages.success(
        request, _("It finishes its runs and takes no more.") if on else _("It is back in service.")
    )
    return go_to(scheduler, "executors")


@action
def make_primary(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> str:
    scheduler.make_primary(str(uuid))
    return _("It is this company's primary whenever it is available.")


@action
def describe(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> str:
    scheduler.describe_executor(str(uuid), typed(request, "description"))
    return _("Saved.")


@action
def remove(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> str:
    scheduler.remove_executor(str(uuid))
    return _("Removed.")


def tags(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    serving = [one for one in scheduler.executors() if not one.serves or scheduler.company in one.serves]
    return page(request, "tags", _("Tags"), tags=scheduler.tags(), executors=serving)


@action
def bind_tag(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.bind_tag(typed(request, "name"), typed(request, "executor"))
    return _("Saved.")


@action
def delete_tag(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.delete_tag(typed(request, "name"))
    return _("Removed.")

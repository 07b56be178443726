"""Executors and tags."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from executors.errors import NotFound
from executors.models import ExecutorStatus
from orchestration.scheduling.tag_uses import TagUses
from scheduler_project.console.pages import action, go_to, page, revision, typed
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.cluster import ExecutorView

MOST_MOVES = 200


def executors(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    return page(request, "executors", _("Executors"), executors=scheduler.executors())


def maintenance_preview(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> HttpResponse:
    executor = _among(scheduler.executors(), uuid)
    moves = scheduler.moves_without(str(uuid))
    # A job may be listed several times: for each step, and for each trigger that has tags of its own.
    jobs = {(move.company, move.step_of or move.job) for move in moves}
    stranded = {(move.company, move.step_of or move.job) for move in moves if move.to is None}
    return page(
        request,
        "maintenance",
        _("Take %(name)s out") % {"name": executor.name},
        executor=executor,
        moves=moves[:MOST_MOVES],
        unlisted=len(moves[MOST_MOVES:]),
        stranded=len(stranded),
        moved=len(jobs - stranded),
    )


@action
def maintenance(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> HttpResponse:
    on = typed(request, "on") == "1"
    scheduler.maintenance(str(uuid), on)
    messages.success(
        request, _("It finishes its runs and takes no more.") if on else _("It is back in service.")
    )
    return go_to(scheduler, "executors")


def retire_preview(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> HttpResponse:
    scheduler.require_right_to_manage_executors()
    everyone = scheduler.executors()
    executor = _among(everyone, uuid)
    return page(
        request,
        "retire",
        _("Retire %(name)s") % {"name": executor.name},
        executor=executor,
        roles=sorted({*executor.primary_of, *executor.chosen_primary_of}),
        heirs=[one for one in everyone if one.status == ExecutorStatus.ONLINE and one.uuid != uuid],
    )


@action
def retire(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> HttpResponse:
    left = scheduler.retire(str(uuid), to=typed(request, "to"), wait=False).runs_left
    if left:
        text = ngettext(
            "Its tags and roles have moved. It still has %(count)s run: retire it again afterwards.",
            "Its tags and roles have moved. It still has %(count)s runs: retire it again afterwards.",
            left,
        )
        messages.warning(request, text % {"count": left})
    else:
        messages.success(request, _("Its tags and roles have moved, and it is removed."))
    return go_to(scheduler, "executors")


@action
def make_primary(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> str:
    scheduler.make_primary(str(uuid))
    return _("It is this company's primary whenever it is available.")


@action
def describe(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> str:
    scheduler.describe_executor(str(uuid), typed(request, "description"), if_revision=revision(request))
    return _("Saved.")


@action
def remove(request: HttpRequest, scheduler: ConsoleScheduler, uuid: UUID) -> str:
    scheduler.remove_executor(str(uuid))
    return _("Removed.")


def tags(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    serving = [one for one in scheduler.executors() if not one.serves or scheduler.company in one.serves]
    uses = scheduler.tag_uses() if scheduler.actor.superuser else {}
    rows = [(tag, _removal_question(uses.get(tag.name, TagUses()))) for tag in scheduler.tags()]
    return page(request, "tags", _("Tags"), tags=rows, executors=serving)


@action
def bind_tag(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.bind_tag(typed(request, "name"), typed(request, "executor"), if_revision=revision(request))
    return _("Saved.")


@action
def delete_tag(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.delete_tag(typed(request, "name"))
    return _("Removed.")


def _among(executors: list[ExecutorView], uuid: UUID) -> ExecutorView:
    if found := next((one for one in executors if one.uuid == uuid), None):
        return found
    raise NotFound(_("There is no such executor."))


def _removal_question(uses: TagUses) -> str:
    consequences = {
        ngettext(
            "%(count)s job will have nowhere to run.",
            "%(count)s jobs will have nowhere to run.",
            uses.stranded,
        ): uses.stranded,
        ngettext(
            "%(count)s job will run on the primary.",
            "%(count)s jobs will run on the primary.",
            uses.to_primary,
        ): uses.to_primary,
        ngettext(
            "%(count)s job will use its other tags.",
            "%(count)s jobs will use their other tags.",
            uses.with_other_tags,
        ): uses.with_other_tags,
    }
    said = [text % {"count": count} for text, count in consequences.items() if count]
    return " ".join([_("Remove this tag?"), *(said or [_("No job names it.")])])

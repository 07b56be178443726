"""Semaphores, with their holders and waiters."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from scheduler_project.console.pages import action, number, page, revision, typed
from scheduler_project.console.scheduler import ConsoleScheduler

MOST_WAITERS = 200


def listing(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    queues = scheduler.semaphore_queues(MOST_WAITERS)
    rows = [(one, queues.get(one.name), one.in_use - len(one.holders)) for one in scheduler.semaphores()]
    return page(
        request, "semaphores", _("Semaphores"), rows=rows, multi_tenant=settings.AGENDA.multi_tenant_enabled
    )


@action
def save(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.save_semaphore(
        typed(request, "name"),
        number(typed(request, "limit")),
        shared=bool(typed(request, "shared")),
        if_revision=revision(request),
    )
    return _("Saved.")


@action
def delete(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.delete_semaphore(typed(request, "name"), shared=bool(typed(request, "shared")))
    return _("Removed.")

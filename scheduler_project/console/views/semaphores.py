"""Semaphores, with their holders and waiters."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from scheduler_project.console.pages import action, number, page, revision, typed
from scheduler_project.console.scheduler import ConsoleScheduler

MOST_WAITERS = 200


def listing(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    queues = scheduler.semaphore_queues(MOST_WAITERS)
    rows = [(semaphore, queues.get(semaphore.name)) for semaphore in scheduler.semaphores()]
    return page(request, "semaphores", _("Semaphores"), rows=rows)


@action
def save(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.save_semaphore(
        typed(request, "name"), number(typed(request, "limit")), if_revision=revision(request)
    )
    return _("Saved.")


@action
def delete(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.delete_semaphore(typed(request, "name"))
    return _("Removed.")

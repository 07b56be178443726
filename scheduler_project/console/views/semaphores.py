"""Semaphores, with their holders and waiters."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from scheduler_project.console.desk import Desk
from scheduler_project.console.pages import action, number, page, typed

MOST_WAITERS = 200


def listing(request: HttpRequest, desk: Desk) -> HttpResponse:
    lines = desk.semaphore_lines(MOST_WAITERS)
    rows = [(semaphore, lines.get(semaphore.name)) for semaphore in desk.semaphores()]
    return page(request, "semaphores", _("Semaphores"), rows=rows)


@action
def save(request: HttpRequest, desk: Desk) -> str:
    desk.save_semaphore(typed(request, "name"), number(typed(request, "limit")))
    return _("Saved.")


@action
def delete(request: HttpRequest, desk: Desk) -> str:
    desk.delete_semaphore(typed(request, "name"))
    return _("Removed.")

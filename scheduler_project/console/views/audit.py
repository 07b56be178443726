"""Who did what, and through which front."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from scheduler_project.console.pages import number, page, typed
from scheduler_project.console.scheduler import ConsoleScheduler

PAGE_SIZE = 50


def listing(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    found = scheduler.audit(limit=PAGE_SIZE + 1, before=number(typed(request, "before") or "0"))
    following = found[PAGE_SIZE - 1].id if found[PAGE_SIZE:] else None
    return page(request, "audit", _("Audit"), entries=found[:PAGE_SIZE], following=following)

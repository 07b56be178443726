"""History as a list and as a file, and the dead letters."""

import csv
from datetime import datetime

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from executors.errors import Refused
from orchestration.runtime.connection_pool import give_back
from scheduler_project.console.forms.history import HistoryFilter
from scheduler_project.console.pages import action, chosen, number, page, typed
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.execution_views import ExecutionView

PAGE_SIZE = 50
MOST_EXPORTED = 10_000
_COLUMNS = (
    *("id", "job", "status", "reason", "scheduled_at", "started_at", "finished_at"),
    *("duration", "executor", "tag", "attempt", "exit_code"),
)


def listing(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    form = HistoryFilter(request.GET, [one.name for one in scheduler.executors()])
    found = []
    if form.is_valid():
        with form.showing_refusals():
            found = scheduler.history(
                **form.cleaned_data, before=typed(request, "before"), limit=PAGE_SIZE + 1
            )
    return _page_of(request, "history", found, form=form, most_exported=MOST_EXPORTED)


def dead_letters(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    return _page_of(
        request, "dead_letters", scheduler.dead_letters(before=typed(request, "before"), limit=PAGE_SIZE + 1)
    )


def export(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    form = HistoryFilter(request.GET, [])
    if not form.is_valid():
        raise Refused(_("The filter is not valid. Go back and correct it."))
    response = HttpResponse(
        # Without the mark, Excel reads UTF-8 as the system's code page.
        "\ufeff",
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="history-{scheduler.company}.csv"'},
    )
    writer = csv.writer(response, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    rows = scheduler.history(**form.cleaned_data, limit=MOST_EXPORTED)
    give_back()
    for row in rows:
        writer.writerow(_cell(getattr(row, column)) for column in _COLUMNS)
    return response


@action
def replay(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    count = len(scheduler.replay(*map(number, chosen(request, "execution"))))
    return ngettext("%(count)s execution will run again.", "%(count)s executions will run again.", count) % {
        "count": count
    }


@action
def dismiss(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    count = scheduler.dismiss(*map(number, chosen(request, "execution")))
    return ngettext("%(count)s dead letter dismissed.", "%(count)s dead letters dismissed.", count) % {
        "count": count
    }


def _page_of(
    request: HttpRequest, template: str, found: list[ExecutionView], **context: object
) -> HttpResponse:
    following = found[PAGE_SIZE - 1].cursor if found[PAGE_SIZE:] else None
    return page(request, template, _("History"), executions=found[:PAGE_SIZE], following=following, **context)


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return timezone.localtime(value).isoformat(timespec="seconds")
    if not isinstance(value, str):
        return value
    # Spreadsheets in Portuguese split at semicolons, whatever the quotes, so a formula may also start there.
    return ";".join(
        f"'{part}" if part.lstrip(' \t\r\n"').startswith(("=", "+", "-", "@")) else part
        for part in " ".join(value.splitlines()).split(";")
    )

"""History as a list and as a file, and the dead letters."""

import csv
from datetime import datetime

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from executors.errors import Forbidden, Refused
from orchestration.runtime.connection_pool import give_back
from scheduler_project.console.forms.history import DeadLetterFilter, HistoryFilter
from scheduler_project.console.pages import action, chosen, number, page, typed
from scheduler_project.console.refusals import in_words
from scheduler_project.console.scheduler import ConsoleAllCompanies, ConsoleScope
from scheduler_project.facade.runs import MOST_REPLAYED_BY_A_REQUEST

PAGE_SIZE = 50
MOST_EXPORTED = 10_000
MOST_REFUSALS_TOLD = 5
_COLUMNS = (
    *("id", "job", "status", "reason", "scheduled_at", "started_at", "finished_at"),
    *("duration", "executor", "tag", "attempt", "exit_code"),
)


def listing(request: HttpRequest, scheduler: ConsoleScope) -> HttpResponse:
    return _filtered(request, scheduler, HistoryFilter, "history")


def dead_letters(request: HttpRequest, scheduler: ConsoleScope) -> HttpResponse:
    return _filtered(request, scheduler, DeadLetterFilter, "dead_letters")


def export(request: HttpRequest, scheduler: ConsoleScope) -> HttpResponse:
    form = HistoryFilter(request.GET, [])
    if not form.is_valid():
        raise Refused(_("The filter is not valid. Go back and correct it."))
    if isinstance(scheduler, ConsoleAllCompanies):
        name, columns = "all-companies", ["company", *_COLUMNS]
    else:
        name, columns = scheduler.company, list(_COLUMNS)
    response = HttpResponse(
        # Without the mark, Excel reads UTF-8 as the system's code page.
        "\ufeff",
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="history-{name}.csv"'},
    )
    writer = csv.writer(response, quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    rows = scheduler.search_history(**form.arguments(), limit=MOST_EXPORTED)
    give_back()
    for row in rows:
        writer.writerow(_cell(getattr(row, column)) for column in columns)
    return response


@action
def replay(request: HttpRequest, scheduler: ConsoleScope) -> str:
    """Each by itself, so that one whose job was deleted does not hold back the rest."""
    keys, refusals = sorted(set(map(number, chosen(request, "execution")))), []
    for key in keys:
        try:
            scheduler.replay(key)
        except Forbidden:
            raise
        except Refused as refusal:
            refusals.append(in_words(refusal))
    count, refused = len(keys) - len(refusals), " ".join(refusals[:MOST_REFUSALS_TOLD])
    if untold := len(refusals[MOST_REFUSALS_TOLD:]):
        refused += " " + _("And %(count)s more.") % {"count": untold}
    if not count:
        raise Refused(refused)
    if refused:
        messages.warning(request, refused)
    return ngettext("%(count)s execution will run again.", "%(count)s executions will run again.", count) % {
        "count": count
    }


@action
def replay_no_handler(request: HttpRequest, scheduler: ConsoleScope) -> str:
    count = scheduler.replay_dead_letters(status="NO_JOBINFO", limit=MOST_REPLAYED_BY_A_REQUEST).replayed
    return ngettext("%(count)s execution will run again.", "%(count)s executions will run again.", count) % {
        "count": count
    }


@action
def dismiss(request: HttpRequest, scheduler: ConsoleScope) -> str:
    count = scheduler.dismiss(*map(number, chosen(request, "execution")))
    return ngettext("%(count)s dead letter dismissed.", "%(count)s dead letters dismissed.", count) % {
        "count": count
    }


def _filtered(
    request: HttpRequest, scheduler: ConsoleScope, kind: type[HistoryFilter], template: str
) -> HttpResponse:
    form, found = kind(request.GET, scheduler.executor_names()), []
    if form.is_valid():
        with form.showing_refusals():
            found = scheduler.search_history(
                **form.arguments(), before=typed(request, "before"), limit=PAGE_SIZE + 1
            )
    return page(
        request,
        template,
        _("History"),
        form=form,
        executions=found[:PAGE_SIZE],
        following=found[PAGE_SIZE - 1].cursor if found[PAGE_SIZE:] else None,
        most_exported=MOST_EXPORTED,
    )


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

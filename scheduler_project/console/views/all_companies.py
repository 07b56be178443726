"""The screens that only "All companies" has. For history and the audit trail, one company's serve."""

from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from executors.models import Role
from scheduler_project.console.forms.holds import EndHoldForm, HoldForm
from scheduler_project.console.pages import action, chosen, go_to, number, page, typed
from scheduler_project.console.scheduler import ConsoleAllCompanies
from scheduler_project.console.templatetags.companies import some
from scheduler_project.console.views.now import ROWS
from scheduler_project.facade.all_companies.actions import Done

PAGE_SIZE = 50
MOST_COMPANIES_AT_HOME = 15
MOST_DEAD_LETTERS = 10_000


def now(request: HttpRequest, scheduler: ConsoleAllCompanies) -> HttpResponse:
    broken = scheduler.grid(only_broken=True, limit=MOST_COMPANIES_AT_HOME)
    jobs = sorted((job for job in broken.jobs if job.broken), key=lambda job: -job.broken)
    a_day_ago = timezone.now() - timedelta(hours=24)
    latest = scheduler.search_history(went_wrong=True, limit=ROWS)
    return page(
        request,
        "all_companies/now",
        _("All companies"),
        grid=broken,
        broken_jobs=jobs[:ROWS],
        more_jobs=len(jobs) > ROWS,
        broken_companies=[
            (company, [name for name, cell in company.cells.items() if cell.broken])
            for company in broken.companies
        ],
        more_companies=broken.total - len(broken.companies),
        latest=[one for one in latest if one.finished_at and one.finished_at >= a_day_ago],
        service=scheduler.service(),
        on_hold=scheduler.on_hold(),
        stalled_since=scheduler.stalled_since(),
        approvals=scheduler.to_approve(ROWS),
        runs=scheduler.running(ROWS),
        dead_letters=scheduler.count_dead_letters(MOST_DEAD_LETTERS),
        most_dead_letters=MOST_DEAD_LETTERS,
    )


def grid(request: HttpRequest, scheduler: ConsoleAllCompanies) -> HttpResponse:
    offset = number(typed(request, "after") or "0")
    found = scheduler.grid(
        company=typed(request, "company"),
        job=typed(request, "job"),
        only_broken=bool(typed(request, "broken")),
        offset=offset,
        limit=PAGE_SIZE,
    )
    return page(request, "all_companies/grid", _("Grid"), grid=found, following=_next(offset, found.total))


def jobs(request: HttpRequest, scheduler: ConsoleAllCompanies) -> HttpResponse:
    offset, found = number(typed(request, "after") or "0"), scheduler.job_standings(typed(request, "q"))
    shown = found[offset : offset + PAGE_SIZE]
    return page(request, "all_companies/jobs", _("Jobs"), jobs=shown, following=_next(offset, len(found)))


@action
def run(request: HttpRequest, scheduler: ConsoleAllCompanies) -> str:
    done = noting_the_barred(request, scheduler.run(typed(request, "job")))
    count = len(done.results)
    told = ngettext("It will run in %(count)s company.", "It will run in %(count)s companies.", count)
    return told % {"count": count}


@action
def pause(request: HttpRequest, scheduler: ConsoleAllCompanies) -> str:
    done = noting_the_barred(request, scheduler.pause(chosen(request, "job")))
    if not (count := sum(map(bool, done.results.values()))):
        return _("It was paused already.")
    return ngettext("Paused in %(count)s company.", "Paused in %(count)s companies.", count) % {
        "count": count
    }


@action
def resume(request: HttpRequest, scheduler: ConsoleAllCompanies) -> str:
    done = noting_the_barred(request, scheduler.resume(chosen(request, "job")))
    if not (count := sum(map(bool, done.results.values()))):
        return _("It was not paused.")
    told = ngettext("Resumed in %(count)s company.", "Resumed in %(count)s companies.", count)
    return told % {"count": count}


def hold(request: HttpRequest, scheduler: ConsoleAllCompanies) -> HttpResponse:
    scheduler.require(Role.OPERATOR)
    form = HoldForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with form.showing_refusals():
            noting_the_barred(request, scheduler.hold(form.cleaned_data["duration"]))
            return go_to(scheduler, "now")
    return page(request, "all_companies/hold", _("Put all on hold"), form=form, on_hold=scheduler.on_hold())


def end_hold(request: HttpRequest, scheduler: ConsoleAllCompanies) -> HttpResponse:
    scheduler.require(Role.OPERATOR)
    form = EndHoldForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with form.showing_refusals():
            ended = noting_the_barred(request, scheduler.end_hold(**form.cleaned_data)).results.values()
            count, skipped = sum(one.was_on for one in ended), sum(one.skipped for one in ended)
            messages.success(request, _("Holds ended: %(count)s.") % {"count": count})
            if skipped:
                told = ngettext("%(count)s execution skipped.", "%(count)s executions skipped.", skipped)
                messages.success(request, told % {"count": skipped})
            return go_to(scheduler, "now")
    return page(request, "all_companies/end_hold", _("End all holds"), form=form, on_hold=scheduler.on_hold())


def noting_the_barred(request: HttpRequest, done: Done[Any]) -> Done[Any]:
    if done.not_allowed:
        told = _("Nothing was changed where you are only a viewer: %(companies)s.")
        messages.warning(request, told % {"companies": some(done.not_allowed)})
    return done


def _next(offset: int, total: int) -> int | None:
    return offset + PAGE_SIZE if offset + PAGE_SIZE < total else None

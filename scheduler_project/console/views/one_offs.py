"""The one-off runs that are to come: their list, asking for one, and cancelling one."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from executors.errors import Refused
from executors.models import Role
from scheduler_project.console.forms.runs import OneOffForm
from scheduler_project.console.pages import action, go_to, number, page, tell_warnings, typed
from scheduler_project.console.refusals import in_words
from scheduler_project.console.scheduler import ConsoleScheduler

PAGE_SIZE = 50


def listing(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    """With no filter, a line for each job, since one job's may fill thousands of pages."""
    job, key, after = (typed(request, name) for name in ("job", "key", "after"))
    if not (job or key):
        jobs = scheduler.one_offs_by_job(PAGE_SIZE + 1, after)
        last_job = jobs[PAGE_SIZE - 1].job if jobs[PAGE_SIZE:] else None
        return page(request, "one_offs", _("History"), jobs=jobs[:PAGE_SIZE], following=last_job)
    try:
        found = scheduler.one_offs(job, key=key, limit=PAGE_SIZE + 1, after=number(after) if after else None)
    except Refused as refusal:
        return page(request, "one_offs", _("History"), job_name=job, key=key, fault=in_words(refusal))
    last = found[PAGE_SIZE - 1].id if found[PAGE_SIZE:] else None
    return page(
        request, "one_offs", _("History"), job_name=job, key=key, one_offs=found[:PAGE_SIZE], following=last
    )


def schedule(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    scheduler.require(Role.OPERATOR)
    form = OneOffForm(request.POST or None, initial={"job": typed(request, "job")})
    if form.is_valid():
        with form.showing_refusals():
            given = form.cleaned_data
            asked = scheduler.run(given["job"], given["params"], at=given["at"], key=given["key"] or None)
            messages.success(request, _("It is scheduled."))
            tell_warnings(request, scheduler.param_warnings(given["params"]))
            return go_to(scheduler, "execution", asked.id)
    return page(request, "run_later", _("Run later"), form=form)


@action
def cancel(request: HttpRequest, scheduler: ConsoleScheduler, key: int) -> str:
    scheduler.cancel_one_off(key)
    return _("It will not run.")

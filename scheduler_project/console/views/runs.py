"""Running a job by hand: now, with other parameters, or for past slots."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from executors.models import Role
from scheduler_project.console.editing import job_of
from scheduler_project.console.forms.runs import BackfillForm, RunForm
from scheduler_project.console.pages import action, chosen, go_to, page, tell_warnings
from scheduler_project.console.scheduler import ConsoleScheduler


@action
def run(request: HttpRequest, scheduler: ConsoleScheduler) -> str | HttpResponse:
    with transaction.atomic():
        started = [scheduler.run(job) for job in chosen(request, "job")]
    if started[1:]:
        return _("%(count)s jobs were asked to run.") % {"count": len(started)}
    return go_to(scheduler, "execution", started[0].id)


def run_with(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    scheduler.require(Role.OPERATOR)
    job = job_of(request, scheduler)
    form = RunForm(request.POST or None, initial={"params": job.spec.params})
    if form.is_valid():
        with form.showing_refusals():
            params = form.cleaned_data["params"]
            started = scheduler.run(job.name, params)
            tell_warnings(request, scheduler.param_warnings(params))
            return go_to(scheduler, "execution", started.id)
    return page(request, "run_with", _("Run with other parameters"), job=job, form=form)


def backfill(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    scheduler.require(Role.OPERATOR)
    job, form, slots = job_of(request, scheduler), BackfillForm(request.POST or None), None
    if form.is_valid():
        with form.showing_refusals():
            slots = scheduler.backfill(job.name, **form.cleaned_data, dry_run="confirm" not in request.POST)
    runs = sum(slot.will_run for slot in slots or ())
    if slots is not None and "confirm" in request.POST:
        told = ngettext("%(count)s slot is queued.", "%(count)s slots are queued.", runs)
        messages.success(request, told % {"count": runs})
        return go_to(scheduler, "history", job=job.name)
    doomed = sum(slot.likely_skipped for slot in slots or ())
    return page(request, "backfill", _("Backfill"), job=job, form=form, slots=slots, runs=runs, doomed=doomed)

"""The job editor, and the preview of a schedule as it is typed."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from executors.errors import Refused
from executors.models import Role
from scheduler_project.console.forms.job import JobForm
from scheduler_project.console.forms.trigger import TriggerForm
from scheduler_project.console.pages import go_to, language, page, typed
from scheduler_project.console.refusals import in_words, translated
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.job_views import JobView
from triggers.schedules.zones import known_zones, zone_label

PREVIEWED_RUNS = 10


def new(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    return _editor(request, scheduler, None)


def edit(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    return _editor(request, scheduler, scheduler.job(request.GET.get("name", "")))


def preview(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    calendars = [one.name for one in scheduler.calendars()]
    form = TriggerForm(request.POST, prefix=typed(request, "prefix"), calendars=calendars)
    context: dict[str, object] = {}
    if not form.is_valid():
        context["fault"] = next(iter(form.errors.values()))[0]
    else:
        try:
            context["preview"] = found = scheduler.preview(form.as_data(), PREVIEWED_RUNS, language())
            context["zone"] = zone_label(found.timezone)
            context["warnings"] = list(map(translated, found.warnings))
            context["spread"] = form.cleaned_data["spread"]
        except Refused as refusal:
            context["fault"] = in_words(refusal)
    return render(request, "console/parts/preview.html", context)


def _editor(request: HttpRequest, scheduler: ConsoleScheduler, job: JobView | None) -> HttpResponse:
    scheduler.require(Role.ADMIN)
    form = JobForm(request.POST or None, scheduler, job.spec if job else None)
    if form.is_valid():
        with form.showing_refusals():
            saved = scheduler.save_job(
                form.as_data(), rename_from=job.name if job else None, must_be_new=job is None
            )
            messages.success(request, _("Saved."))
            for warning in saved.warnings:
                messages.warning(request, translated(warning))
            return go_to(scheduler, "job", name=form.cleaned_data["name"])
    return page(
        request,
        "editor",
        _("Edit %(name)s") % {"name": job.name} if job else _("New job"),
        job=job,
        form=form,
        handlers=scheduler.offered_handlers(),
        tags=scheduler.tags(),
        zones=known_zones(),
    )

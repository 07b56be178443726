"""The job editor, and the preview of a schedule as it is typed."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from executors.errors import NotFound, Refused
from executors.models import Role
from scheduler_project.console.editing import conflict_of, job_of, opened_with, signed
from scheduler_project.console.forms.job import JobForm, as_in_a_file, editable
from scheduler_project.console.forms.trigger import TriggerForm
from scheduler_project.console.pages import go_to, language, number, page, tell_saved, typed
from scheduler_project.console.refusals import in_words, translated
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.job_views import JobView
from triggers.differences import Definition, canonical, without_pauses
from triggers.schedules.zones import known_zones, zone_label
from triggers.specs import JobSpec
from triggers.specs.steps import MOST_STEPS

PREVIEWED_RUNS = 10


def new(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    return _editor(request, scheduler, None)


def edit(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    try:
        job = job_of(request, scheduler)
    except NotFound:
        if "opened" not in request.POST:
            raise
        job = None
    return _editor(request, scheduler, job)


def preview(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    calendars = [one.name for one in scheduler.calendars()]
    form = TriggerForm(request.POST, prefix=typed(request, "prefix"), calendars=calendars)
    context: dict[str, object] = {}
    if not form.is_valid():
        context["fault"] = next(iter(form.errors.values()))[0]
    else:
        is_new = form.cleaned_data["place"] is None
        job_id = None if is_new else number(typed(request, "job_id") or "0")
        try:
            context["preview"] = found = scheduler.preview(form.as_data(), PREVIEWED_RUNS, language(), job_id)
            context["zone"] = zone_label(found.timezone)
            context["warnings"] = list(map(translated, found.warnings))
            context["spread"] = form.cleaned_data["spread"]
        except Refused as refusal:
            context["fault"] = in_words(refusal)
    return render(request, "console/parts/preview.html", context)


def _editor(request: HttpRequest, scheduler: ConsoleScheduler, job: JobView | None) -> HttpResponse:
    scheduler.require(Role.ADMIN)
    stored = editable(job.spec, (one.id for one in job.triggers if not one.declared_in_code)) if job else {}
    opened, conflict = opened_with(request, stored), None
    if job and _shown_part(opened) == _shown_part(stored):
        opened = stored
    form = JobForm(request.POST or None, scheduler, opened)
    if form.is_valid():
        with form.showing_refusals():
            if job is None and "job_id" in request.POST:
                raise Refused(_("This job was deleted meanwhile. Save again to make it anew."))
            if job is None or opened is stored:
                saved = scheduler.save_job(
                    form.as_data(),
                    rename_from=job.name if job else None,
                    must_be_new=job is None,
                    if_revision=job.revision if job else None,
                )
                tell_saved(request, saved, _("Saved."))
                return go_to(scheduler, "job", name=form.cleaned_data["name"])
            conflict = conflict_of(opened, form.as_editable(), stored, JobSpec.parse, as_in_a_file)
            form, opened = JobForm(None, scheduler, stored, conflict.merged), stored
    return page(
        request,
        "editor",
        _("Edit %(name)s") % {"name": job.name} if job else _("New job"),
        job=job,
        form=form,
        opened=signed(opened) if opened else None,
        conflict=conflict,
        handlers=scheduler.offered_handlers(),
        tags=scheduler.tags(),
        zones=known_zones(),
        most_steps=MOST_STEPS,
    )


def _shown_part(job: Definition) -> str:
    """The form has neither pauses nor alerts, and a save leaves those as they are stored."""
    return canonical(without_pauses(as_in_a_file(job)) | {"alerts": None})

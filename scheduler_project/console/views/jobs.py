"""The list of jobs, one job, and what is done to several at once."""

from itertools import count

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from executors.errors import NotFound
from scheduler_project.console.pages import action, chosen, go_to, is_refresh, page, typed
from scheduler_project.console.scheduler import ConsoleScheduler, ConsoleScope
from scheduler_project.console.step_drawings import drawing_of_job
from scheduler_project.facade.activity import usual_duration
from triggers.models import Kind

PAGE_SIZE = 50


def listing(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    found = scheduler.jobs(
        search=typed(request, "q"),
        kind=typed(request, "kind"),
        paused={"paused": True, "active": False}.get(typed(request, "state")),
        after=typed(request, "after"),
        limit=PAGE_SIZE + 1,
    )
    jobs = found[:PAGE_SIZE]
    results, places = (
        scheduler.recent_results([job.id for job in jobs]),
        scheduler.placements([job.name for job in jobs]),
    )
    return page(
        request,
        "jobs",
        _("Jobs"),
        rows=[(job, results[job.id], places.get(job.name)) for job in jobs],
        following=jobs[-1].name if found[PAGE_SIZE:] else None,
        kinds=Kind.choices,
    )


def names(request: HttpRequest, scheduler: ConsoleScope) -> HttpResponse:
    """With `steps`, a slash brings up those too."""
    text = typed(request, "q")
    with_steps = "/" in text and bool(typed(request, "steps"))
    return JsonResponse({"names": scheduler.job_names(text, 20, with_steps=with_steps)})


def detail(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    """The name of a step leads to its job, and that of a bare handler to its one-offs."""
    name = typed(request, "name")
    try:
        job = scheduler.job(name)
    except NotFound:
        if owner := scheduler.job_of_step(name):
            return go_to(scheduler, "job", name=owner)
        try:
            job = scheduler.followed_job(name)
        except NotFound:
            if scheduler.is_bare_handler(name):
                return go_to(scheduler, "one_offs", job=name)
            raise
        if not is_refresh(request):
            messages.warning(request, _("“%(old)s” is now named “%(new)s”.") % {"old": name, "new": job.name})
        return go_to(scheduler, "job", name=job.name)
    results, steps = scheduler.recent_results([job.id])[job.id], job.spec.steps or ()
    explanations = scheduler.explain(job.name)
    of_steps = {one.job: one for one in explanations if one.job != job.name}
    one_offs = scheduler.one_offs(job.name, limit=10)
    next_runs = [job.next_run, one_offs[0].due_at if one_offs and not job.paused else None]
    return page(
        request,
        "job",
        job.name,
        job=job,
        results=results,
        usual=usual_duration(results),
        executions=[one for one in scheduler.history(job.name, limit=12) if not one.is_to_come],
        one_offs=one_offs,
        next_run=min(filter(None, next_runs), default=None),
        upcoming=scheduler.upcoming(job.name),
        explanations=[one for one in explanations if one.job == job.name],
        steps=[(step, of_steps.get(f"{job.name}/{step.name}")) for step in steps],
        drawing=drawing_of_job(steps) if steps else None,
        changes=scheduler.audit(job=job.name, limit=5),
        silences=scheduler.silences(job.name),
    )


@action
def pause(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    trigger = typed(request, "trigger") or None
    changed = len(scheduler.pause(chosen(request, "job"), trigger=trigger))
    if trigger:
        return _("The trigger is paused.")
    return ngettext("%(count)s job paused.", "%(count)s jobs paused.", changed) % {"count": changed}


@action
def resume(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    trigger = typed(request, "trigger") or None
    resumed = scheduler.resume(chosen(request, "job"), trigger=trigger)
    if trigger:
        return _("The trigger is resumed.")
    if still := scheduler.with_only_paused_triggers(resumed):
        told = _(
            "All the triggers of %(names)s are still paused, each by itself. Resume again to start them."
        )
        messages.warning(request, told % {"names": ", ".join(still[:10]) + ("…" if still[10:] else "")})
    changed = len(resumed)
    return ngettext("%(count)s job resumed.", "%(count)s jobs resumed.", changed) % {"count": changed}


@action
def clone(request: HttpRequest, scheduler: ConsoleScheduler) -> str | HttpResponse:
    copies = []
    with transaction.atomic():
        for job in chosen(request, "job"):
            copies.append(_free_name(scheduler, scheduler.job(job).name))
            scheduler.clone(job, copies[-1])
    told = ngettext(
        "%(count)s copy made. It is paused.", "%(count)s copies made. They are paused.", len(copies)
    )
    if copies[1:]:
        return told % {"count": len(copies)}
    messages.success(request, told % {"count": 1})
    return go_to(scheduler, "edit_job", name=copies[0])


@action
def delete(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    deleted = len(scheduler.delete(chosen(request, "job")))
    told = ngettext(
        "%(count)s job deleted. History stays.", "%(count)s jobs deleted. History stays.", deleted
    )
    messages.success(request, told % {"count": deleted})
    return go_to(scheduler, "jobs")


def _free_name(scheduler: ConsoleScheduler, name: str) -> str:
    stem = _("%(name)s-copy") % {"name": name[:180]}
    taken = set(scheduler.job_names(stem, 1000))
    return next(copy for n in count(1) if (copy := f"{stem}-{n}" if n > 1 else stem) not in taken)

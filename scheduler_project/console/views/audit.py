"""Who did what, and each version of a job."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from executors.errors import NotFound
from scheduler_project.console.forms.audit import AuditFilter
from scheduler_project.console.pages import action, go_to, number, page, revision, tell_saved, typed
from scheduler_project.console.scheduler import ConsoleScheduler, ConsoleScope
from scheduler_project.facade.revisions import ABSENT

PAGE_SIZE = 50
VERSIONS_A_PAGE = 20


def listing(request: HttpRequest, scheduler: ConsoleScope) -> HttpResponse:
    form, before = AuditFilter(request.GET), number(typed(request, "before") or "0")
    found = (
        scheduler.audit(**form.cleaned_data, limit=PAGE_SIZE + 1, before=before) if form.is_valid() else []
    )
    following = found[PAGE_SIZE - 1].id if found[PAGE_SIZE:] else None
    return page(request, "audit", _("Audit"), form=form, entries=found[:PAGE_SIZE], following=following)


def versions(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    name, before = typed(request, "name"), number(typed(request, "before") or "0")
    # Read before the versions, so that its revision is never that of a version which the page lacks.
    try:
        job = scheduler.followed_job(name)
    except NotFound:
        job = None
    found = [one for one in scheduler.versions(name) if not before or one.number < before]
    return page(
        request,
        "versions",
        _("Versions"),
        job=job,
        name=job.name if job else name,
        revision=job.revision if job else ABSENT,
        versions=found[:VERSIONS_A_PAGE],
        following=found[VERSIONS_A_PAGE - 1].number if found[VERSIONS_A_PAGE:] else None,
    )


@action
def restore(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    name, version = typed(request, "name"), number(typed(request, "version"))
    saved = scheduler.restore_version(name, version, if_revision=revision(request))
    tell_saved(request, saved, _("Version %(number)s is restored.") % {"number": version})
    return go_to(scheduler, "job", name=scheduler.followed_job(name).name)

"""The company, its members and its secrets, beside the user's other companies."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from django.views.decorators.debug import sensitive_post_parameters

from executors.companies import DEFAULT
from executors.errors import Refused
from executors.models import Role
from scheduler_project.console.pages import action, go_to, number, page, revision, typed
from scheduler_project.console.scheduler import ConsoleScheduler

MOST_LISTED = 50


def detail(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    words = typed(request, "q").casefold()
    found = [one for one in scheduler.companies() if words in f"{one.slug} {one.name}".casefold()]
    changing_key = scheduler.actor.superuser and settings.AGENDA.old_secret_keys
    return page(
        request,
        "companies",
        _("Companies"),
        multi_tenant=settings.AGENDA.multi_tenant_enabled,
        companies=found[:MOST_LISTED],
        unlisted=len(found[MOST_LISTED:]),
        members=scheduler.members() if scheduler.may_define else None,
        groups=scheduler.groups() if scheduler.may_define else None,
        secrets=scheduler.secrets(),
        roles=Role.choices,
        deletable=scheduler.actor.superuser and scheduler.company != DEFAULT,
        key_change=scheduler.rekey_secrets(check=True) if changing_key else None,
    )


@action
def add(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    scheduler.add_company(typed(request, "slug"), typed(request, "name"))
    return go_to(ConsoleScheduler(typed(request, "slug"), actor=scheduler.actor), "companies")


@action
def rename(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.rename_company(typed(request, "name"), if_revision=revision(request))
    return _("Saved.")


def delete(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    deletion = scheduler.delete_company(scheduler.company, dry_run=True)
    if request.method == "POST":
        return _delete(request, scheduler)
    labels = {
        "jobs": _("Jobs"),
        "executions": _("Executions"),
        "semaphores": _("Semaphores"),
        "calendars": _("Calendars"),
        "tags": _("Tags"),
        "alert_rules": _("Alert rules"),
        "secrets": _("Secrets and connections"),
        "members": _("Members"),
        "tokens": _("API tokens"),
        "audit_entries": _("Audit"),
    }
    contents = [(labels[kind], count) for kind, count in deletion.contents.items()]
    title = _("Delete %(name)s") % {"name": deletion.name or deletion.company}
    return page(request, "delete_company", title, deletion=deletion, contents=contents)


@action
def _delete(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    if typed(request, "slug").lower() != scheduler.company:
        raise Refused(_("That is not this company's slug, so nothing was deleted."))
    deletion = scheduler.delete_company(scheduler.company, wait=False)
    if deletion.deleted:
        messages.success(request, _("The company %(slug)s is deleted.") % {"slug": deletion.company})
        return go_to(ConsoleScheduler(actor=scheduler.actor), "companies")
    text = ngettext(
        "It is on hold, and still has %(count)s run. Delete it again when that has ended.",
        "It is on hold, and still has %(count)s runs. Delete it again when they have ended.",
        deletion.runs_left,
    )
    messages.warning(request, text % {"count": deletion.runs_left})
    return go_to(scheduler, "delete_company")


@action
def set_concurrency(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    limit = typed(request, "limit")
    scheduler.set_concurrency(number(limit) if limit else None)
    return _("Saved.")


@action
def set_member(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.set_member(
        typed(request, "user"),
        typed(request, "role"),
        server_access=_server_access(request, scheduler),
        if_revision=revision(request),
    )
    return _("Saved.")


@action
def remove_member(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.remove_member(typed(request, "user"))
    return _("Removed.")


@action
def set_group(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.set_group(
        typed(request, "group"),
        typed(request, "role"),
        server_access=_server_access(request, scheduler),
        all_companies="all_companies" in request.POST,
        if_revision=revision(request),
    )
    return _("Saved.")


@action
def remove_group(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.remove_group(typed(request, "group"), all_companies="all_companies" in request.POST)
    return _("Removed.")


def _server_access(request: HttpRequest, scheduler: ConsoleScheduler) -> bool | None:
    """Only a superuser is shown the box, so for others its absence says nothing."""
    ticked = "server_access" in request.POST
    return ticked if scheduler.actor.superuser or ticked else None


@sensitive_post_parameters("value")
@action
def set_secret(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.set_secret(
        typed(request, "name"),
        request.POST.get("value", ""),
        connection="connection" in request.POST or None,
        if_revision=revision(request),
    )
    return _("Saved. Its value cannot be shown again.")


@action
def delete_secret(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.delete_secret(typed(request, "name"))
    return _("Removed.")


@action
def rekey_secrets(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    return _("Secrets encrypted with the current key: %(count)s.") % {
        "count": scheduler.rekey_secrets().rekeyed
    }

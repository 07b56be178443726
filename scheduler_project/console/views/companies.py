"""The company, its members and its secrets, beside the user's other companies."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters

from executors.models import Role
from scheduler_project.console.desk import Desk
from scheduler_project.console.pages import action, go_to, page, typed

MOST_LISTED = 50


def detail(request: HttpRequest, desk: Desk) -> HttpResponse:
    words = typed(request, "q").casefold()
    found = [one for one in desk.companies() if words in f"{one.slug} {one.name}".casefold()]
    return page(
        request,
        "companies",
        _("Companies"),
        multi_tenant=settings.AGENDA.multi_tenant_enabled,
        companies=found[:MOST_LISTED],
        unlisted=len(found[MOST_LISTED:]),
        members=desk.members() if desk.may_define else None,
        secrets=desk.secrets(),
        roles=Role.choices,
    )


@action
def add(request: HttpRequest, desk: Desk) -> HttpResponse:
    desk.add_company(typed(request, "slug"), typed(request, "name"))
    return go_to(Desk(typed(request, "slug"), actor=desk.actor), "companies")


@action
def rename(request: HttpRequest, desk: Desk) -> str:
    desk.rename_company(typed(request, "name"))
    return _("Saved.")


@action
def set_member(request: HttpRequest, desk: Desk) -> str:
    ticked = "server_access" in request.POST
    # Only a superuser is shown the box, so for others its absence says nothing.
    server_access = ticked if desk.actor.superuser or ticked else None
    desk.set_member(typed(request, "user"), typed(request, "role"), server_access=server_access)
    return _("Saved.")


@action
def remove_member(request: HttpRequest, desk: Desk) -> str:
    desk.remove_member(typed(request, "user"))
    return _("Removed.")


@sensitive_post_parameters("value")
@action
def set_secret(request: HttpRequest, desk: Desk) -> str:
    desk.set_secret(
        typed(request, "name"), request.POST.get("value", ""), connection="connection" in request.POST
    )
    return _("Saved. Its value cannot be shown again.")


@action
def delete_secret(request: HttpRequest, desk: Desk) -> str:
    desk.delete_secret(typed(request, "name"))
    return _("Removed.")

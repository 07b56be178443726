"""In place of Django's own error pages, which have no link. They need neither a session nor the database."""

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.translation import gettext as _

from scheduler_project.console.expired import is_expired_form, sign_in_again


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _page(403, _("Not allowed"), _("This page is for a superuser."))


def no_password() -> HttpResponse:
    return _page(403, _("Not allowed"), _("This account does not sign in by password."))


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    # A browser that has lost its cookies fails this check before anything asks who it is.
    if is_expired_form(request):
        return sign_in_again(request)
    said = _("The form was out of date, or cookies are blocked. Nothing was changed: open its page again.")
    return _page(403, _("Not allowed"), said)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _page(404, _("Not found"), _("There is no page at this address."))


def not_a_page(methods: tuple[str, ...]) -> HttpResponse:
    """For a button's address, which is left in the address bar when the button is refused."""
    response = _page(405, _("Nothing was done"), _("This is the address of a button, and not of a page."))
    response["Allow"] = ", ".join(methods)
    return response


def server_error(request: HttpRequest) -> HttpResponse:
    return _page(500, _("Something went wrong"), _("The error is in the server's log."))


def _page(status: int, title: str, reason: str) -> HttpResponse:
    return HttpResponse(
        render_to_string("console/error.html", {"title": title, "reason": reason}), status=status
    )

"""A form that is sent after the sign-in has expired leads through the login page, and back."""

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from scheduler_project.console.pages import way_back


def is_expired_form(request: HttpRequest) -> bool:
    on_a_screen = bool(request.resolver_match and "company" in request.resolver_match.kwargs)
    return request.method == "POST" and on_a_screen and not request.user.is_authenticated


def sign_in_again(request: HttpRequest) -> HttpResponse:
    if "X-Refresh" not in request.headers:
        messages.warning(
            request, _("Your sign-in had expired, so that was not done. Sign in, and try again.")
        )
    return redirect_to_login(way_back(request) or request.get_full_path())

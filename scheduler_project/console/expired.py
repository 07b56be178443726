"""A form that is sent after the sign-in has expired leads through the login page, and back."""

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.translation import gettext as _

from scheduler_project.console.login import may_enter
from scheduler_project.console.pages import is_refresh, way_back


def is_expired_form(request: HttpRequest) -> bool:
    """Also when the account has lost its last company meanwhile."""
    route = request.resolver_match
    is_ours = route is not None and route.app_name == "admin" and route.url_name != "login"
    return request.method == "POST" and is_ours and not may_enter(request.user)


def sign_in_again(request: HttpRequest) -> HttpResponse:
    if request.path == reverse("admin:logout"):
        return redirect_to_login(reverse("admin:index"))
    if not is_refresh(request):
        messages.warning(
            request, _("Your sign-in had expired, so that was not done. Sign in, and try again.")
        )
    return redirect_to_login(way_back(request) or request.get_full_path())

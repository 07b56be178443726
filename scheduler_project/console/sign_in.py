"""The pages that sign in without a password: through the identity provider, or by a link from the shell."""

from typing import Any
from urllib.parse import urljoin

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods

from executors import identities
from executors.errors import Refused
from scheduler_project.config.backends import WITHOUT_PASSWORD
from scheduler_project.console.login import LoginForm, may_enter
from scheduler_project.console.pages import local_path
from scheduler_project.console.refusals import in_words
from scheduler_project.facade.sign_in import SignIn

# The session's key for the address at which the provider ends its own.
PROVIDER_SIGN_OUT = "agenda_provider_sign_out"


@never_cache
@require_GET
def to_provider(request: HttpRequest) -> HttpResponse:
    if not settings.AGENDA.oidc_issuer:
        raise Http404
    from scheduler_project.console import oidc

    # Behind a proxy, only `public_url` is sure to be the address that the provider was told of.
    callback = urljoin(
        settings.AGENDA.public_url or request.build_absolute_uri(), reverse("admin:oidc_callback")
    )
    destination = local_path(request.GET.get("next", "")) or reverse("admin:index")
    try:
        return HttpResponseRedirect(oidc.begin(request, callback, destination))
    except oidc.SignInFailed as failure:
        return _not_signed_in(request, failure.status, failure.reason)


@never_cache
@require_GET
def from_provider(request: HttpRequest) -> HttpResponse:
    if not settings.AGENDA.oidc_issuer:
        raise Http404
    from scheduler_project.console import oidc

    try:
        answer = oidc.finish(request)
        user = SignIn().account_of(answer.person)
    except oidc.SignInFailed as failure:
        if failure.status == 400 and may_enter(request.user):  # The Back button, after a sign-in that worked.
            return redirect("admin:index")
        return _not_signed_in(request, failure.status, failure.reason)
    except Refused as refusal:
        return _not_signed_in(request, 409, in_words(refusal))
    return _enter(request, user, answer.destination, answer.sign_out_url)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def by_link(request: HttpRequest) -> HttpResponse:
    """Opening the link only shows a button, so that a chat program's preview does not use it up."""
    pressed = request.method == "POST"
    try:
        user = SignIn().account_of_link(request.GET.get("token", ""), use=pressed)
    except Refused as refusal:
        return _not_signed_in(request, 403, in_words(refusal))
    if pressed:
        return _enter(request, user, reverse("admin:index"))
    return render(request, "console/sign_in_link.html", {"account": user.get_username()})


def _enter(
    request: HttpRequest, user: User, destination: str, sign_out_url: str | None = None
) -> HttpResponse:
    if not may_enter(user):
        reason = LoginForm.error_messages["no_company"] if user.is_active else _("This account is disabled.")
        known = {"account": user.get_username(), "groups": identities.groups_of(user)}
        return _not_signed_in(request, 403, str(reason), provider_sign_out=sign_out_url, **known)
    login(request, user, WITHOUT_PASSWORD)
    request.session[PROVIDER_SIGN_OUT] = sign_out_url
    return HttpResponseRedirect(destination)


def _not_signed_in(request: HttpRequest, status: int, reason: str, **context: Any) -> HttpResponse:
    return render(request, "console/not_signed_in.html", {"reason": reason, **context}, status=status)


URLS = [
    path("oidc/login/", to_provider, name="oidc_login"),
    path("oidc/callback/", from_provider, name="oidc_callback"),
    path("sign-in-link/", by_link, name="sign_in_link"),
]

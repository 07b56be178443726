"""The admin site: who may enter, and the one door through which every screen gets its company."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.i18n import set_language
from unfold.sites import UnfoldAdminSite

from executors.access import Actor
from executors.errors import Forbidden, NotFound, Refused
from health.breaker import CircuitOpen
from scheduler_project.console import accounts, sign_in
from scheduler_project.console.error_pages import no_password, not_a_page
from scheduler_project.console.expired import is_expired_form, sign_in_again
from scheduler_project.console.login import LoginForm, has_password, may_enter
from scheduler_project.console.navigation import LAST_COMPANY, last_company, navigation
from scheduler_project.console.pages import is_refresh, refusal_page
from scheduler_project.console.routes import ALL_COMPANIES_ROUTES, ROUTES, View
from scheduler_project.console.scheduler import ConsoleAllCompanies, ConsoleScheduler, ConsoleScope
from scheduler_project.console.submissions import once
from scheduler_project.console.views import all_companies
from scheduler_project.console.views.now import now
from triggers.schedules import ScheduleError, zone

ZONE_COOKIE = "agenda_zone"


class ConsoleSite(UnfoldAdminSite):  # type: ignore[misc]
    login_form = LoginForm
    login_template = "console/login.html"
    logout_template = "console/signed_out.html"

    def has_permission(self, request: HttpRequest) -> bool:
        return may_enter(request.user)

    def get_urls(self) -> list[URLPattern]:
        screens = [
            path(
                f"{prefix}/{route.path}",
                self.admin_view(_only_by(route.methods, self._screen(route.view))),
                name=f"{kind}{route.name}",
            )
            for prefix, kind, routes in (
                ("c/<slug:company>", "", ROUTES),
                ("all-companies", "all_", ALL_COMPANIES_ROUTES),
            )
            for route in routes
        ]
        # The shortcut would reveal any object's address to any member.
        inherited = [url for url in super().get_urls() if getattr(url, "name", "") != "view_on_site"]
        return [path("language/", set_language, name="language"), *sign_in.URLS, *screens, *inherited]

    def index(self, request: HttpRequest, extra_context: object = None) -> HttpResponse:
        return self._screen(_home)(request)

    def admin_view(self, view: Callable[..., HttpResponse], cacheable: bool = False) -> Any:
        @wraps(view)
        def in_viewers_zone(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
            with timezone.override(_viewers_zone(request)):
                response = view(request, *args, **kwargs)
                return response.render() if isinstance(response, TemplateResponse) else response

        guarded = super().admin_view(in_viewers_zone, cacheable)

        @wraps(guarded)
        def minding_expiry(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            return sign_in_again(request) if is_expired_form(request) else guarded(request, *args, **kwargs)

        return minding_expiry

    def logout(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Asks nothing of the identity provider, so it also works while that is down."""
        at_provider = {"provider_sign_out": request.session.get(sign_in.PROVIDER_SIGN_OUT)}
        response: HttpResponse = super().logout(request, at_provider)
        return response

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not has_password(request.user):
            return no_password()
        response: HttpResponse = super().password_change(request, extra_context)
        if isinstance(response, HttpResponseRedirect):
            accounts.accounts_for(request).audit_password(request.user.get_username())
        return response

    def each_context(self, request: HttpRequest, scheduler: ConsoleScope | None = None) -> dict[str, Any]:
        context: dict[str, Any] = super().each_context(request)
        if context["has_permission"]:
            with suppress(NotFound, CircuitOpen):
                scheduler = scheduler or _last_visited(request)
                context |= navigation(request, scheduler)
        if is_refresh(request):
            context["messages"] = ()  # Drawing them would use them up, and they are for another window.
        return context | {
            "ha": settings.AGENDA.ha_enabled,
            "zone": timezone.get_current_timezone_name(),
            "provider": urlsplit(settings.AGENDA.oidc_issuer).hostname,
            "password_login": settings.AGENDA.password_login,
            "has_password": has_password(request.user),
        }

    def _screen(self, view: View) -> Callable[..., HttpResponse]:
        def screen(request: HttpRequest, company: str | None = None, **arguments: Any) -> HttpResponse:
            scheduler = None
            try:
                scheduler = _scope_for(request, company, view)
                response = once(request, partial(view, request, scheduler, **arguments))
            except Refused as refusal:
                response = refusal_page(request, refusal, _status_of(refusal))
            except CircuitOpen:
                response = refusal_page(request, Refused(_("The database is not available.")), 503)
            if isinstance(response, TemplateResponse):
                request.current_app = self.name
                response.context_data = self.each_context(request, scheduler) | (response.context_data or {})
            return response

        return screen


def _only_by(methods: tuple[str, ...], view: View) -> View:
    def checked(request: HttpRequest, **arguments: Any) -> HttpResponse:
        return view(request, **arguments) if request.method in methods else not_a_page(methods)

    return checked


def _home(request: HttpRequest, scheduler: ConsoleScope) -> HttpResponse:
    if isinstance(scheduler, ConsoleAllCompanies):
        return all_companies.now(request, scheduler)
    return now(request, scheduler)


def _scope_for(request: HttpRequest, company: str | None, view: View) -> ConsoleScope:
    """The company is in each URL, so that two tabs cannot act on each other's. Raises NotFound.

    A URL that names none is for all of the user's. Whoever has only one has that one's home.
    """
    scheduler = ConsoleScheduler(company, actor=Actor.of_user(request.user))  # type: ignore[arg-type]
    if company is None:
        everyone = ConsoleAllCompanies(scheduler)
        first = everyone.each(limit=2)
        if first[1:] or (first and view is not _home):
            return everyone
        scheduler = ConsoleScheduler(first[0].company if first else None, actor=scheduler.actor)
    if request.session.get(LAST_COMPANY) != scheduler.company and not is_refresh(request):
        request.session[LAST_COMPANY] = scheduler.company
    return scheduler


def _last_visited(request: HttpRequest) -> ConsoleScheduler:
    """For the sidebar of a page that has no company, such as the accounts or a refusal."""
    actor = Actor.of_user(request.user)  # type: ignore[arg-type]
    return ConsoleScheduler(last_company(request, ConsoleScheduler(actor=actor).companies()), actor=actor)


def _status_of(refusal: Exception) -> int:
    statuses = {NotFound: 404, Forbidden: 403}
    return next((status for kind, status in statuses.items() if isinstance(refusal, kind)), 400)


def _viewers_zone(request: HttpRequest) -> ZoneInfo:
    try:
        return zone(unquote(request.COOKIES.get(ZONE_COOKIE, "")) or settings.AGENDA.timezone)
    except ScheduleError:
        return zone(settings.AGENDA.timezone)


site = ConsoleSite()
accounts.register(site)

"""The admin site: who may enter, and the one door through which every screen gets its company."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any
from urllib.parse import unquote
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
from executors.companies import DEFAULT
from executors.errors import Forbidden, NotFound, Refused
from health.breaker import CircuitOpen
from scheduler_project.console import accounts
from scheduler_project.console.error_pages import not_a_page
from scheduler_project.console.expired import is_expired_form, sign_in_again
from scheduler_project.console.login import LoginForm, may_enter
from scheduler_project.console.navigation import navigation
from scheduler_project.console.pages import refusal_page
from scheduler_project.console.routes import ROUTES, View
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.console.submissions import once
from scheduler_project.console.views.now import now
from triggers.schedules import ScheduleError, zone

ZONE_COOKIE = "agenda_zone"
_LAST_COMPANY = "agenda_company"


class ConsoleSite(UnfoldAdminSite):  # type: ignore[misc]
    login_form = LoginForm

    def has_permission(self, request: HttpRequest) -> bool:
        return may_enter(request.user)

    def get_urls(self) -> list[URLPattern]:
        screens = [
            path(
                f"c/<slug:company>/{route.path}",
                self.admin_view(_only_by(route.methods, self._screen(route.view))),
                name=route.name,
            )
            for route in ROUTES
        ]
        # The shortcut would reveal any object's address to any member.
        inherited = [url for url in super().get_urls() if getattr(url, "name", "") != "view_on_site"]
        return [path("language/", set_language, name="language"), *screens, *inherited]

    def index(self, request: HttpRequest, extra_context: object = None) -> HttpResponse:
        return self._screen(now)(request, company=None)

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

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response: HttpResponse = super().password_change(request, extra_context)
        if isinstance(response, HttpResponseRedirect):
            accounts.accounts_for(request).audit_password(request.user.get_username())
        return response

    def each_context(self, request: HttpRequest, scheduler: ConsoleScheduler | None = None) -> dict[str, Any]:
        context: dict[str, Any] = super().each_context(request)
        if context["has_permission"]:
            with suppress(NotFound, CircuitOpen):
                scheduler = scheduler or _scheduler_for(request, None)
                context |= navigation(request, scheduler)
        return context | {"ha": settings.AGENDA.ha_enabled, "zone": timezone.get_current_timezone_name()}

    def _screen(self, view: View) -> Callable[..., HttpResponse]:
        def screen(request: HttpRequest, company: str | None, **arguments: Any) -> HttpResponse:
            scheduler = None
            try:
                scheduler = _scheduler_for(request, company)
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


def _scheduler_for(request: HttpRequest, company: str | None) -> ConsoleScheduler:
    """The company is in each URL, so that two tabs cannot act on each other's. Raises NotFound."""
    actor = Actor.of_user(request.user)  # type: ignore[arg-type]
    if company is None:
        own = [one.slug for one in ConsoleScheduler(actor=actor).companies()]
        company = next(
            (slug for slug in (request.session.get(_LAST_COMPANY), DEFAULT, *own) if slug in own), None
        )
    scheduler = ConsoleScheduler(company, actor=actor)
    if request.session.get(_LAST_COMPANY) != scheduler.company and "X-Refresh" not in request.headers:
        request.session[_LAST_COMPANY] = scheduler.company
    return scheduler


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

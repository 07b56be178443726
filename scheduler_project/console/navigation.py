"""The sidebar, and the company switcher."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse
from django.utils.translation import gettext as _

from executors.companies import DEFAULT
from scheduler_project.console.pages import address
from scheduler_project.console.routes import SECTION_OF
from scheduler_project.console.scheduler import ConsoleAllCompanies, ConsoleScheduler, ConsoleScope
from scheduler_project.facade.tenancy import CompanyView

MOST_IN_SWITCHER = 12
LAST_COMPANY = "agenda_company"
_ALSO_OF_ALL_COMPANIES = ("now", "jobs", "history", "audit")


class Entry(NamedTuple):
    label: str
    icon: str
    link: str
    current: bool


Menu = list[tuple[str, list[Entry]]]


def navigation(request: HttpRequest, scheduler: ConsoleScope) -> dict[str, Any]:
    name = ((request.resolver_match and request.resolver_match.url_name) or "").removeprefix("all_")
    section = SECTION_OF.get(name, "now" if name == "index" else "")
    companies = ConsoleScheduler(actor=scheduler.actor).companies()
    context = {
        "scheduler": scheduler,
        "here": name,
        "company_count": len(companies),
        "switcher": companies[:MOST_IN_SWITCHER] if settings.AGENDA.multi_tenant_enabled else [],
        "section": section if section not in ("", "tokens") else "now",
        "all_companies_link": reverse(f"admin:all_{section if section in _ALSO_OF_ALL_COMPANIES else 'now'}"),
    }
    if isinstance(scheduler, ConsoleAllCompanies):
        last = last_company(request, companies)
        menu = _menu_of_all(request, scheduler, name if name == "grid" else section, last)
        return context | {"across": True, "last_company": last, "menu": menu}
    company = next(one for one in companies if one.slug == scheduler.company)
    return context | {
        "company": company,
        "last_company": company.slug,
        "menu": _menu(request, scheduler, section),
    }


def last_company(request: HttpRequest, companies: Sequence[CompanyView]) -> str:
    """The one that the user last opened, or else the first of theirs."""
    own = [one.slug for one in companies]
    return next((slug for slug in (request.session.get(LAST_COMPANY), DEFAULT, *own) if slug in own), DEFAULT)


def _menu_of_all(request: HttpRequest, scheduler: ConsoleAllCompanies, section: str, last: str) -> Menu:
    def entry(route: str, label: str, icon: str, scope: ConsoleScope | str = scheduler) -> Entry:
        return Entry(label, icon, address(scope, route), route == section)

    daily = [
        entry("now", _("Now"), "monitor_heart"),
        entry("grid", _("Grid"), "grid_view"),
        entry("jobs", _("Jobs"), "event_repeat"),
        entry("history", _("History"), "history"),
        Entry(_("Alerts"), "notifications", address(scheduler, "silences"), section == "alerts"),
    ]
    administration = [
        entry("executors", _("Executors"), "dns", last),
        entry("companies", _("Companies"), "domain", last),
        entry("audit", _("Audit"), "fact_check"),
    ]
    if scheduler.actor.superuser:
        administration += _superusers_entries(request)
    return [("", daily), (_("Administration"), administration)]


def _menu(request: HttpRequest, scheduler: ConsoleScheduler, section: str) -> Menu:
    def entry(route: str, label: str, icon: str) -> Entry:
        return Entry(label, icon, address(scheduler, route), route == section)

    daily = [
        entry("now", _("Now"), "monitor_heart"),
        entry("jobs", _("Jobs"), "event_repeat"),
        entry("history", _("History"), "history"),
        entry("forecast", _("Forecast"), "insights"),
        entry("alerts", _("Alerts"), "notifications"),
    ]
    resources = [
        entry("executors", _("Executors"), "dns"),
        entry("tags", _("Tags"), "sell"),
        entry("semaphores", _("Semaphores"), "traffic"),
        entry("calendars", _("Calendars"), "calendar_month"),
    ]
    administration = [entry("companies", _("Companies"), "domain"), entry("audit", _("Audit"), "fact_check")]
    if scheduler.may_define:
        administration.append(entry("tokens", _("API tokens"), "key"))
    if scheduler.actor.superuser:
        administration += _superusers_entries(request)
    return [("", daily), (_("Resources"), resources), (_("Administration"), administration)]


def _superusers_entries(request: HttpRequest) -> list[Entry]:
    entries = []
    for label, icon, route, app in (
        (_("Accounts"), "group", "admin:auth_user_changelist", "auth"),
        ("Celery Beat", "update", "admin:django_celery_beat_periodictask_changelist", "django_celery_beat"),
    ):
        try:
            entries.append(Entry(label, icon, reverse(route), f"/{app}/" in request.path_info))
        except NoReverseMatch:  # An adopting project keeps its accounts to itself.
            continue
    return entries

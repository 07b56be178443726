"""The sidebar, and the company switcher."""

from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse
from django.utils.translation import gettext as _

from scheduler_project.console.pages import address
from scheduler_project.console.routes import SECTION_OF
from scheduler_project.console.scheduler import ConsoleScheduler

MOST_IN_SWITCHER = 12


class Entry(NamedTuple):
    label: str
    icon: str
    link: str
    current: bool


def navigation(request: HttpRequest, scheduler: ConsoleScheduler) -> dict[str, Any]:
    name = (request.resolver_match and request.resolver_match.url_name) or ""
    section = SECTION_OF.get(name, "now" if name == "index" else "")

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
    companies = scheduler.companies()
    return {
        "scheduler": scheduler,
        "company": next(one for one in companies if one.slug == scheduler.company),
        "switcher": companies[:MOST_IN_SWITCHER] if settings.AGENDA.multi_tenant_enabled else [],
        "section": section if section not in ("", "tokens") else "now",
        "menu": [("", daily), (_("Resources"), resources), (_("Administration"), administration)],
    }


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

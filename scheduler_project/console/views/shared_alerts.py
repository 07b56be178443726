"""The alert rules that cover every company, what they have sent, and their secrets."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters

from scheduler_project.console.pages import action, page, typed
from scheduler_project.console.scheduler import ConsoleScheduler, ConsoleScope
from scheduler_project.console.views import alerts


def listing(request: HttpRequest, scope: ConsoleScope) -> HttpResponse:
    scheduler = _scheduler(scope)
    rules, secrets = scheduler.shared_alerts(), scheduler.shared_secrets()
    return page(request, "shared_alerts", _("Alerts"), rules=rules, secrets=secrets)


def deliveries(request: HttpRequest, scope: ConsoleScope) -> HttpResponse:
    return alerts.deliveries_page(request, _scheduler(scope).shared_deliveries)


def edit(request: HttpRequest, scope: ConsoleScope) -> HttpResponse:
    scheduler = _scheduler(scope)
    rules = scheduler.shared_alerts()
    services = {name: service for rule in rules for name, service in rule.services.items()}
    owner = alerts.Owner(_("Shared rules"), "shared_alerts", scheduler.save_shared_alerts)
    return alerts.rules_form(request, scope, owner, [rule.spec for rule in rules], services)


@action
def test(request: HttpRequest, scope: ConsoleScope) -> str:
    return alerts.outcome_of_test(_scheduler(scope).test_shared_alert(typed(request, "destination") or None))


@sensitive_post_parameters("value")
@action
def set_secret(request: HttpRequest, scope: ConsoleScope) -> str:
    _scheduler(scope).set_shared_secret(typed(request, "name"), request.POST.get("value", ""))
    return _("Saved. Its value cannot be shown again.")


@action
def delete_secret(request: HttpRequest, scope: ConsoleScope) -> str:
    _scheduler(scope).delete_shared_secret(typed(request, "name"))
    return _("Removed.")


def _scheduler(scope: ConsoleScope) -> ConsoleScheduler:
    """What is shared belongs to no company, so the default one serves on the screens of all."""
    return scope if isinstance(scope, ConsoleScheduler) else ConsoleScheduler(actor=scope.actor)

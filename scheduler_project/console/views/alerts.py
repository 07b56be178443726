"""Alert rules, test messages, and what has been sent."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from executors.errors import Refused
from executors.models import Role
from orchestration.models.alerts import DeliveryStatus
from scheduler_project.console.forms.alerts import RuleForm, RuleForms
from scheduler_project.console.pages import action, go_to, number, page, typed
from scheduler_project.console.refusals import fault_in_words, in_words, translated
from scheduler_project.console.scheduler import ConsoleScheduler
from triggers.specs import Invalid

PAGE_SIZE = 30


def listing(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    rules = scheduler.alerts(after=number(typed(request, "after") or "0"), limit=PAGE_SIZE + 1)
    following = rules[PAGE_SIZE - 1].id if rules[PAGE_SIZE:] else None
    return page(request, "alerts", _("Alerts"), rules=rules[:PAGE_SIZE], following=following)


def deliveries(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    found = scheduler.deliveries(before=number(typed(request, "before") or "0") or None, limit=PAGE_SIZE + 1)
    following = found[PAGE_SIZE - 1].id if found[PAGE_SIZE:] else None
    return page(request, "deliveries", _("Alerts"), deliveries=found[:PAGE_SIZE], following=following)


def edit(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    scheduler.require(Role.ADMIN)
    job = request.GET.get("job") or None
    stored = [rule.spec for rule in scheduler.alerts(job)] if job else scheduler.company_alerts()
    rules = RuleForms(
        request.POST or None,
        initial=list(map(RuleForm.initial_of, stored)),
        form_kwargs={"of_a_job": bool(job)},
    )
    if request.POST and rules.is_valid():
        kept = [form for form in rules if form.cleaned_data and not form.cleaned_data["DELETE"]]
        try:
            saved = scheduler.save_alerts([form.as_data() for form in kept], job=job)
        except Invalid as invalid:
            for fault in invalid.faults:
                match fault.path:
                    case (int(index), *rest) | ("alerts", int(index), *rest):
                        kept[index].add_fault(tuple(rest), fault_in_words(fault))
                    case _:
                        messages.error(request, fault_in_words(fault))
        except Refused as refusal:
            messages.error(request, in_words(refusal))
        else:
            messages.success(request, _("Saved."))
            for warning in saved.warnings:
                messages.warning(request, translated(warning))
            return go_to(scheduler, "alerts")
    services = sorted(scheduler.services_of(stored).items())
    return page(request, "alert_rules", job or _("All jobs"), rules=rules, services=services)


@action
def test(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    sent = scheduler.test_alert(typed(request, "destination") or None)
    if failures := [
        one.destination + ": " + _(one.error) for one in sent if one.status != DeliveryStatus.SENT
    ]:
        raise Refused(_("The test was not delivered. %(errors)s") % {"errors": " ".join(failures)})
    return _("A test was sent to %(names)s.") % {"names": ", ".join(one.destination for one in sent)}

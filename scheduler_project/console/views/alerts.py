"""Alert rules, test messages, and what has been sent."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from django.contrib import messages
from django.forms import BaseFormSet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.utils.translation import gettext as _

from executors.errors import Refused
from executors.models import Role
from orchestration.models.alerts import DeliveryStatus
from scheduler_project.console.editing import conflict_of, job_of, opened_with, signed
from scheduler_project.console.forms.alerts import RuleForm, RuleForms
from scheduler_project.console.pages import action, go_to, number, page, tell_saved, typed
from scheduler_project.console.refusals import fault_in_words, in_words, translated
from scheduler_project.console.scheduler import ConsoleScheduler, ConsoleScope
from scheduler_project.facade.alerts import DeliveryView
from scheduler_project.facade.job_views import ApplyResult, JobView
from scheduler_project.facade.revisions import revision_of
from triggers.differences import Definition
from triggers.specs import AlertSpec, Document, Invalid, JobSpec

PAGE_SIZE = 30


class Owner(NamedTuple):
    """Whose rules a form edits: a job's, a company's or the shared ones. `route` is that of their list."""

    title: str
    route: str
    save: Callable[..., ApplyResult]
    job: JobView | None = None


def listing(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    rules = scheduler.alerts(after=number(typed(request, "after") or "0"), limit=PAGE_SIZE + 1)
    following = rules[PAGE_SIZE - 1].id if rules[PAGE_SIZE:] else None
    return page(request, "alerts", _("Alerts"), rules=rules[:PAGE_SIZE], following=following)


def deliveries(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    return deliveries_page(request, scheduler.deliveries)


def deliveries_page(request: HttpRequest, read: Callable[..., list[DeliveryView]]) -> HttpResponse:
    found = read(before=number(typed(request, "before") or "0") or None, limit=PAGE_SIZE + 1)
    following = found[PAGE_SIZE - 1].id if found[PAGE_SIZE:] else None
    return page(request, "deliveries", _("Alerts"), deliveries=found[:PAGE_SIZE], following=following)


def edit(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    scheduler.require(Role.ADMIN)
    job = job_of(request, scheduler, "job") if request.GET.get("job") else None
    specs = job.spec.alerts if job else scheduler.company_alerts()
    save = partial(scheduler.save_alerts, job=job.name if job else None)
    owner = Owner(job.name if job else _("All jobs"), "alerts", save, job)
    return rules_form(request, scheduler, owner, specs, scheduler.services_of(specs))


def rules_form(
    request: HttpRequest,
    scheduler: ConsoleScope,
    owner: Owner,
    specs: Sequence[AlertSpec],
    services: Mapping[str, str],
) -> HttpResponse:
    job, stored = owner.job, _definition(specs)
    opened, conflict = opened_with(request, stored), None
    rules = _rule_forms(request.POST or None, stored, job)
    if request.POST and rules.is_valid():
        kept = [form for form in rules if form.cleaned_data and not form.cleaned_data["DELETE"]]
        sent = [form.as_data() for form in kept]
        try:
            if opened == stored:
                revision = revision_of(stored or None)
                saved = owner.save(sent, if_revision=revision)
                tell_saved(request, saved, _("Saved."))
                return go_to(scheduler, owner.route)
            conflict = conflict_of(
                opened, _definition(_parsed({"alerts": sent}, job)), stored, partial(_parsed, job=job)
            )
            rules, opened = _rule_forms(None, conflict.merged, job), stored
        except Invalid as invalid:
            for fault in invalid.faults:
                match fault.path:
                    case (int(index), *rest) | ("alerts", int(index), *rest):
                        kept[index].add_fault(tuple(rest), fault_in_words(fault))
                    case _:
                        messages.error(request, fault_in_words(fault))
        except Refused as refusal:
            messages.error(request, in_words(refusal))
    return page(
        request,
        "alert_rules",
        owner.title,
        back=owner.route,
        job=job,
        rules=rules,
        services=sorted(services.items()),
        opened=signed(opened),
        conflict=conflict,
    )


def _definition(rules: Sequence[AlertSpec]) -> Definition:
    return {"alerts": [rule.as_data() for rule in rules]} if rules else {}


def _parsed(definition: Definition, job: JobView | None) -> Sequence[AlertSpec]:
    if job:
        return JobSpec.parse({"name": job.name, "python": job.name, **definition}).alerts
    return Document.parse(definition).alerts or ()


def _rule_forms(data: QueryDict | None, shown: Definition, job: JobView | None) -> "BaseFormSet[RuleForm]":
    initial = None if data else list(map(RuleForm.initial_of, shown.get("alerts", ())))
    return RuleForms(data, initial=initial, form_kwargs={"of_a_job": bool(job)})


@action
def test(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    return outcome_of_test(scheduler.test_alert(typed(request, "destination") or None))


def outcome_of_test(sent: Sequence[DeliveryView]) -> str:
    if failures := [
        one.destination + ": " + translated(one.error) for one in sent if one.status != DeliveryStatus.SENT
    ]:
        raise Refused(_("The test was not delivered. %(errors)s") % {"errors": " ".join(failures)})
    return _("A test was sent to %(names)s.") % {"names": ", ".join(one.destination for one in sent)}

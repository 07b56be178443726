from collections.abc import Iterable, Sequence
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from scheduler_project.console.forms.base import without_blanks
from scheduler_project.console.forms.fields import Lines, choice, flag
from scheduler_project.console.forms.steps import StepForms
from scheduler_project.console.forms.trigger import TriggerForm
from scheduler_project.console.forms.work import WorkForm
from scheduler_project.console.scheduler import ConsoleScheduler
from triggers.differences import Definition
from triggers.models import Kind, Overlap, WhenFull
from triggers.specs import JobSpec, KeyPath
from triggers.specs.job import MOST_TRIGGERS

TriggerForms = forms.formset_factory(TriggerForm, extra=0, can_delete=True, max_num=MOST_TRIGGERS)


class JobForm(WorkForm):
    folds = {**WorkForm.folds, "gates": ("semaphores", "overlap"), "after": ("after",)}

    overlap = choice(_("If it is still running"), Overlap.choices)
    semaphores = forms.MultipleChoiceField(
        label=_("Semaphores"), required=False, widget=forms.CheckboxSelectMultiple
    )
    when_full = choice(_("If a semaphore is full"), WhenFull.choices)
    after = Lines(
        _("Start after these jobs"), _("It starts once all of them have succeeded since its last start.")
    )
    paused = flag(_("Save it paused"))

    def __init__(
        self,
        data: QueryDict | None,
        scheduler: ConsoleScheduler,
        stored: Definition,
        shown: Definition | None = None,
    ) -> None:
        """Both definitions are as `editable` gives them. `stored` is empty for a new job."""
        shown = shown or stored
        usual_kind = Kind.COMMAND if scheduler.grant.server_access else Kind.PYTHON
        super().__init__(data, initial=self.initial_of(shown) if shown else {"kind": usual_kind})
        self.stored = stored
        self.fields["semaphores"].choices = [(one.name, one.name) for one in scheduler.semaphores()]  # type: ignore[attr-defined]
        places = {key: place for place, key in enumerate(stored.get("triggers", ()))}
        triggers = (
            [TriggerForm.initial_of(places.get(key), one) for key, one in shown["triggers"].items()]
            if shown
            else [{}]
        )
        self.triggers = TriggerForms(
            data,
            prefix="triggers",
            initial=None if data else triggers,
            form_kwargs={"calendars": [one.name for one in scheduler.calendars()]},
        )
        self.steps = StepForms(data, stored.get("steps", {}), _steps_of(shown), usual_kind)

    @property
    def has_steps(self) -> bool:
        return bool(self["kind"].value() == Kind.STEPS)

    def is_valid(self) -> bool:
        return all(
            [super().is_valid(), self.triggers.is_valid(), not self.has_steps or self.steps.is_valid()]
        )

    def as_data(self) -> dict[str, Any]:
        given, stored = self.cleaned_data, list(self.stored.get("triggers", {}).values())
        own = {
            "overlap": given["overlap"],
            "when_full": given["when_full"],
            "alerts": self.stored.get("alerts"),
            "triggers": [form.as_data(stored) for form in self._kept_triggers()],
            # Left out, it stays as it is: an open editor must not undo a pause made meanwhile.
            "paused": given["paused"] or None,
        }
        steps = {"steps": self.steps.as_data()} if self.has_steps else {}
        return super().as_data() | without_blanks(own) | steps

    def as_editable(self) -> Definition:
        """Raises Invalid."""
        stored = dict(enumerate(self.stored.get("triggers", ())))
        keys = [stored.get(form.cleaned_data["place"], form.prefix) for form in self._kept_triggers()]
        spec = JobSpec.parse(self.as_data() | {"paused": self.stored.get("paused")})
        return editable(spec, keys, self.steps.keys() if self.has_steps else ())

    def add_fault(self, path: KeyPath, message: str) -> None:
        match path:
            case ("triggers", int(index), *rest):
                self._kept_triggers()[index].add_fault(tuple(rest), message)
            case ("steps", int(index), *rest):
                self.steps[index].add_fault(tuple(rest), message)
            case ("steps",):
                self.add_error("kind", message)
            case _:
                super().add_fault(path, message)

    def _kept_triggers(self) -> list[TriggerForm]:
        return [form for form in self.triggers if not form["DELETE"].value()]


def editable(spec: JobSpec, trigger_keys: Iterable[object], step_keys: Sequence[str] = ()) -> Definition:
    """Its triggers and steps are by key, so that two people's changes to one meet, whatever its place.

    Unless given, a step's key is its name.
    """
    data = spec.as_data()
    triggers = [
        {key: value for key, value in one.items() if value is not False} for one in data.get("triggers", ())
    ]
    if spec.semaphores:
        data["semaphores"] = sorted(spec.semaphores)
    if spec.steps:
        data["step_order"] = list(step_keys or (step.name for step in spec.steps))
        data["steps"] = dict(zip(data["step_order"], data["steps"], strict=True))
    return data | {"triggers": dict(zip(map(str, trigger_keys), triggers, strict=True))}


def as_in_a_file(job: Definition) -> Definition:
    data = {key: value for key, value in job.items() if key not in ("steps", "step_order")}
    if steps := _steps_of(job):
        data["steps"] = list(steps.values())
    return data | {"triggers": list(job.get("triggers", {}).values())}


def _steps_of(job: Definition) -> dict[str, Definition]:
    """In their order. One that a merge has kept, although the other person removed it, comes last."""
    steps = job.get("steps", {})
    return {key: steps[key] for key in (*job.get("step_order", ()), *steps) if key in steps}

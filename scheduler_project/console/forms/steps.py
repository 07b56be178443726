"""The editor's list of steps.

A job may have 200 steps of over thirty fields each, which would make a slow page. So a step is *packed*: one
hidden field, named by its prefix, holds what all of its fields would send. editor_steps.js unpacks it when it
is opened. The hidden fields named `step` give the prefixes, in the list's order.
"""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from scheduler_project.console.display import WORDS
from scheduler_project.console.forms.fields import Lines, choice
from scheduler_project.console.forms.work import WorkForm
from triggers.differences import Definition
from triggers.models import Kind
from triggers.references import inputs_in
from triggers.specs import folded
from triggers.specs.steps import MOST_STEPS

_PREFIX = re.compile(r"steps-[0-9]{1,6}")


class StepForm(WorkForm):
    folds = {**WorkForm.folds, "where": ("tags", "semaphores")}

    # The name under which it is stored, if it is.
    stored_as = forms.CharField(required=False, widget=forms.HiddenInput)
    kind = forms.ChoiceField(
        label=_("Kind"),
        choices=[one for one in Kind.choices if one[0] != Kind.STEPS],
        widget=forms.RadioSelect,
    )
    after = Lines(_("After these steps"), _("With none, it starts as the run begins."))
    when = choice(_("It runs"), list(WORDS["when"].items()))
    tags = Lines(_("Tags, in failover order"), _("With none, it has the job's."))
    semaphores = Lines(_("Semaphores"), _("It waits for a place in each."))

    def __init__(self, data: QueryDict | None, prefix: str, stored: Definition, initial: Definition) -> None:
        super().__init__(data, prefix=prefix, initial=initial)
        self.stored = stored

    @property
    def packed(self) -> str:
        values = {field.name: field.value() for field in self}
        return urlencode({name: value for name, value in values.items() if value})

    @property
    def follows(self) -> list[str]:
        return list(self.fields["after"].to_python(self["after"].value()) or ())

    def as_data(self) -> dict[str, Any]:
        return super().as_data() | {"when": self.cleaned_data["when"] or None}


class StepForms:
    def __init__(
        self,
        data: QueryDict | None,
        stored: Mapping[str, Definition],
        shown: Mapping[str, Definition],
        usual_kind: Kind,
    ) -> None:
        """Both are by the names under which the steps are stored."""
        self._stored = stored
        self.blank = StepForm(None, "steps-__prefix__", {}, {"kind": usual_kind})
        if data is None:
            self._forms = [
                StepForm(
                    None,
                    f"steps-{place}",
                    {},
                    StepForm.initial_of(step) | {"stored_as": key if key in stored else ""},
                )
                for place, (key, step) in enumerate(shown.items())
            ]
        else:
            prefixes = list(dict.fromkeys(filter(_PREFIX.fullmatch, data.getlist("step"))))
            # A few too many come back with the fault, so that they can be removed.
            self._forms = [self._bound(data, prefix) for prefix in prefixes[: 2 * MOST_STEPS]]

    def __iter__(self) -> Iterator[StepForm]:
        return iter(self._forms)

    def __getitem__(self, place: int) -> StepForm:
        return self._forms[place]

    def is_valid(self) -> bool:
        return not [form for form in self if not form.is_valid()]

    def as_data(self) -> list[dict[str, Any]]:
        """What names a step that was renamed follows it, unless another has taken the old name."""
        given = [form.cleaned_data for form in self]
        renamed = {folded(one["stored_as"]): one["name"] for one in given if one["stored_as"]}
        for one in given:
            renamed.pop(folded(one["name"]), None)
        return [_with_new_names(form.as_data(), renamed) for form in self]

    def keys(self) -> list[str]:
        """For `editable`. A new step goes by its name, unless a stored one did."""
        given = [(form.cleaned_data["stored_as"], form.cleaned_data["name"]) for form in self]
        return [key or (f"/{name}" if name in self._stored else name) for key, name in given]

    def _bound(self, data: QueryDict, prefix: str) -> StepForm:
        if prefix in data:
            packed, data = QueryDict(str(data[prefix])), QueryDict(mutable=True)
            data.update({f"{prefix}-{name}": str(value) for name, value in packed.items()})
        stored = self._stored.get(data.get(f"{prefix}-stored_as", ""), {})
        return StepForm(data, prefix, stored, StepForm.initial_of(stored) if stored else {})


def _with_new_names(step: dict[str, Any], renamed: Mapping[str, str]) -> dict[str, Any]:
    if not renamed:
        return step
    step = deepcopy(step)
    step["after"] = [renamed.get(folded(name), name) for name in step.get("after", ())]
    for path, wanted in inputs_in(step, ()):
        if wanted.source == "result" and (name := renamed.get(folded(wanted.step))):
            reference: Any = reduce(getitem, path, step)  # type: ignore[arg-type]
            reference["result"] = ".".join([name, *wanted.keys])
    return step

from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from orchestration.models.alerts import Event
from scheduler_project.console.display import LANGUAGE_NAMES
from scheduler_project.console.forms.base import Form, without_blanks
from scheduler_project.console.forms.fields import Lines, line, read_value, written_value
from triggers.differences import Definition
from triggers.specs import AlertSpec
from triggers.specs.alert import MOST_RULES

_EVENTS = (Event.FAILED, Event.MISSED, Event.RECOVERED)
_OFFERED = (
    Event.FAILED,
    Event.MISSED,
    Event.ABORTED,
    Event.APPROVAL_NEEDED,
    Event.RECOVERED,
    Event.SUCCEEDED,
)


class RuleForm(Form):
    to = Lines(
        _("Destinations"),
        _("One a line: an e-mail address, {secret: NAME}, or an apprise URL, which is kept as a secret."),
        "ops@example.com",
    )
    events = forms.MultipleChoiceField(
        label=_("Tell them when"), required=False, initial=_EVENTS, widget=forms.CheckboxSelectMultiple
    )
    running_longer_than = line(_("A run takes longer than"), example="30m")
    no_success_for = line(_("There is no success for"), example="26h")
    done_by = line(
        _("A run is not done by"),
        _("A time in the trigger's zone, such as 08:00, or a duration after the slot, such as 90m."),
        example="08:00",
    )
    language = forms.ChoiceField(
        label=_("Language"),
        required=False,
        choices=[("", _("That of other rules, or English")), *LANGUAGE_NAMES.items()],
    )

    def __init__(self, *args: Any, of_a_job: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        events = _OFFERED if of_a_job else (*_OFFERED, Event.EXECUTOR_OFFLINE)
        self.fields["events"].choices = [(event.value, event.label) for event in events]  # type: ignore[attr-defined]
        if not of_a_job:
            del self.fields["no_success_for"]

    @staticmethod
    def initial_of(rule: Definition) -> dict[str, Any]:
        spec = AlertSpec.parse(rule)
        return spec.as_data() | {"to": list(map(written_value, spec.to)), "events": spec.events}

    def as_data(self) -> dict[str, Any]:
        given = self.cleaned_data
        optional = ("running_longer_than", "no_success_for", "done_by", "language")
        others = without_blanks({key: given.get(key) for key in optional})
        return {"to": list(map(read_value, given["to"])), "events": given["events"], **others}


RuleForms = forms.formset_factory(RuleForm, can_delete=True, max_num=MOST_RULES)

from datetime import timedelta

from django import forms
from django.utils.translation import gettext_lazy as _

from orchestration.alerts.silences import LONGEST_REASON
from scheduler_project.console.forms.base import Form
from scheduler_project.console.forms.fields import line
from scheduler_project.console.refusals import in_words
from triggers.schedules import parse_duration


class SilenceForm(Form):
    job = line(_("Job"), _("Leave it empty to silence all alerts."), list="job-names")
    duration = line(_("For how long"), example="2h")
    reason = line(_("Reason"), maxlength=str(LONGEST_REASON))

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        self.fields["duration"].required = self.fields["reason"].required = True

    def clean_duration(self) -> timedelta:
        try:
            return parse_duration(self.cleaned_data["duration"])
        except ValueError as error:
            raise forms.ValidationError(in_words(error)) from None

from datetime import timedelta

from django import forms
from django.utils.translation import gettext_lazy as _

from scheduler_project.console.forms.base import Form
from scheduler_project.console.forms.fields import line, moment
from scheduler_project.console.refusals import in_words
from triggers.schedules import parse_duration


class HoldForm(Form):
    duration = line(_("For how long"), _("Leave it empty for a hold that lasts until you end it."), "2h")

    def clean_duration(self) -> timedelta | None:
        typed = self.cleaned_data["duration"]
        try:
            return parse_duration(typed) if typed else None
        except ValueError as error:
            raise forms.ValidationError(in_words(error)) from None


class EndHoldForm(Form):
    skip_until = moment(_("Skip what was due by"))

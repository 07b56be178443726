from django import forms
from django.utils.translation import gettext_lazy as _

from orchestration.scheduling.backfill import HIGHEST_LIMIT, USUAL_LIMIT
from scheduler_project.console.forms.base import Form
from scheduler_project.console.forms.fields import Json, flag, line, moment


class RunForm(Form):
    params = Json(_("Parameters"), _("JSON, laid over the job's own for this run only."), rows=8)

    def clean_params(self) -> object:
        if not isinstance(params := self.cleaned_data["params"], dict | None):
            raise forms.ValidationError(_('Give names with their values, as in {"region": "sul"}.'))
        return params


class OneOffForm(RunForm):
    job = forms.CharField(label=_("Job or handler"), widget=forms.TextInput({"list": "job-names"}))
    at = moment(_("When"), required=True)
    key = line(_("Key"), _("Optional. It replaces the run of the same key that has not begun."))


class BackfillForm(Form):
    start = moment(_("From"), required=True)
    end = moment(_("Until"), required=True)
    limit = forms.IntegerField(label=_("At most"), initial=USUAL_LIMIT, min_value=1, max_value=HIGHEST_LIMIT)
    only_missing = flag(_("Leave out the slots that succeeded"), initial=True)

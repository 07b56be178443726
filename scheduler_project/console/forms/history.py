from collections.abc import Sequence

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from orchestration.states import LIVE, Status
from scheduler_project.console.forms.base import Form
from scheduler_project.console.forms.fields import choice, line, moment

_UNSUCCESSFUL = "unsuccessful"


class HistoryFilter(Form):
    """Its cleaned data are arguments of `Scheduler.history`."""

    job = line(_("Job"), list="job-names")
    status = choice(_("State"), [("", _("All")), (_UNSUCCESSFUL, _("Without success")), *Status.choices])
    # Not a choice: history outlives its executors.
    executor = forms.CharField(label=_("Executor"), required=False, widget=forms.Select)
    since = moment(_("From"))
    until = moment(_("Until"))

    def __init__(self, data: QueryDict, executors: Sequence[str]) -> None:
        super().__init__(data)
        names = sorted({*executors, data.get("executor") or ""} - {""})
        self.fields["executor"].widget.choices = [("", _("All")), *zip(names, names, strict=True)]

    def clean_status(self) -> list[str]:
        if (status := self.cleaned_data["status"]) == _UNSUCCESSFUL:
            return [one for one in Status.values if one not in (*LIVE, Status.SUCCESS)]
        return [status]

from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from orchestration.states import LIVE, Status
from scheduler_project.console.forms.base import Form
from scheduler_project.console.forms.fields import choice, line, moment

_UNSUCCESSFUL, _WENT_WRONG = "unsuccessful", "went_wrong"
_OF_DEAD_LETTERS = (Status.FAIL, Status.INTERRUPTED, Status.UNABLE_TO_DETERMINE, Status.NO_JOBINFO)


class HistoryFilter(Form):
    job = line(_("Job"), example=_("A name, or a part of one"), list="job-names")
    status = choice(
        _("State"),
        [
            ("", _("All")),
            (_WENT_WRONG, _("Went wrong")),
            (_UNSUCCESSFUL, _("Without success")),
            *Status.choices,
        ],
    )
    # Not a choice: history outlives its executors.
    executor = forms.CharField(label=_("Executor"), required=False, widget=forms.Select)
    since = moment(_("From"))
    until = moment(_("Until"))

    def __init__(self, data: QueryDict, executors: Sequence[str]) -> None:
        super().__init__(data)
        names = sorted({*executors, data.get("executor") or ""} - {""})
        self.fields["executor"].widget.choices = [("", _("All")), *zip(names, names, strict=True)]

    def arguments(self) -> dict[str, Any]:
        """Those of `Overview.search_history`."""
        given = dict(self.cleaned_data)
        status, until = given.pop("status"), given["until"]
        if status == _WENT_WRONG:
            given["went_wrong"] = True
        elif status == _UNSUCCESSFUL:
            given["status"] = [one for one in Status.values if one not in (*LIVE, Status.SUCCESS)]
        else:
            given["status"] = [status]
        if until:  # Until 07:22 takes in a slot that is shown as 07:22:30.
            given["until"] = until.replace(second=until.second or 59, microsecond=999_999)
        return given


class DeadLetterFilter(HistoryFilter):
    status = choice(_("State"), [("", _("All")), *((one.value, one.label) for one in _OF_DEAD_LETTERS)])

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"dead_letters": True}

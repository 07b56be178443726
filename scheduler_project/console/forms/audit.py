from datetime import datetime

from django.utils.translation import gettext_lazy as _

from scheduler_project.console.forms.base import Form
from scheduler_project.console.forms.fields import line, moment


class AuditFilter(Form):
    """Its cleaned data are arguments of `Scheduler.audit`."""

    job = line(_("Job"), list="job-names")
    actor = line(_("Who"))
    since = moment(_("From"))
    until = moment(_("Until"))

    def clean_until(self) -> datetime | None:
        """A browser's field holds minutes, and 07:22 takes in 07:22:30."""
        until: datetime | None = self.cleaned_data["until"]
        return until and until.replace(second=until.second or 59, microsecond=999_999)

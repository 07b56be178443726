"""Looking at a job file before it is applied."""

from typing import Any

from django.conf import settings
from django.utils import timezone

from scheduler_project.facade.core import Core, View, Worded
from triggers import jobfile
from triggers.catalog import checking
from triggers.jobfile.schema import json_schema


class CheckResult(View):
    """`jobs` counts those of all companies, with templates expanded."""

    companies: int
    jobs: int
    warnings: tuple[Worded, ...]


class Review(Core):
    def check(self, source: jobfile.Source) -> CheckResult:
        """Raises Invalid for the faults that show without the database, which it does not read."""
        checked = checking.check(source, settings.AGENDA.timezone, timezone.now(), self._slug)
        return CheckResult(**checked._asdict())

    def schema(self) -> dict[str, Any]:
        """The job file's JSON Schema."""
        return json_schema()

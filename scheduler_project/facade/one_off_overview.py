"""What the screens alone ask about one-offs."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, Min

from executors.errors import Refused, phrase
from executors.models import Role
from orchestration import transitions
from orchestration.scheduling import one_offs
from orchestration.states import Outcome, Reason, Status
from scheduler_project.facade.history import History
from triggers import handler_access
from triggers.catalog import handler_rows
from triggers.models import Job
from triggers.specs.text import is_storable


class ToCome(NamedTuple):
    """The one-offs of one job or handler that are not yet due."""

    job: str
    total: int
    first: datetime


class OneOffOverview(History):
    def one_offs_by_job(self, limit: int, after: str = "") -> list[ToCome]:
        rows = one_offs.to_come(self._company.pk).filter(job_name__gt=after).values_list("job_name")
        return [
            ToCome(*row)
            for row in rows.annotate(total=Count("*"), first=Min("due_at")).order_by("job_name")[:limit]
        ]

    def is_bare_handler(self, name: str) -> bool:
        """It is offered to the company, or has run for it with no saved job."""
        if not is_storable(name):
            return False
        has_run = Job.with_steps.filter(company=self._company, name=handler_rows.name_for(name))
        return has_run.exists() or name in handler_access.offered_to(self.company)["python"]

    def cancel_one_off(self, execution_id: int) -> None:
        """Unlike `stop`, it leaves alone one that has begun since the page was drawn."""
        with self._changing(Role.OPERATOR):
            row = self._execution(execution_id, lock=True)
            if row.started_at or row.finished_at or row.one_off_key is None:
                raise Refused(
                    phrase("Execution {id} is no longer to come, so nothing was cancelled.", id=row.pk)
                )
            transitions.reject(
                [row.pk], Outcome(Status.SKIPPED, Reason.CANCELLED, {"by": self.actor.name[:200]})
            )
            self._audit("one_off.cancelled", row.job_name, execution=row.pk, key=row.one_off_key)

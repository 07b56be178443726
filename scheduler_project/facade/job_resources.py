"""What jobs share: semaphores and calendars."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Coalesce

from executors.errors import Refused, phrase
from executors.models import Role
from orchestration.models import Execution
from orchestration.states import Status
from scheduler_project.facade.definitions import Definitions, faults_within, warnings_about
from scheduler_project.facade.job_views import ApplyResult, CalendarView, SemaphoreView
from scheduler_project.facade.revisions import require_revision
from triggers.catalog import Names
from triggers.models import Job
from triggers.specs import CalendarSpec, Document, normalised


class JobResources(Definitions):
    def semaphores(self) -> list[SemaphoreView]:
        holders = defaultdict(list)
        running = Execution.objects.filter(company=self._company, status=Status.RUNNING, held__isnull=False)
        for execution_id, held in running.values_list("id", "held"):
            for semaphore_id in held or ():
                holders[semaphore_id].append(execution_id)
        users = Count(Coalesce("jobs__parent_id", "jobs__id"), filter=Q(jobs__retired_at=None), distinct=True)
        return [
            SemaphoreView(name=row.name, limit=row.capacity, holders=sorted(holders[row.id]), jobs=row.users)
            for row in self._company.semaphores.annotate(users=users).order_by("name")
        ]

    def save_semaphore(self, name: str, limit: int, *, if_revision: str | None = None) -> ApplyResult:
        """Make it, or change its limit. Runs that hold it go on, also above a lower limit."""
        name = normalised(name)
        with self._defining(Role.ADMIN) as now, faults_within("semaphores", name):
            document = Document.parse({"semaphores": {name: limit}})
            limits = {row.name: {"limit": row.capacity} for row in self._company.semaphores.all()}
            known = Names("semaphore", limits).find(name) or name
            require_revision(if_revision, limits.get(known), phrase("The semaphore {name!r}", name=known))
            return self._define(document, now).with_warnings(warnings_about(document))

    def delete_semaphore(self, name: str) -> None:
        with self._defining(Role.ADMIN):
            rows = {row.name: row for row in self._company.semaphores.all()}
            semaphore = rows[Names("semaphore", rows).resolve(name)]
            users = Job.with_steps.filter(semaphores=semaphore, retired_at=None)
            _refuse_if_used(phrase("semaphore {name!r}", name=semaphore.name), users)
            semaphore.delete()
            self._audit("semaphore.deleted", semaphore.name, before={"limit": semaphore.capacity})

    def calendars(self) -> list[CalendarView]:
        return [
            CalendarView(name=row.name, triggers=row.users, spec=CalendarSpec.parse(row.definition))
            for row in self._company.calendars.annotate(users=Count("triggers")).order_by("name")
        ]

    def save_calendar(
        self, name: str, spec: CalendarSpec | Mapping[str, Any], *, if_revision: str | None = None
    ) -> ApplyResult:
        """Make or replace it. The next fires of its triggers move with it."""
        name = normalised(name)
        with self._defining(Role.ADMIN) as now, faults_within("calendars", name):
            document = Document.parse({"calendars": {name: spec}})
            rows = {row.name: row for row in self._company.calendars.all()}
            known = Names("calendar", rows).find(name) or name
            stored = CalendarSpec.parse(rows[known].definition).as_data() if known in rows else None
            require_revision(if_revision, stored, phrase("The calendar {name!r}", name=known))
            return self._define(document, now).with_warnings(warnings_about(document))

    def delete_calendar(self, name: str) -> None:
        with self._defining(Role.ADMIN):
            rows = {row.name: row for row in self._company.calendars.all()}
            calendar = rows[Names("calendar", rows).resolve(name)]
            _refuse_if_used(
                phrase("calendar {name!r}", name=calendar.name),
                Job.objects.filter(triggers__calendar=calendar),
            )
            calendar.delete()
            self._audit("calendar.deleted", calendar.name, before=calendar.definition)


def _refuse_if_used(what: str, users: QuerySet[Job]) -> None:
    if names := list(users.order_by("name").values_list("name", flat=True).distinct()[:6]):
        shown = ", ".join(map(repr, names[:5]))
        shown = phrase("{names} and others", names=shown) if names[5:] else shown
        raise Refused(
            phrase(
                "The {what} cannot be deleted: it is used by {shown}. Take it out of those jobs first.",
                what=what,
                shown=shown,
            )
        )

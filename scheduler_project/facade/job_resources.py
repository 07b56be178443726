"""What jobs share: semaphores and calendars."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Coalesce

from executors.errors import Refused, phrase
from executors.models import Role
from orchestration.runtime import live_rows
from orchestration.states import Status
from scheduler_project.facade.definitions import faults_within, warnings_about
from scheduler_project.facade.job_views import ApplyResult, CalendarView, SemaphoreView
from scheduler_project.facade.limits import Limits
from scheduler_project.facade.revisions import require_revision
from triggers.catalog import Names
from triggers.catalog.semaphores import usable_by
from triggers.models import Job
from triggers.specs import CalendarSpec, Document, normalised


class JobResources(Limits):
    def semaphores(self) -> list[SemaphoreView]:
        """The company's own, and the shared ones."""
        holders, taken = defaultdict(list), Counter[int]()
        running = live_rows.with_status(Status.RUNNING).filter(held__isnull=False)
        for execution_id, company_id, held in running.values_list("id", "company_id", "held"):
            taken.update(held or ())
            for semaphore_id in held or () if company_id == self._company.pk else ():
                holders[semaphore_id].append(execution_id)
        in_use = Q(jobs__retired_at=None, jobs__company=self._company)
        users = Count(Coalesce("jobs__parent_id", "jobs__id"), filter=in_use, distinct=True)
        return [
            SemaphoreView(
                name=row.name,
                limit=row.capacity,
                holders=sorted(holders[row.id]),
                jobs=row.users,
                shared=row.company_id is None,
                in_use=taken[row.id],
            )
            for row in usable_by(self._company).annotate(users=users).order_by("name")
        ]

    def save_semaphore(
        self, name: str, limit: int, *, shared: bool = False, if_revision: str | None = None
    ) -> ApplyResult:
        """Make it, or change its limit. Runs that hold it go on, also above a lower limit.

        A `shared` one holds across all companies, and is a superuser's.
        """
        name = normalised(name)
        if shared:
            return self._save_shared_semaphore(name, limit, if_revision)
        with self._defining(Role.ADMIN) as now, faults_within("semaphores", name):
            document = Document.parse({"semaphores": {name: limit}})
            limits = {row.name: {"limit": row.capacity} for row in self._company.semaphores.all()}
            known = Names("semaphore", limits).find(name) or name
            require_revision(if_revision, limits.get(known), phrase("The semaphore {name!r}", name=known))
            return self._define(document, now).with_warnings(warnings_about(document))

    def delete_semaphore(self, name: str, *, shared: bool = False) -> None:
        if shared:
            self._delete_shared_semaphore(name)
            return
        with self._defining(Role.ADMIN):
            rows = {row.name: row for row in usable_by(self._company)}
            semaphore = rows[Names("semaphore", rows).resolve(name)]
            if semaphore.company_id is None:
                raise Refused(
                    phrase(
                        "The semaphore {name!r} is shared. A superuser deletes it, with `shared`.",
                        name=semaphore.name,
                    )
                )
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

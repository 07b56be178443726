"""What the screens alone ask. It is no base of `Scheduler`, so that programs do not come to depend on it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import QuerySet

from executors.clock import database_now
from orchestration.claiming import semaphore_queue
from orchestration.models import AuditEntry, Execution
from orchestration.states import MISSES, Reason, Status
from scheduler_project.facade.activity import UNSUCCESSFUL, Activity, usual_duration
from scheduler_project.facade.definitions import warnings_about
from scheduler_project.facade.execution_views import ExecutionView
from scheduler_project.facade.history import AuditView, History
from scheduler_project.facade.job_views import JobView, job_views
from triggers import handler_access
from triggers.catalog.columns import schedule_columns
from triggers.models import Trigger, TriggerState
from triggers.schedules import ScheduleError
from triggers.specs import AlertSpec, Fault, Invalid, TriggerSpec
from triggers.timetables import timetable_of

MOST_TROUBLE = 500
# Beat fires within a fraction of a second, and takes a few over the largest burst.
STALLED_AFTER = timedelta(seconds=15)


class Trouble(NamedTuple):
    """A job's latest execution that went wrong, how many did, and whether it has succeeded since."""

    latest: ExecutionView
    times: int
    recovered: bool


class Run(NamedTuple):
    execution: ExecutionView
    elapsed: float
    usual: float | None

    @property
    def overdue(self) -> bool:
        return self.usual is not None and self.elapsed > max(1.5 * self.usual, self.usual + 10)


class SemaphoreQueue(NamedTuple):
    """Who holds a semaphore, for whom its free places are kept, and the first of its other waiters."""

    holders: list[ExecutionView]
    owed: list[ExecutionView]
    waiters: list[ExecutionView]

    @property
    def waiting(self) -> int:
        return len(self.owed) + len(self.waiters)


class Preview(NamedTuple):
    words: str
    timezone: str
    runs: list[datetime]
    warnings: list[str]


class Overview(History, Activity):
    def stalled_since(self) -> datetime | None:
        """When the oldest slot that no Beat has fired was due."""
        overdue = self._triggers().filter(next_fire_at__lt=database_now() - STALLED_AFTER)
        return overdue.order_by("next_fire_at").values_list("next_fire_at", flat=True).first()

    def faulty_triggers(self, limit: int) -> list[tuple[str, str]]:
        return list(
            self._triggers().filter(state=TriggerState.ERROR).values_list("job__name", "error")[:limit]
        )

    def trouble(self, since: datetime, limit: int) -> list[Trouble]:
        """Among the newest MOST_TROUBLE without success, less the skips and stops that were asked for."""
        rows = self._executions().filter(UNSUCCESSFUL, prepared_at__gte=since).order_by("-prepared_at", "-id")
        times: Counter[str] = Counter()
        latest: dict[str, int] = {}
        for key, job, status, reason in rows.values_list("id", "job_name", "status", "reason")[:MOST_TROUBLE]:
            if reason in MISSES or (
                status != Status.SKIPPED and reason not in (Reason.STOPPED, Reason.REPLACED)
            ):
                times[job] += 1
                latest.setdefault(job, key)
        found = list(Execution.objects.filter(pk__in=list(latest.values())[:limit]).order_by("-prepared_at"))
        recent = self.recent_results([row.job_id for row in found if row.job_id])
        troubles = [
            Trouble(
                view,
                times[view.job],
                any(one.status == Status.SUCCESS and one.id > view.id for one in recent[row.job_id or 0]),
            )
            for row, view in zip(found, self._views(found), strict=True)
        ]
        return sorted(troubles, key=lambda trouble: trouble.recovered)

    def late(self, limit: int) -> list[ExecutionView]:
        due_by = database_now() - timedelta(seconds=settings.AGENDA.misfire_grace)
        rows = self._executions().filter(status=Status.PREPARING, due_at__lt=due_by)
        return self._views(rows.order_by("due_at")[:limit])

    def running(self, limit: int) -> list[Run]:
        now = database_now()
        rows = list(self._executions().filter(status=Status.RUNNING).order_by("started_at")[:limit])
        recent = self.recent_results(list({row.job_id for row in rows if row.job_id}))
        return [
            Run(
                view, (now - (row.started_at or now)).total_seconds(), usual_duration(recent[row.job_id or 0])
            )
            for row, view in zip(rows, self._views(rows), strict=True)
        ]

    def next_jobs(self, limit: int, language: str) -> list[JobView]:
        soonest = self._triggers().filter(next_fire_at__isnull=False).order_by("next_fire_at")
        ids = list(soonest.values_list("job_id", flat=True)[: 2 * limit])
        views = job_views(self._company.jobs.filter(pk__in=ids), self.company, language)
        due = {view.name: view.next_run for view in views if view.next_run}
        return sorted((view for view in views if view.name in due), key=lambda view: due[view.name])[:limit]

    def semaphore_queues(self, limit: int) -> dict[str, SemaphoreQueue]:
        names = dict(self._company.semaphores.values_list("id", "name"))
        queues = {name: SemaphoreQueue([], [], []) for name in names.values()}
        if not names:
            return queues
        holding = list(self._executions().filter(status=Status.RUNNING, held__isnull=False).order_by("id"))
        for row, view in zip(holding, self._views(holding), strict=True):
            for key in names.keys() & set(row.held or ()):
                queues[names[key]].holders.append(view)
        waiting_jobs = self._executions().filter(status=Status.PREPARING).values("job_id")
        for semaphore in self._company.semaphores.filter(jobs__in=waiting_jobs).distinct():
            if len(queues[semaphore.name].holders) < semaphore.capacity:
                first = semaphore_queue.ahead(semaphore.pk, self._company.pk, semaphore.capacity)
                owed = [one.id for one in first[: semaphore.capacity] if not one.holds][:limit]
                rows = self._executions().filter(pk__in=owed).order_by("due_at", "id")
                queues[semaphore.name].owed.extend(self._views(rows))
        gates = {f"semaphore:{key}": name for key, name in names.items()}
        at_a_gate = self._executions().filter(status=Status.PREPARING, gate__in=gates)
        waiting = list(at_a_gate.order_by("due_at", "id")[:limit])
        for row, view in zip(waiting, self._views(waiting), strict=True):
            queue = queues[gates[row.gate]]
            if all(one.id != view.id for one in queue.owed):
                queue.waiters.append(view)
        return queues

    def preview(self, trigger: Mapping[str, Any], count: int, language: str) -> Preview:
        """A trigger that is not saved yet, before any spread. Raises Invalid."""
        spec, now = TriggerSpec.parse(trigger), database_now()
        calendar = self._company.calendars.filter(name=spec.calendar).first() if spec.calendar else None
        try:
            row = Trigger(**schedule_columns(spec, settings.AGENDA.timezone, calendar))
            row.calendar = calendar
            row.anchor = row.start_at or now + (spec.every or timedelta())
            timetable = timetable_of(row)
            timetable.check(now)
        except ScheduleError as error:
            raise Invalid([Fault.of_schedule((), error)]) from None
        runs = timetable.upcoming(now, count)
        return Preview(timetable.describe(language), row.timezone, runs, warnings_about(spec))

    def parents(self, execution: ExecutionView) -> list[ExecutionView]:
        """The successes that started it by a chain, as far as history still has them."""
        return self._views(self._executions().filter(pk__in=execution.caused_by_executions).order_by("id"))

    def company_alerts(self) -> list[AlertSpec]:
        return [rule.spec for rule in self._company.alert_rules.filter(job=None).order_by("id")]

    def job_audit(self, job: str, limit: int) -> list[AuditView]:
        """What was done to the job, among the company's newest thousand entries."""
        newest = AuditEntry.objects.filter(company=self._company).order_by("-id").values("id")[:1000]
        entries = AuditEntry.objects.filter(pk__in=newest, subject=job, action__regex="^(job|trigger)[.]")
        return [
            AuditView.model_validate(row, from_attributes=True) for row in entries.order_by("-id")[:limit]
        ]

    def job_names(self, containing: str, limit: int) -> list[str]:
        jobs = self._company.jobs.filter(name__icontains=containing).order_by("name")
        return list(jobs.values_list("name", flat=True)[:limit])

    def offered_handlers(self) -> Mapping[str, Sequence[str]]:
        """By kind of job: what the code of this company's executors offers."""
        return handler_access.offered_to(self.company)

    def _triggers(self) -> QuerySet[Trigger]:
        return Trigger.objects.filter(job__company=self._company).order_by()

"""What the screens alone ask. It is no base of `Scheduler`, so that programs do not come to depend on it."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Q, QuerySet

from executors.clock import database_now
from orchestration.alerts import destinations
from orchestration.claiming import semaphore_queue
from orchestration.models import Execution
from orchestration.models.one_offs import PREPARED
from orchestration.models.slot_search import scheduled_within
from orchestration.scheduling.held_rows import NOT_HELD
from orchestration.states import LIVE, Status
from orchestration.timing.deadlines import deadlines_of
from scheduler_project.facade.activity import WENT_WRONG, WHOLE_RUN, usual_duration
from scheduler_project.facade.attention import Attention
from scheduler_project.facade.definitions import warnings_about
from scheduler_project.facade.execution_views import ExecutionView
from scheduler_project.facade.history import Selection
from scheduler_project.facade.job_views import JobView, job_views
from scheduler_project.facade.jobs import ONLY_PAUSED_TRIGGERS
from scheduler_project.facade.one_off_overview import OneOffOverview
from scheduler_project.facade.renames import jobs_once_named, latest_name, was_deleted
from triggers import catalog, handler_access
from triggers.catalog.alerts import shared_alerts
from triggers.catalog.columns import schedule_columns
from triggers.catalog.semaphores import usable_by
from triggers.models import Job, Trigger
from triggers.schedules import ScheduleError
from triggers.specs import AlertSpec, Fault, Invalid, TriggerSpec, folded, normalised
from triggers.specs.text import is_storable
from triggers.timetables import timetable_of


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


class Overview(Attention, OneOffOverview):
    def search_history(
        self,
        *,
        limit: int,
        job: str = "",
        status: Sequence[str] = (),
        went_wrong: bool = False,
        executor: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
        dead_letters: bool = False,
        before: str = "",
    ) -> list[ExecutionView]:
        """As `history`, but `job` may be a part of a name, and the times are the slots', which are shown.

        Steps are left out, unless it is asked for one, for an executor's runs, or for what runs or waits.
        So are the one-offs that are not yet due.
        """
        wants_steps = bool(executor) or not set(LIVE).isdisjoint(status)
        rows, jobs = (
            self._selection_like(job, dead_letters, wants_steps) if job else Selection(self._executions())
        )
        rows = rows.filter(PREPARED)
        if not job and not wants_steps:
            rows = rows.filter(WHOLE_RUN)
        if went_wrong:
            rows, jobs = rows.filter(WENT_WRONG), None
        if dead_letters:
            rows, jobs = rows.filter(dead_letter=True), None
        return self._newest(scheduled_within(rows, since, until), limit, status, executor, before, jobs)

    def count_without_handler(self) -> int:
        """The dead letters that found no handler, and whose job is still there."""
        dead = self._executions().filter(dead_letter=True, status=Status.NO_JOBINFO)
        return dead.filter(job__in=Job.with_steps.filter(self._own())).count()

    def next_jobs(self, limit: int, language: str) -> list[JobView]:
        soonest = self._triggers().filter(next_fire_at__isnull=False).order_by("next_fire_at")
        ids = list(soonest.values_list("job_id", flat=True)[: 2 * limit])
        views = job_views(self._company.jobs.filter(pk__in=ids), {self._company.pk: self.company}, language)
        due = {view.name: view.next_run for view in views if view.next_run}
        return sorted((view for view in views if view.name in due), key=lambda view: due[view.name])[:limit]

    def semaphore_queues(self, limit: int) -> dict[str, SemaphoreQueue]:
        rows = usable_by(self._company).values_list("id", "company_id", "name", "capacity")
        limits = list(map(semaphore_queue.Limit._make, rows))
        names = {one.id: one.name for one in limits}
        queues = {name: SemaphoreQueue([], [], []) for name in names.values()}
        if not names:
            return queues
        holding = list(self._executions().filter(status=Status.RUNNING, held__isnull=False).order_by("id"))
        for row, view in zip(holding, self._views(holding), strict=True):
            for key in names.keys() & set(row.held or ()):
                queues[names[key]].holders.append(view)
        waiting_jobs = self._executions().filter(status=Status.PREPARING).values("job_id")
        wanted = set(usable_by(self._company).filter(jobs__in=waiting_jobs).values_list("id", flat=True))
        for semaphore in limits:
            if semaphore.id in wanted and len(queues[semaphore.name].holders) < semaphore.capacity:
                first = semaphore_queue.ahead(semaphore)[: semaphore.capacity]
                ids = [one.id for one in first if not one.holds and one.company_id == self._company.pk]
                owed = self._executions().filter(pk__in=ids[:limit]).order_by("due_at", "id")
                queues[semaphore.name].owed.extend(self._views(owed))
        gates = {one.line: one.name for one in limits}
        at_a_gate = self._executions().filter(NOT_HELD, status=Status.PREPARING, gate__in=gates)
        waiting = list(at_a_gate.order_by("due_at", "id")[:limit])
        for row, view in zip(waiting, self._views(waiting), strict=True):
            queue = queues[gates[row.gate]]
            if all(one.id != view.id for one in queue.owed):
                queue.waiters.append(view)
        return queues

    def preview(
        self, trigger: Mapping[str, Any], count: int, language: str, job_id: int | None = None
    ) -> Preview:
        """A trigger that is not saved yet, before any spread. Raises Invalid.

        With `job_id` it is an edit of one of that job's, so an interval that is unchanged keeps its slots.
        """
        spec, now = TriggerSpec.parse(trigger), database_now()
        calendar = self._company.calendars.filter(name=spec.calendar).first() if spec.calendar else None
        try:
            row = Trigger(**schedule_columns(spec, settings.AGENDA.timezone, calendar))
            row.calendar = calendar
            own = Trigger.objects.filter(job__company=self._company, job=job_id)
            kept = own.filter(every=row.every, start_at=row.start_at).values_list("anchor", flat=True).first()
            row.anchor = kept or row.start_at or now + (spec.every or timedelta())
            timetable = timetable_of(row)
            timetable.check(now)
        except ScheduleError as error:
            raise Invalid([Fault.of_schedule((), error)]) from None
        runs = timetable.upcoming(now, count)
        return Preview(timetable.describe(language), row.timezone, runs, warnings_about(spec))

    def parents(self, execution: ExecutionView) -> list[ExecutionView]:
        """The successes that started it by a chain, as far as history still has them."""
        return self._views(self._executions().filter(pk__in=execution.caused_by_executions).order_by("id"))

    def deadlines(self, execution: ExecutionView) -> list[datetime]:
        return deadlines_of(self._execution(execution.id))

    def company_alerts(self) -> list[AlertSpec]:
        return [rule.spec for rule in self._company.alert_rules.filter(job=None).order_by("id")]

    def has_shared_alerts(self) -> bool:
        """That there are any is all that a member may know of them."""
        return bool(shared_alerts())

    def services_of(self, rules: Sequence[AlertSpec]) -> dict[str, str]:
        """The service and host behind each secret that the rules name."""
        return destinations.descriptions(self._company, {name for rule in rules for name in rule.secrets})

    def job_names(self, containing: str, limit: int, *, with_steps: bool = False) -> list[str]:
        jobs = (Job.with_steps if with_steps else Job.objects).filter(self._own(), retired_at=None)
        names = (
            jobs.exclude(for_handler=True)
            .filter(name__icontains=containing)
            .order_by("name")
            .values_list("name", flat=True)
        )
        return list(names.distinct()[:limit])

    def job_of_step(self, name: str) -> str | None:
        """The name of the job that has or had the step JOB/STEP."""
        rows = Job.with_steps.filter(pk__in=self._versions_of_step(name))
        return rows.values_list("parent__name", flat=True).first()

    def usual_duration_of_step(self, execution: ExecutionView) -> float | None:
        key = self._execution(execution.id).job_id or 0
        return usual_duration(self.recent_results([key])[key])

    def with_only_paused_triggers(self, names: Sequence[str]) -> list[str]:
        jobs = self._company.jobs.filter(ONLY_PAUSED_TRIGGERS, name__in=names)
        return sorted(jobs.values_list("name", flat=True))

    def offered_handlers(self) -> Mapping[str, Sequence[str]]:
        """By kind of job: what the code of this company's executors offers."""
        return handler_access.offered_to(self.company)

    def _selection_like(self, typed: str, dead_letters: bool, with_steps: bool) -> Selection:
        return Selection(self._executions_like(typed, dead_letters, with_steps))

    def _executions_like(self, typed: str, dead_letters: bool, with_steps: bool) -> QuerySet[Execution]:
        """Those of the job or step of that name or, if there is none, of the jobs whose names contain it.

        Rows show the name that their job had then, so an earlier name finds the job too.
        """
        if not is_storable(typed):
            return self._executions().none()
        name = normalised(typed)
        # Compared here, since SQLite and PostgreSQL's C locale do not fold the case of accented letters.
        part, stored = folded(name), self._company.jobs.values_list("name", "id")
        jobs = dict(stored.filter(name=name)) or {own: key for own, key in stored if part in folded(own)}
        exact = catalog.Names("job", jobs).find(name)
        if not exact and (versions := self._versions_of_step_once_named(name)):
            return Execution.objects.filter(job_id__in=versions)
        if not exact and self.is_bare_handler(name):
            return self._executions().filter(job_name=name)
        ids = [jobs[exact]] if exact else [*jobs.values(), *jobs_once_named(self._own(), name)]
        if with_steps:
            ids += Job.with_steps.filter(parent_id__in=ids).values_list("id", flat=True)
        if exact:
            return Execution.objects.filter(job_id__in=ids)
        if dead_letters:  # They are few enough to look for deleted jobs among them too.
            return self._executions().filter(Q(job_id__in=ids) | Q(job_name__icontains=name))
        # No index finds a deleted job's rows, so they are looked for only if there was such a job.
        if any(was_deleted(self._own(), job) for job in {name, name.rpartition("/")[0] or name}):
            return self._executions().filter(job_name=name)
        return self._executions().filter(job_id__in=ids)

    def _versions_of_step_once_named(self, name: str) -> list[int]:
        job, _, step = name.rpartition("/")
        if not job:
            return []
        return self._versions_of_step(f"{latest_name(self._company, job)}/{step}")

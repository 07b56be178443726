"""Jobs, triggers, semaphores and calendars as the facade shows them."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from django.db.models import OuterRef, Subquery
from pydantic import Field, field_serializer

from orchestration.models import Execution
from orchestration.models.one_offs import PREPARED
from orchestration.states import Status, StatusName
from scheduler_project.facade.audit import DifferenceView
from scheduler_project.facade.core import View, Worded
from scheduler_project.facade.revisions import Revised
from triggers import catalog
from triggers.catalog.batches import batches
from triggers.catalog.exporting import local, trigger_spec
from triggers.differences import Definition
from triggers.models import Job, Overlap, Trigger, TriggerState
from triggers.specs import CalendarSpec, JobSpec, Spec, TriggerSpec
from triggers.timetables import timetable_of

# A job is in the first of these states that one of its triggers is in.
_TELLING = (
    TriggerState.ERROR,
    TriggerState.BLOCKED,
    TriggerState.NORMAL,
    TriggerState.PAUSED,
    TriggerState.COMPLETE,
)


class ChangeView(View):
    """`keys` are the job-file keys that an update changed."""

    action: Literal["created", "updated", "deleted"]
    kind: Literal["job", "semaphore", "calendar", "tag", "alerts", "group", "company", "template"]
    name: str
    keys: tuple[str, ...] = ()
    # Only from a file for many companies, and not for what they share.
    company: str | None = Field(None, exclude_if=lambda slug: slug is None)
    # These two only with `diff`, and the second only of a job that stays.
    differences: tuple[DifferenceView, ...] | None = Field(None, exclude_if=lambda found: found is None)
    next_fires: tuple[datetime, ...] | None = Field(None, exclude_if=lambda fires: fires is None)


class ChangeGroup(NamedTuple):
    """`members` are the same `change` in each company. Their values may differ."""

    change: ChangeView
    members: list[ChangeView]

    @property
    def slugs(self) -> list[str]:
        return [one.company for one in self.members if one.company]


class ApplyResult(View):
    """For a file of many companies, `company` is empty and `companies` names them."""

    company: str
    companies: tuple[str, ...] = Field((), exclude_if=lambda slugs: not slugs)
    changes: tuple[ChangeView, ...]
    warnings: tuple[Worded, ...]
    dry_run: bool

    def grouped(self) -> list[ChangeGroup]:
        """Each change once, with the companies that have it."""
        groups: dict[object, ChangeGroup] = {}
        for place, change in enumerate(self.changes):
            key: object = place
            named = change
            if change.company is not None:
                # These two kinds are named after their company.
                named = (
                    change.model_copy(update={"name": ""}) if change.kind in ("company", "alerts") else change
                )
                key = change.action, change.kind, named.name, change.keys
            groups.setdefault(key, ChangeGroup(named, [])).members.append(change)
        return list(groups.values())

    def with_warnings(self, warnings: Iterable[str]) -> "ApplyResult":
        return self.model_copy(update={"warnings": (*warnings, *self.warnings)})


class _Defined(View):
    @field_serializer("spec", when_used="json", check_fields=False)
    def _as_in_a_file(self, spec: Spec) -> dict[str, Any]:
        return spec.as_data()


class TriggerView(_Defined):
    """`schedule` is in words. `next_run` passes over slots that its calendar closes."""

    id: int
    name: str
    state: str
    error: str
    schedule: str
    timezone: str
    next_run: datetime | None
    declared_in_code: bool
    spec: TriggerSpec


class JobView(_Defined, Revised):
    """`state` sums up its triggers'. `waiting_for` names those of `after` that have yet to succeed."""

    id: int
    name: str
    company: str
    description: str
    kind: str
    target: str
    tags: tuple[str, ...]
    paused: bool
    state: str
    running: bool
    next_run: datetime | None
    last_status: StatusName | None
    last_execution_id: int | None
    waiting_for: tuple[str, ...]
    declared_in_code: bool
    # The template that made it, and whether it has been edited since, which the next apply undoes.
    template: str | None
    edited_by_hand: bool
    triggers: tuple[TriggerView, ...]
    spec: JobSpec

    def definition(self) -> Definition:
        return self.spec.as_data()


class SemaphoreView(Revised):
    """`holders` are the ids of the executions that hold it now. `jobs` counts those that use it.

    Of a `shared` one, both are this company's alone. `in_use` counts the places of all companies.
    """

    name: str
    limit: int
    holders: tuple[int, ...]
    jobs: int
    shared: bool
    in_use: int

    def definition(self) -> Definition:
        return {"limit": self.limit}


class CalendarView(_Defined, Revised):
    """`triggers` counts those that use it."""

    name: str
    triggers: int
    spec: CalendarSpec

    def definition(self) -> Definition:
        return self.spec.as_data()


def job_views(jobs: Iterable[Job], slugs: Mapping[int, str], language: str) -> list[JobView]:
    """`slugs` are by company id. A fixed number of queries for each thousand jobs."""
    views = []
    for batch in batches(jobs):
        ids = [job.id for job in batch]
        running = Execution.objects.filter(job_id__in=ids, status=Status.RUNNING)
        running_ids, last = set(running.values_list("job_id", flat=True)), _last_executions(ids)
        for stored in catalog.load(batch):
            key, company = stored.job.id, slugs[stored.job.company_id]
            views.append(_job(stored, company, key in running_ids, last.get(key, (None, None)), language))
    return views


def _last_executions(job_ids: list[int]) -> dict[int | None, tuple[int, str]]:
    begun = Execution.objects.filter(PREPARED, job=OuterRef("id")).exclude(status=Status.PREPARING)
    newest = Subquery(begun.order_by("-prepared_at", "-id").values("id")[:1])
    rows = Execution.objects.filter(id__in=Job.objects.filter(id__in=job_ids).values(last=newest))
    return {job: (key, status) for job, key, status in rows.values_list("job_id", "id", "status")}


def _job(
    stored: catalog.StoredJob, company: str, running: bool, last: tuple[int | None, Any], language: str
) -> JobView:
    job = stored.job
    blocked = running and job.overlap != Overlap.ALLOW
    triggers = tuple(_trigger(trigger, blocked, language) for trigger in stored.triggers)
    states = {trigger.state for trigger in triggers}
    state = next((state for state in _TELLING if state in states), TriggerState.NORMAL)
    # Not validated: the spec of a broken row would not pass, and must still be shown.
    return JobView.model_construct(
        id=job.id,
        name=job.name,
        company=company,
        description=job.description,
        kind=job.kind,
        target=job.target,
        tags=tuple(job.tags),
        paused=job.paused,
        state=(TriggerState.PAUSED if job.paused else state).value,
        running=running,
        next_run=min((trigger.next_run for trigger in triggers if trigger.next_run), default=None),
        last_execution_id=last[0],
        last_status=last[1],
        waiting_for=tuple(stored.waiting_for),
        declared_in_code=job.declared_in_code,
        template=job.template or None,
        edited_by_hand=job.edited_by_hand,
        triggers=triggers,
        spec=catalog.spec_from(stored),
    )


def _trigger(trigger: Trigger, blocked: bool, language: str) -> TriggerView:
    next_run, error = local(trigger.next_fire_at, trigger.timezone), trigger.error
    try:
        timetable = timetable_of(trigger)
    except ValueError as fault:
        schedule = trigger.cron
        error = str(fault) if str(fault) == error else error  # The same, with its translations.
    else:
        schedule = timetable.describe(language)
        if next_run and timetable.calendar:
            next_run = next(iter(timetable.upcoming(next_run - datetime.resolution, 1)), None)
    return TriggerView.model_construct(
        id=trigger.id,
        name=trigger.name,
        state=TriggerState.BLOCKED.value
        if blocked and trigger.state == TriggerState.NORMAL
        else trigger.state,
        error=error,
        schedule=schedule,
        timezone=trigger.timezone,
        next_run=next_run,
        declared_in_code=trigger.declared_in_code,
        spec=trigger_spec(trigger),
    )

"""From stored rows back to specs. They are not checked again, so that a broken row can be seen and mended."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, cast

from django.conf import settings
from django.db.models import Q

from executors.models import Company, Executor
from triggers import references
from triggers.catalog.batches import batches
from triggers.catalog.columns import NO_RETRIES
from triggers.catalog.groups import stored_groups
from triggers.catalog.stored import StoredJob, load
from triggers.differences import Definition
from triggers.models import Job, Kind, Trigger, TriggerState
from triggers.schedules import ScheduleError, zone
from triggers.schedules.clock import with_offset
from triggers.specs import (
    CalendarSpec,
    Document,
    HttpSpec,
    JobSpec,
    RetrySpec,
    StepSpec,
    TriggerSpec,
    WaitSpec,
)
from triggers.specs.http import usual_method
from triggers.specs.trigger import Misfire, OnClosedDay
from triggers.specs.work import Overlap, WhenFull


def export(company: Company, *only: Q) -> Document:
    """All that is not declared in code. Secrets appear by name only, as they are stored.

    `only` narrows the jobs.
    """
    jobs = company.jobs.filter(*only, declared_in_code=False).order_by("id")
    specs = [portable_spec(stored) for batch in batches(jobs.iterator()) for stored in load(batch)]
    return Document.model_construct(
        company=company.slug if settings.AGENDA.multi_tenant_enabled else None,
        tags=_bindings(company),
        semaphores={semaphore.name: semaphore.capacity for semaphore in company.semaphores.all()},
        calendars={row.name: CalendarSpec.parse(row.definition) for row in company.calendars.all()},
        alerts=tuple(rule.spec for rule in company.alert_rules.filter(job=None)) or None,
        members=stored_groups(company.pk) or None,
        jobs=tuple(sorted(specs, key=lambda spec: spec.name)),
    )


def spec_of(job: Job) -> JobSpec:
    return spec_from(load([job])[0])


def spec_from(stored: StoredJob) -> JobSpec:
    """Without the triggers that code declares: saving this spec again changes nothing."""
    return _job(stored, [trigger_spec(trigger) for trigger in _own(stored)])


def definition_of(stored: StoredJob) -> Definition:
    """All that a version of the job keeps. The name is left out, since a job is the same under any."""
    definition = spec_from(stored).as_data()
    del definition["name"]
    if declared := [trigger_spec(row).as_data() for row in stored.triggers if row.declared_in_code]:
        definition["declared_triggers"] = declared
    return definition


def definitions_of(jobs: Iterable[Job]) -> dict[str, Definition]:
    return {stored.job.name: definition_of(stored) for stored in load(jobs)}


def portable_spec(stored: StoredJob) -> JobSpec:
    """For a copy. Finished triggers are marked as paused, since a new schedule in the past is refused."""
    return _job(stored, [trigger_spec(row, row.state == TriggerState.COMPLETE) for row in _own(stored)])


def trigger_spec(trigger: Trigger, paused: bool = False) -> TriggerSpec:
    return TriggerSpec.model_construct(
        name=trigger.name,
        cron=trigger.cron or None,
        every=_duration(trigger.every),
        at=local(trigger.at, trigger.timezone),
        business_day=trigger.business_day,
        time=trigger.time,
        timezone=trigger.timezone,
        start=local(trigger.start_at, trigger.timezone),
        end=local(trigger.end_at, trigger.timezone),
        calendar=trigger.calendar.name if trigger.calendar else None,
        on_closed_day=cast(OnClosedDay, trigger.on_closed_day),
        spread=trigger.spread,
        misfire=cast(Misfire, trigger.misfire),
        tags=tuple(trigger.tags),
        params=trigger.params,
        paused=trigger.paused or paused or None,
    )


def local(moment: datetime | None, timezone: str) -> datetime | None:
    try:
        return moment and with_offset(moment, zone(timezone))
    except ScheduleError:
        return moment and moment.astimezone(UTC)


def _own(stored: StoredJob) -> list[Trigger]:
    return [trigger for trigger in stored.triggers if not trigger.declared_in_code]


def _job(stored: StoredJob, triggers: list[TriggerSpec]) -> JobSpec:
    job = stored.job
    retries = RetrySpec.model_construct(attempts=job.max_attempts, delay=timedelta(seconds=job.retry_delay))
    return JobSpec.model_construct(
        name=job.name,
        description=job.description,
        params=job.params,
        tags=tuple(job.tags),
        fallback_to_primary=job.fallback_to_primary,
        overlap=cast(Overlap, job.overlap),
        semaphores=tuple(stored.semaphores),
        when_full=cast(WhenFull, job.when_full),
        wait_for=WaitSpec.parse(job.wait_for) if job.wait_for else None,
        timeout=_duration(job.timeout),
        start_deadline=_duration(job.start_deadline),
        retries=None if retries == NO_RETRIES else retries,
        rerun_if_lost=job.rerun_if_lost,
        after=tuple(stored.after),
        alerts=tuple(rule.spec for rule in stored.alerts),
        paused=job.paused or None,
        triggers=tuple(triggers),
        **_what_runs(job),
    )


def _what_runs(job: Job) -> dict[str, Any]:
    if job.kind == Kind.STEPS:
        return {"steps": tuple(map(StepSpec.parse, job.options["steps"]))}
    options = dict(job.options)
    for key in options.keys() & {"env", "headers"}:
        options[key] = references.written(options[key])
    if "success" in options:
        options["success"] = tuple(options["success"])
    if job.kind == Kind.HTTP:
        if options.get("method") == usual_method(options.get("body")):
            del options["method"]
        return {"http": HttpSpec.model_construct(url=job.target, **options)}
    return {job.kind: job.target, **options, "args": tuple(options.get("args", ()))}


def _bindings(company: Company) -> dict[str, str]:
    namesakes = Counter(Executor.objects.values_list("name", flat=True))
    return {
        tag.name: tag.executor.name if namesakes[tag.executor.name] == 1 else str(tag.executor.uuid)
        for tag in company.tags.select_related("executor")
    }


def _duration(seconds: float | None) -> timedelta | None:
    return None if seconds is None else timedelta(seconds=seconds)

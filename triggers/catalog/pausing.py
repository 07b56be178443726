"""Pausing and resuming. The slots that pass meanwhile are never made up for."""

from collections.abc import Iterable
from datetime import datetime

from django.db import transaction

from triggers.catalog.batches import batches
from triggers.catalog.locking import lock_these_jobs
from triggers.catalog.outcomes import Overtaken
from triggers.catalog.trigger_writes import TriggerWrites
from triggers.models import Job, Trigger
from triggers.timetables import schedule_of

_TRIGGERS = Trigger.objects.select_related("job").prefetch_related("calendar")


@transaction.atomic
def set_paused(jobs: Iterable[Job], paused: bool, now: datetime) -> list[Overtaken]:
    """A trigger that was paused by itself stays so when its job resumes."""
    jobs = list(jobs)
    lock_these_jobs(jobs)
    overtaken = []
    for batch in batches(job.id for job in jobs):
        ids = list(Job.objects.filter(id__in=batch, paused=not paused).values_list("id", flat=True))
        Job.objects.filter(id__in=ids).update(paused=paused)
        writes = TriggerWrites(now)
        for trigger in _TRIGGERS.filter(job_id__in=ids):
            writes.replan(trigger, schedule_of(trigger))
        overtaken += writes.save()
    for job in jobs:
        job.paused = paused
    return overtaken


@transaction.atomic
def set_trigger_paused(trigger: Trigger, paused: bool, now: datetime) -> list[Overtaken]:
    lock_these_jobs([trigger.job])
    writes = TriggerWrites(now)
    for current in _TRIGGERS.filter(id=trigger.id, paused=not paused):
        current.paused = paused
        writes.replan(current, schedule_of(current))
    return writes.save()

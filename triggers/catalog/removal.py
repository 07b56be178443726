"""Deleting jobs. Their history stays."""

from collections.abc import Iterable
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet

from executors.errors import Refused, phrase
from triggers.catalog.batches import batches
from triggers.catalog.locking import lock_these_jobs
from triggers.catalog.outcomes import Overtaken
from triggers.catalog.trigger_writes import TriggerWrites
from triggers.models import Job, Link, Trigger


@transaction.atomic
def delete_jobs(jobs: Iterable[Job], now: datetime) -> list[Overtaken]:
    """Refused if a job that stays names one of them in `after`."""
    doomed = {job.id: job for job in jobs}
    lock_these_jobs(doomed.values())
    for ids in batches(doomed):
        links = Link.objects.filter(after_id__in=ids)
        for follower_id, follower, name in links.values_list("job_id", "job__name", "after__name"):
            if follower_id not in doomed:
                raise Refused(
                    phrase(
                        "The job {name!r} cannot be deleted: {follower!r} runs after it. Take it out of "
                        "that job's `after` first.",
                        name=name,
                        follower=follower,
                    )
                )
        links.delete()
    overtaken = []
    for ids in batches(doomed):
        overtaken += _delete_triggers(Trigger.objects.filter(job_id__in=ids), now)
        Job.objects.filter(id__in=ids).delete()
    return overtaken


@transaction.atomic
def retire_declared(job: Job, now: datetime, *, awaited: bool = False) -> list[Overtaken]:
    """No code declares the job any more. It stays if anything, such as a one-off, gives it a reason to."""
    lock_these_jobs([job])
    overtaken = _delete_triggers(job.triggers.filter(declared_in_code=True), now)
    if not awaited:
        unused = Job.objects.filter(declared_in_code=True, paused=False, triggers=None, followers=None)
        unused.filter(id=job.id).delete()
    return overtaken


def _delete_triggers(triggers: QuerySet[Trigger], now: datetime) -> list[Overtaken]:
    writes = TriggerWrites(now)
    for trigger in triggers.select_related("job").prefetch_related("calendar"):
        writes.remove(trigger)
    return writes.save()

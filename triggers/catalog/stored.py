"""Jobs with all that belongs to them, read in a fixed number of queries."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from triggers.catalog.batches import batches
from triggers.models import AlertRule, Calendar, Job, Link, Trigger


@dataclass(slots=True)
class StoredJob:
    """`waiting_for` names those of `after` that have not succeeded since the job last started."""

    job: Job
    triggers: list[Trigger] = field(default_factory=list)
    semaphores: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    waiting_for: list[str] = field(default_factory=list)
    alerts: list[AlertRule] = field(default_factory=list)


def load(jobs: Iterable[Job]) -> list[StoredJob]:
    by_id = {job.id: StoredJob(job) for job in jobs}
    for ids in batches(by_id):
        triggers = list(Trigger.objects.filter(job_id__in=ids))
        # Several times as fast as `prefetch_related`.
        calendars = Calendar.objects.in_bulk({one.calendar_id for one in triggers if one.calendar_id})
        for trigger in triggers:
            if trigger.calendar_id in calendars:
                trigger.calendar = calendars[trigger.calendar_id]
            trigger.job = by_id[trigger.job_id].job
            by_id[trigger.job_id].triggers.append(trigger)
        uses = Job.semaphores.through.objects.filter(job_id__in=ids).order_by("id")
        for job_id, name in uses.values_list("job_id", "semaphore__name"):
            by_id[job_id].semaphores.append(name)
        links = Link.objects.filter(job_id__in=ids)
        for job_id, name, succeeded in links.values_list("job_id", "after__name", "succeeded_execution_id"):
            by_id[job_id].after.append(name)
            if succeeded is None:
                by_id[job_id].waiting_for.append(name)
        for rule in AlertRule.objects.filter(job_id__in=ids):
            by_id[rule.job_id or 0].alerts.append(rule)
    return list(by_id.values())

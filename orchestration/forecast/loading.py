"""Reads what is due within a span, where routing would send it, and how long it usually takes."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from statistics import median
from typing import NamedTuple

from django.db.models import OuterRef, Subquery

from executors.roster import Roster
from orchestration.forecast.runs import Work
from orchestration.models import Execution
from orchestration.routing import route
from orchestration.states import Status
from triggers.catalog.batches import batches
from triggers.models import Job, Link, Trigger
from triggers.schedules import Timetable
from triggers.timetables import timetable_of

MOST_TRIGGERS = 10_000
ASSUMED_DURATION = 1.0
_RECENT_RUNS = 5
_DEEPEST_CHAIN = 50
_COLUMNS = ("name", "company", "tags", "fallback_to_primary", "overlap")


class Plan(NamedTuple):
    """`cut_at` is the first fire of the triggers that were not read. `untimed` jobs have never run."""

    works: list[Work]
    jobs: dict[int, Job]
    untimed: int
    cut_at: datetime | None


def load(roster: Roster, until: datetime) -> Plan:
    due = Trigger.objects.filter(job__company_id__in=roster.tenants, next_fire_at__lte=until)
    triggers = list(due.prefetch_related("calendar").order_by("next_fire_at")[: MOST_TRIGGERS + 1])
    cut_at = triggers.pop().next_fire_at if len(triggers) > MOST_TRIGGERS else None
    scheduled = {trigger.job_id for trigger in triggers}
    chains = _chains_from(scheduled)
    jobs, semaphores, durations = {}, defaultdict(list), {}
    for ids in batches(scheduled | chains.keys()):
        jobs.update({job.pk: job for job in Job.objects.filter(pk__in=ids).only(*_COLUMNS)})
        uses = Job.semaphores.through.objects.filter(job_id__in=ids)
        for job_id, semaphore_id in uses.values_list("job_id", "semaphore_id"):
            semaphores[job_id].append(semaphore_id)
        durations.update(_usual_durations(ids))

    def work(job: Job, tags: list[str], timetable: Timetable | None, after: Collection[int] = ()) -> Work:
        server = route(roster, job.company_id, tags or job.tags, job.fallback_to_primary).server
        duration, held = durations.get(job.pk, ASSUMED_DURATION), tuple(semaphores[job.pk])
        return Work(
            job.pk, server.id if server else None, duration, job.overlap, held, timetable, frozenset(after)
        )

    works = [work(jobs[key], [], None, after) for key, after in chains.items() if key in jobs]
    for trigger in triggers:
        with suppress(ValueError, KeyError):  # A broken row, or a job that has just been deleted.
            works.append(work(jobs[trigger.job_id], trigger.tags, timetable_of(trigger)))
    return Plan(works, jobs, len(jobs.keys() - durations.keys()), cut_at)


def _chains_from(jobs: set[int]) -> dict[int, set[int]]:
    """The jobs that follow those, however far down, each with all that it runs after."""
    chains: dict[int, set[int]] = defaultdict(set)
    for _ in range(_DEEPEST_CHAIN):
        found: set[int] = set()
        for ids in batches(jobs):
            links = Link.objects.filter(after_id__in=ids, job__paused=False)
            found.update(
                links.values_list("job_id", flat=True)[: max(MOST_TRIGGERS - len(chains) - len(found), 0)]
            )
        jobs = found - chains.keys()
        for ids in batches(jobs):
            for job_id, after_id in Link.objects.filter(job_id__in=ids).values_list("job_id", "after_id"):
                chains[job_id].add(after_id)
    return chains


def _usual_durations(job_ids: list[int]) -> dict[int, float]:
    """The median of each job's last few runs that were seen to end."""
    ended = Execution.objects.filter(
        job=OuterRef("pk"), status__in=(Status.SUCCESS, Status.FAIL, Status.INTERRUPTED)
    ).order_by("-prepared_at", "-id")
    seconds = defaultdict(list)
    for index in range(_RECENT_RUNS):
        nth = Job.objects.filter(pk__in=job_ids).values(run=Subquery(ended.values("id")[index : index + 1]))
        rows = list(Execution.objects.filter(pk__in=nth).values_list("job_id", "started_at", "finished_at"))
        for job_id, started_at, finished_at in rows:
            if job_id and started_at and finished_at:
                seconds[job_id].append((finished_at - started_at).total_seconds())
        job_ids = [job_id for job_id, _, _ in rows if job_id]
    return {job_id: max(median(own), 0.001) for job_id, own in seconds.items()}

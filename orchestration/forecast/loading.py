"""Reads what is due within a span, where routing would send it, and how long it usually takes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache
from statistics import median
from typing import Any, NamedTuple

from django.db.models import Case, F, OuterRef, Q, Subquery, When

from executors.roster import Roster
from orchestration.forecast.runs import Work
from orchestration.models import Execution
from orchestration.scheduling.routing import route
from orchestration.states import Reason, Status
from triggers.catalog.batches import batches
from triggers.models import KINDS_IN_A_PROCESS, Calendar, Job, Link, Trigger, WhenFull, handler_of
from triggers.schedules import Timetable
from triggers.timetables import Schedule, timetable_for

MOST_TRIGGERS = 10_000
ASSUMED_DURATION = 1.0
_RECENT_RUNS = 5
# From here on, one job's outlier hardly shows in the sum, and only the last run of each is read.
_MANY_TRIGGERS = 1000
_DEEPEST_CHAIN = 50
# How far back a success is looked for, if a job's recent runs have all failed.
_FURTHEST_SUCCESS = 100
# A failure or a stop may come at any point of the work, and so says nothing of how long that takes.
_RAN_ITS_COURSE = Q(status=Status.SUCCESS) | Q(status=Status.INTERRUPTED, reason=Reason.TIMEOUT)
_TOOK = F("finished_at") - F("started_at")
_COLUMNS = (
    *("id", "company_id", "name", "kind", "tags", "fallback_to_primary"),
    *("overlap", "when_full", "start_deadline"),
)


class Plan(NamedTuple):
    """`cut_at` is the first fire of the triggers that were not read. `untimed` jobs have no duration."""

    works: list[Work]
    # Each job's company and name.
    jobs: dict[int, tuple[int, str]]
    untimed: int
    cut_at: datetime | None


def load(roster: Roster, until: datetime) -> Plan:
    companies = list(roster.companies)
    due = Trigger.objects.filter(job__company_id__in=companies, next_fire_at__lte=until).order_by(
        "next_fire_at"
    )
    cut_at = due.values_list("next_fire_at", flat=True)[MOST_TRIGGERS:].first()
    recent = _RECENT_RUNS if due[:_MANY_TRIGGERS].count() < _MANY_TRIGGERS else 1
    columns = _job_columns("job__", recent)
    rows = list(due.values_list(*columns, "tags", *Schedule._fields)[:MOST_TRIGGERS])
    has_chains = Link.objects.filter(after__company_id__in=companies).exists()
    chains = _chains_from({row[0] for row in rows}) if has_chains else {}
    calendars = Calendar.objects.filter(pk__in={row[-1] for row in rows if row[-1]})
    definitions = {calendar.pk: json.dumps(calendar.definition, sort_keys=True) for calendar in calendars}
    semaphores = defaultdict(list)
    uses = Job.semaphores.through.objects.filter(semaphore__company_id__in=companies)
    for job_id, semaphore_id in uses.values_list("job_id", "semaphore_id"):
        semaphores[job_id].append(semaphore_id)
    executor_for = cache(lambda *facts: route(roster, *facts).executor)
    jobs, untimed = {}, set()

    def work(job: Sequence[Any], own_tags: Sequence[str], timetable: Timetable | None) -> Work:
        (
            key,
            company_id,
            name,
            kind,
            tags,
            fallback,
            overlap,
            when_full,
            start_deadline,
            handler,
            *durations,
        ) = job
        jobs[key] = (company_id, name)
        if not (seconds := [duration.total_seconds() for duration in durations if duration is not None]):
            untimed.add(key)
        duration = max(median(seconds), 0.001) if seconds else ASSUMED_DURATION
        executor = executor_for(company_id, tuple(own_tags or tags), fallback, handler)
        after = frozenset(() if timetable else chains[key])
        return Work(
            key,
            executor.id if executor else None,
            duration,
            overlap,
            tuple(semaphores.get(key, ())),
            timetable,
            after,
            kind in KINDS_IN_A_PROCESS,
            when_full == WhenFull.ABORT,
            start_deadline,
        )

    works = [
        work(job, (), None)
        for ids in batches(chains)
        for job in Job.objects.filter(pk__in=ids).values_list(*_job_columns("", recent))
    ]
    for row in rows:
        own_tags, *schedule, calendar_id = row[len(columns) :]
        with suppress(ValueError):  # A broken row.
            timetable = timetable_for(Schedule._make([*schedule, definitions.get(calendar_id)]))
            works.append(work(row[: len(columns)], own_tags, timetable))
    earlier = _earlier_durations(untimed)
    works = [replace(one, duration=earlier[one.job]) if one.job in earlier else one for one in works]
    return Plan(works, jobs, len(untimed) - len(earlier), cut_at)


def _job_columns(path: str, recent: int) -> list[Any]:
    """What `work` needs of a job, and the durations of those of its last few runs that ran their course."""
    ended = Execution.objects.filter(
        job=OuterRef(f"{path}id"), status__in=(Status.SUCCESS, Status.FAIL, Status.INTERRUPTED)
    ).order_by("-prepared_at", "-id")
    durations = ended.values(took=Case(When(_RAN_ITS_COURSE, then=_TOOK)))
    return [
        *(path + name for name in _COLUMNS),
        handler_of(path),
        *(Subquery(durations[index : index + 1]) for index in range(recent)),
    ]


def _earlier_durations(job_ids: set[int]) -> dict[int, float]:
    newest = Execution.objects.filter(job=OuterRef(OuterRef("id"))).order_by("-prepared_at", "-id")
    timed = Execution.objects.filter(_RAN_ITS_COURSE, pk__in=newest.values("id")[:_FURTHEST_SUCCESS])
    last = Subquery(timed.order_by("-prepared_at").values(took=_TOOK)[:1])
    return {
        key: max(took.total_seconds(), 0.001)
        for ids in batches(job_ids)
        for key, took in Job.objects.filter(pk__in=ids).values_list("id", last)
        if took is not None
    }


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

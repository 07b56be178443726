"""Reads what is due within a span, where routing would send it, and how long it usually takes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from django.db.models import Q, TextField
from django.db.models.functions import Cast

from executors.roster import Roster
from orchestration.completion.step_graph import Node, node_of
from orchestration.forecast.runs import Work
from orchestration.runtime.times import instant
from orchestration.scheduling.routing import route
from orchestration.timing import durations
from orchestration.timing.longest_path import lay_out
from triggers.catalog import step_rows
from triggers.catalog.batches import batches
from triggers.models import KINDS_IN_A_PROCESS, Calendar, Job, Kind, Link, Trigger, WhenFull, handler_of
from triggers.schedules import Timetable
from triggers.timetables import Schedule, timetable_for

MOST_TRIGGERS = 10_000
ASSUMED_DURATION = 1.0
# From here on, one job's outlier hardly shows in the sum, and only the last run of each is read.
_MANY_TRIGGERS = 1000
_DEEPEST_CHAIN = 50
_INSTANTS = ("at", "anchor", "start_at", "end_at")
_UNSHIFTED = tuple(name for name in Schedule._fields if name != "shift")
_COLUMNS = (
    *("id", "company_id", "name", "kind", "fallback_to_primary"),
    *("overlap", "when_full", "start_deadline"),
)


class Plan(NamedTuple):
    """`cut_at` is the first fire of the triggers that were not read.

    The `untimed` jobs and steps have no duration.
    """

    works: list[Work]
    # Each job's and step's company and name.
    jobs: dict[int, tuple[int, str]]
    untimed: int
    cut_at: datetime | None


def load(roster: Roster, until: datetime) -> Plan:
    companies = list(roster.companies)
    due = Trigger.objects.filter(job__company_id__in=companies, next_fire_at__lte=until).order_by(
        "next_fire_at"
    )
    recent = durations.RECENT_RUNS if due[:_MANY_TRIGGERS].count() < _MANY_TRIGGERS else 1
    columns = _job_columns("job__", recent)
    schedule = [_as_text(name) if name in _INSTANTS else name for name in _UNSHIFTED]
    rows = list(due.values_list(*columns, _as_text("tags"), "shift", *schedule)[:MOST_TRIGGERS])
    unread = due.values_list("next_fire_at", flat=True)[MOST_TRIGGERS:]
    cut_at = unread.first() if len(rows) == MOST_TRIGGERS else None
    has_chains = Link.objects.filter(after__company_id__in=companies).exists()
    chains = _chains_from({row[0] for row in rows}) if has_chains else {}
    calendars = Calendar.objects.filter(pk__in={row[-1] for row in rows if row[-1]})
    definitions = {calendar.pk: json.dumps(calendar.definition, sort_keys=True) for calendar in calendars}
    semaphores = defaultdict(list)
    uses = Job.semaphores.through.objects.filter(
        Q(semaphore__company_id__in=companies) | Q(semaphore__company=None, job__company_id__in=companies)
    )
    for job_id, semaphore_id in uses.values_list("job_id", "semaphore_id"):
        semaphores[job_id].append(semaphore_id)
    jobs, untimed, of_steps = {}, set(), set()

    @cache
    def executor_for(company_id: int, own_tags: str, tags: str, fallback: bool, handler: str) -> int | None:
        executor = route(
            roster, company_id, json.loads(own_tags) or json.loads(tags), fallback, handler
        ).executor
        return executor.id if executor else None

    @cache
    def timetable_from(stored: tuple[Any, ...]) -> Timetable:
        fields = dict(zip(_UNSHIFTED, stored, strict=True), shift=0)
        fields |= {name: fields[name] and instant(fields[name]) for name in _INSTANTS}
        return timetable_for(Schedule(**fields | {"calendar": definitions.get(fields["calendar"])}))

    def work(
        job: Sequence[Any], own_tags: str = "[]", shift: int = 0, timetable: Timetable | None = None
    ) -> Work:
        key, company_id, name, kind, fallback, overlap, when_full, start_deadline, tags, handler, *took = job
        jobs[key] = (company_id, name)
        duration = durations.usual(took)
        if kind == Kind.STEPS:
            of_steps.add(key)
        elif duration is None:
            untimed.add(key)
        return Work(
            key,
            executor_for(company_id, own_tags, tags, fallback, handler),
            duration or ASSUMED_DURATION,
            overlap,
            tuple(semaphores.get(key, ())),
            timetable,
            frozenset(() if timetable else chains.get(key, ())),
            kind in KINDS_IN_A_PROCESS,
            when_full == WhenFull.ABORT,
            start_deadline,
            company_id,
            shift,
        )

    works = [
        work(job)
        for ids in batches(chains)
        for job in Job.objects.filter(pk__in=ids).values_list(*_job_columns("", recent))
    ]
    width = len(columns)
    for row in rows:
        with suppress(ValueError):  # A broken row.
            works.append(work(row[:width], row[width], row[width + 1], timetable_from(row[width + 2 :])))
    earlier = durations.before_the_failures(untimed)
    works = [one._replace(duration=earlier[one.job]) if one.job in earlier else one for one in works]
    untimed -= earlier.keys()
    steps, usual = defaultdict(list), durations.of_steps(of_steps, recent)
    for ids in batches(of_steps):
        for job_id, step, *job in step_rows.current(ids).values_list(
            "parent_id", "step", *_job_columns("", 0)
        ):
            seconds = usual.get((job_id, step["name"]))
            took = [timedelta(seconds=seconds)] if seconds else []
            steps[job_id].append((node_of(job[0], step), work([*job, *took])))
    works = [_with_steps(one, steps[one.job]) if one.job in steps else one for one in works]
    played = {one.job for one in works} | {step.job for one in works for _, step in one.steps}
    return Plan(works, jobs, len(untimed & played), cut_at)


def _job_columns(path: str, recent: int) -> list[Any]:
    """What `work` needs of a job, and the durations of its last few runs."""
    plain = [path + name for name in _COLUMNS]
    return [*plain, _as_text(f"{path}tags"), handler_of(path), *durations.recent_columns(path, recent)]


def _as_text(column: str) -> Cast:
    """Django is slow to decode JSON and times. Many rows have the same, and each text is decoded once."""
    return Cast(column, TextField())


def _with_steps(whole: Work, steps: list[tuple[Node, Work]]) -> Work:
    spans = lay_out([node for node, _ in steps], {node["name"]: work.duration for node, work in steps})
    placed = tuple((spans[node["name"]].start, work) for node, work in steps if node["name"] in spans)
    return whole._replace(duration=max(span.end for span in spans.values()), steps=placed)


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

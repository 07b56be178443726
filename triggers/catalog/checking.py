"""What `apply` would find wrong with a job file, as far as that shows without a database."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from executors.errors import NotFound, phrase
from triggers.alert_urls import service_for
from triggers.catalog.columns import schedule_columns
from triggers.catalog.links import refuse_cycle
from triggers.catalog.names import Names
from triggers.catalog.semaphores import clashes_with_shared
from triggers.jobfile import CompaniesFile, JobFile, PartlyValid, Source, load
from triggers.jobfile.reading import as_warnings
from triggers.models import Calendar, Trigger
from triggers.schedules import ScheduleError
from triggers.specs import Document, Fault, Invalid, JobSpec, KeyPath, TriggerSpec
from triggers.specs.alert import is_url
from triggers.specs.companies import SharedSpec
from triggers.timetables import Schedule, schedule_of, timetable_for

# A schedule with no slot since then is a mistake. One that has merely ended may be stored already.
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


class Checked(NamedTuple):
    """`jobs` counts those of all companies, with templates expanded."""

    companies: int
    jobs: int
    warnings: list[str]


class _Doubt(Fault):
    """`apply` refuses it or not, depending on what is stored."""


def check(source: Source, usual_zone: str, now: datetime, company: str | None = None) -> Checked:
    """Raises Invalid. `usual_zone` is for triggers that name none."""
    faults: list[Fault] = []
    try:
        file = load(source, company)
    except PartlyValid as partly:
        file, faults = partly.rest, list(partly.faults)
    shared = _shared_semaphores(file)
    found = file.found_by(lambda document: _findings(document, shared, usual_zone, now))
    if isinstance(file, CompaniesFile):
        found += file.found_in_shared(lambda spec: _unusable_urls(spec, ()))
    if faults := faults + [one for one in found if not isinstance(one, _Doubt)]:
        raise Invalid(sorted(faults, key=lambda fault: (fault.file, fault.line or 0)))
    documents = [file.document] if isinstance(file, JobFile) else [part.document for part in file.companies]
    jobs = sum(len(document.jobs) for document in documents)
    return Checked(len(documents), jobs, [*as_warnings(found), *file.warnings(usual_zone)])


def _shared_semaphores(file: JobFile | CompaniesFile) -> Collection[str]:
    return file.shared.semaphores if isinstance(file, CompaniesFile) and file.shared else ()


def _findings(document: Document, shared: Collection[str], usual_zone: str, now: datetime) -> Iterator[Fault]:
    semaphores = Names("semaphore", [*document.semaphores, *shared])
    calendars, jobs = Names("calendar", document.calendars), Names("job", (job.name for job in document.jobs))
    rows = {name: Calendar(definition=spec.as_data()) for name, spec in document.calendars.items()}
    yield from clashes_with_shared(document.semaphores, shared)
    yield from _unusable_urls(document, ())
    for index, job in enumerate(document.jobs):
        path = ("jobs", index)
        yield from _unusable_urls(job, path)
        for place, name in enumerate(job.after):
            yield from _undefined(jobs, name, (*path, "after", place))
        for within, part in job.parts():
            for place, name in enumerate(part.semaphores):
                yield from _undefined(semaphores, name, (*path, *within, "semaphores", place))
            if within and jobs.find(name := f"{job.name}/{part.name}") == name:
                message = phrase("{name!r} would name both a job and a job's step. Rename one.", name=name)
                yield Fault((*path, *within, "name"), message)
        for place, trigger in enumerate(job.triggers):
            own = (*path, "triggers", place)
            calendar = rows.get(calendars.find(trigger.calendar or "") or "")
            if trigger.calendar and not calendar:
                yield from _undefined(calendars, trigger.calendar, (*own, "calendar"))
            else:
                yield from _never_due(trigger, calendar, bool(job.paused), usual_zone, now, own)
    yield from _cycle(document, jobs)


def _undefined(names: Names, typed: str, path: KeyPath) -> Iterator[Fault]:
    try:
        names.resolve(typed)
    except NotFound as error:
        yield _Doubt(path, phrase("{why} It is refused unless it is stored already.", why=error))


def _unusable_urls(owner: Document | JobSpec | SharedSpec, path: KeyPath) -> Iterator[Fault]:
    for index, rule in enumerate(owner.alerts or ()):
        for place, destination in enumerate(rule.to):
            if is_url(destination):
                try:
                    service_for(str(destination))
                except ValueError as error:
                    yield Fault((*path, "alerts", index, "to", place), str(error))


def _never_due(
    spec: TriggerSpec, calendar: Calendar | None, paused: bool, usual_zone: str, now: datetime, path: KeyPath
) -> Iterator[Fault]:
    try:
        row = Trigger(**schedule_columns(spec, usual_zone, calendar))
        row.calendar, row.anchor = calendar, row.start_at or _LONG_AGO
        timetable_for(schedule := schedule_of(row))
    except ScheduleError as error:
        yield Fault.of_schedule(path, error)
        return
    if not (paused or spec.paused) and (over := _why_not_due(schedule, now)):
        fault = Fault.of_schedule(path, over)
        if _why_not_due(schedule, _LONG_AGO):
            yield fault
        else:
            yield _Doubt(fault.path, phrase("{why} It is refused unless it is stored already.", why=over))


@lru_cache(maxsize=1024)
def _why_not_due(schedule: Schedule, after: datetime) -> ScheduleError | None:
    try:
        timetable_for(schedule).check(after)
    except ScheduleError as error:
        return error
    return None


def _cycle(document: Document, jobs: Names) -> Iterator[Fault]:
    graph = {job.name: [jobs.find(name) or name for name in job.after] for job in document.jobs if job.after}
    try:
        refuse_cycle(graph, {job.name: ("jobs", index, "after") for index, job in enumerate(document.jobs)})
    except Invalid as invalid:
        yield from invalid.faults

"""Listing, saving, pausing and deleting jobs."""

import heapq
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils.translation import get_language

from executors.clock import database_now
from executors.errors import NotFound, Refused, phrase
from executors.models import Role
from orchestration.scheduling import edits, one_offs
from scheduler_project.facade.definitions import faults_within, warnings_about
from scheduler_project.facade.job_files import JobFiles
from scheduler_project.facade.job_resources import JobResources
from scheduler_project.facade.job_views import ApplyResult, ChangeView, JobView, job_views
from scheduler_project.facade.revisions import require_revision
from triggers import catalog
from triggers.catalog.batches import batches
from triggers.models import Job, Trigger, TriggerState
from triggers.specs import Document, Fault, Invalid, JobSpec, normalised
from triggers.specs.text import is_storable
from triggers.timetables import timetable_of

LONGEST_PAGE = 1000
MOST_UPCOMING = 10_000

_TRIGGERS = Trigger.objects.filter(job=OuterRef("pk"))
# The job's state is PAUSED, whether or not the job itself is.
ONLY_PAUSED_TRIGGERS = Q(
    Exists(_TRIGGERS.filter(state=TriggerState.PAUSED)),
    ~Exists(_TRIGGERS.filter(state__in=(TriggerState.NORMAL, TriggerState.ERROR))),
)


class Jobs(JobFiles, JobResources):
    def jobs(
        self,
        *,
        search: str = "",
        kind: str | None = None,
        paused: bool | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[JobView]:
        """By name: all, or a page of `limit`. For the next page, give the last one's name as `after`."""
        check_page_size(limit)
        jobs = matching(self._company.jobs.order_by("name"), search, kind, paused)
        if not is_storable(after or ""):
            return []
        if after:
            jobs = jobs.filter(name__gt=after)
        return self._job_views(jobs[:limit])

    def job(self, name: str) -> JobView:
        return self._job_views([catalog.find_job(self._company, name)])[0]

    def upcoming(self, job: str, *, after: datetime | None = None, count: int = 5) -> list[datetime]:
        """When its triggers will run it, later than `after` (by default, now). None while it is paused."""
        if not 1 <= count <= MOST_UPCOMING:
            raise Refused(phrase("The count must be from 1 to {most:,}.", most=MOST_UPCOMING))
        if after and after.utcoffset() is None:
            raise Refused(
                phrase(
                    "{moment} has no time zone. Add an offset, such as -03:00 or Z.", moment=after.isoformat()
                )
            )
        found = catalog.find_job(self._company, job)
        live = found.triggers.filter(state=TriggerState.NORMAL).select_related("calendar")
        since, runs = after or database_now(), []
        for trigger in live:
            with suppress(ValueError):  # A broken row, which Beat is about to put in ERROR.
                runs.append(timetable_of(trigger).upcoming(since, count))
        return list(islice(heapq.merge(*runs), count))

    def save_job(
        self,
        spec: JobSpec | Mapping[str, Any],
        *,
        rename_from: str | None = None,
        must_be_new: bool = False,
        if_revision: str | None = None,
        dry_run: bool = False,
    ) -> ApplyResult:
        """Make or replace one job. Renamed, it keeps its history. Faults' paths start at the job's keys.

        With `if_revision`, it raises `Stale` unless the job still has that `revision`.
        """
        self._require(Role.ADMIN)
        wanted = spec if isinstance(spec, JobSpec) else JobSpec.parse(spec)
        concerned = [wanted.name, rename_from or wanted.name, *wanted.after]
        concerned += [f"{wanted.name}/{step.name}" for step in wanted.steps or ()]
        with self._defining(Role.ADMIN, jobs=concerned, dry_run=dry_run) as now, faults_within("jobs", 0):
            self._require_job_revision(rename_from or wanted.name, if_revision)
            old = catalog.find_job(self._company, rename_from) if rename_from else None
            if must_be_new or (old and old.name != wanted.name):
                self._refuse_taken(wanted.name)
            renamed = self._rename(old, wanted.name) if old and old.name != wanted.name else ()
            result = self._define(Document.model_construct(jobs=(wanted,)), now, dry_run=dry_run)
            result = result.model_copy(update={"changes": (*renamed, *result.changes)})
            undone = self._undone_by_template(wanted.name, old) if result.changes else []
            return result.with_warnings([*undone, *warnings_about(wanted)])

    def clone(self, job: str, name: str) -> ApplyResult:
        """A copy under a new name. It starts paused, so that the same work does not run twice."""
        self._require(Role.ADMIN)
        original = catalog.spec_of(catalog.find_job(self._company, job))
        return self.save_job({**original.as_data(), "name": name, "paused": True}, must_be_new=True)

    def delete(self, job: str | Iterable[str]) -> list[str]:
        """Delete one job or several, and return their names. History stays, and running runs go on."""
        names = _listed(job)
        with self._defining(Role.ADMIN, jobs=names) as now:
            jobs = self._each(names)
            _refuse_if_declared(jobs, phrase("deleted"))
            last = catalog.definitions_of(jobs)
            edits.delete_jobs(jobs, now)
            self._audit_changes(
                catalog.Change("deleted", "job", one.name, before=last[one.name]) for one in jobs
            )
            return [one.name for one in jobs]

    def pause(self, job: str | Iterable[str], *, trigger: str | int | None = None) -> list[str]:
        """Pause jobs, or one trigger by its name or id. Returns the names of the jobs that this changed."""
        return self._set_paused(job, trigger, paused=True)

    def resume(self, job: str | Iterable[str], *, trigger: str | int | None = None) -> list[str]:
        """The opposite of `pause`. The slots that passed meanwhile do not run.

        If a job is not paused itself, but is PAUSED because all its triggers are, they are resumed.
        """
        return self._set_paused(job, trigger, paused=False)

    def _set_paused(self, names: str | Iterable[str], trigger: str | int | None, paused: bool) -> list[str]:
        verb = "paused" if paused else "resumed"
        names = _listed(names)
        with self._defining(Role.OPERATOR, jobs=names) as now:
            jobs = self._each(names)
            if trigger is None:
                through_triggers = [] if paused else self._resume_triggers(jobs, now)
                jobs = [job for job in jobs if job.paused != paused]
                edits.set_paused(jobs, paused, now)
                self._audit_each((f"job.{verb}", job.name, ()) for job in jobs)
                return [job.name for job in jobs] + through_triggers
            rows = [row for job in jobs if (row := _find_trigger(job, str(trigger))).paused != paused]
            for row in rows:
                edits.set_trigger_paused(row, paused, now)
                self._audit(f"trigger.{verb}", row.job.name, trigger=str(row))
            return [row.job.name for row in rows]

    def _resume_triggers(self, jobs: list[Job], now: datetime) -> list[str]:
        names = []
        for ids in batches(job.pk for job in jobs if not job.paused):
            stopped = Job.objects.filter(ONLY_PAUSED_TRIGGERS, pk__in=ids)
            for row in Trigger.objects.filter(job__in=stopped, paused=True).select_related("job"):
                edits.set_trigger_paused(row, False, now)
                self._audit("trigger.resumed", row.job.name, trigger=str(row))
                names.append(row.job.name)
        return list(dict.fromkeys(names))

    def _job_views(self, jobs: Iterable[Job]) -> list[JobView]:
        with self._in_own_language():
            return job_views(jobs, {self._company.pk: self.company}, get_language() or "en")

    def _each(self, names: str | Iterable[str]) -> list[Job]:
        return catalog.find_jobs(self._company, _listed(names))

    def _require_job_revision(self, name: str, expected: str | None) -> None:
        if expected is not None:
            job = self._company.jobs.filter(name=normalised(name)).first() if is_storable(name) else None
            stored = catalog.spec_of(job).as_data() if job else None
            require_revision(expected, stored, phrase("The job {name!r}", name=name[:200]))

    def _undone_by_template(self, name: str, old: Job | None) -> list[str]:
        if old and old.template and old.name != name:
            message = phrase(
                "The template {template!r} made {name!r}, so the next apply makes it again, beside this job.",
                template=old.template,
                name=old.name,
            )
            return [message]
        edited = self._company.jobs.filter(name=name, edited_by_hand=True).values_list("template", flat=True)
        return [
            phrase(
                "The template {template!r} made this job, so the next apply undoes this edit.", template=one
            )
            for one in edited
        ]

    def _refuse_taken(self, name: str) -> None:
        if Job.with_steps.filter(company=self._company, name=name).exists():
            raise Invalid([Fault(("name",), phrase("There is already a job named {name!r}.", name=name))])

    def _rename(self, job: Job, name: str) -> tuple[ChangeView]:
        _refuse_if_declared([job], phrase("renamed"))
        Job.objects.filter(id=job.id).update(name=name, template="", edited_by_hand=False)
        one_offs.follow_rename(job, name)
        self._audit("job.renamed", name, was=job.name)
        return (ChangeView(action="updated", kind="job", name=name, keys=("name",)),)


def check_page_size(limit: int | None) -> None:
    if limit is not None and not 1 <= limit <= LONGEST_PAGE:
        raise Refused(phrase("The limit must be from 1 to {most:,}.", most=LONGEST_PAGE))


def matching(jobs: QuerySet[Job], search: str, kind: str | None, paused: bool | None) -> QuerySet[Job]:
    if not is_storable(f"{search}{kind}"):
        return jobs.none()
    if words := normalised(search):
        jobs = jobs.filter(Q(name__icontains=words) | Q(description__icontains=words))
    if kind:
        jobs = jobs.filter(kind=kind.strip().lower())
    if paused is not None:
        is_paused = Q(paused=True) | ONLY_PAUSED_TRIGGERS
        jobs = jobs.filter(is_paused if paused else ~is_paused)
    return jobs


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _refuse_if_declared(jobs: list[Job], verb: str) -> None:
    declared = Trigger.objects.filter(job__in=jobs, declared_in_code=True)
    if name := declared.values_list("job__name", flat=True).first():
        raise Refused(
            phrase(
                "The job {name!r} cannot be {verb}: code declares it. Change its @job, or pause it.",
                name=name,
                verb=verb,
            )
        )


def _find_trigger(job: Job, typed: str) -> Trigger:
    triggers = list(job.triggers.all())
    known = {str(row.id): row for row in triggers} | {row.name: row for row in triggers if row.name}
    if name := catalog.Names("trigger", known).find(typed.removeprefix("#") if typed not in known else typed):
        return known[name]
    offered = ", ".join(str(row) for row in triggers[:20]) or phrase("none")
    raise NotFound(
        phrase(
            "The job {name!r} has no trigger {typed!r}. It has: {offered}.",
            name=job.name,
            typed=typed[:60],
            offered=offered,
        )
    )

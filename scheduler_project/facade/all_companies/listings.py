"""Jobs, history, the audit trail and holds, of all companies. Each list takes a fixed number of queries."""

from django.db.models import Q, QuerySet
from django.utils.translation import get_language

from executors.clock import database_now
from executors.errors import NotFound
from orchestration.models import AuditEntry, Execution
from orchestration.scheduling import holds
from scheduler_project.facade.all_companies.newest import narrowed
from scheduler_project.facade.all_companies.scope import Scope
from scheduler_project.facade.audit import Audit
from scheduler_project.facade.history import Selection
from scheduler_project.facade.holds import HoldView
from scheduler_project.facade.job_views import JobView, job_views
from scheduler_project.facade.jobs import check_page_size, matching
from scheduler_project.facade.renames import ABOUT_A_JOB, was_deleted
from scheduler_project.facade.shared import stored_shared
from scheduler_project.facade.silences import SilenceView, silence_views
from triggers.catalog import handler_rows
from triggers.catalog.template_exports import export_companies
from triggers.jobfile import Export
from triggers.models import Job
from triggers.specs import normalised
from triggers.specs.text import is_storable


class Listings(Scope, Audit):
    def jobs(
        self,
        *,
        search: str = "",
        kind: str | None = None,
        paused: bool | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[JobView]:
        """By company and name. For the next page, give the last one's `COMPANY/NAME` as `after`."""
        check_page_size(limit)
        if not is_storable(after or ""):
            return []
        jobs = matching(self._jobs(), search, kind, paused).order_by("company__slug", "name")
        if after:
            slug, _, name = after.partition("/")
            jobs = jobs.filter(Q(company__slug__gt=slug) | Q(company__slug=slug, name__gt=name))
        rows = list(jobs[:limit])
        slugs = self._slugs([job.company_id for job in rows])
        with self._in_own_language():
            return job_views((job for job in rows if job.company_id in slugs), slugs, get_language() or "en")

    def export(self) -> Export:
        """One file with the templates and every company."""
        shared = stored_shared() if self.actor.superuser else None
        return export_companies(list(self._own_companies()), shared)

    def hold_state(self) -> list[HoldView]:
        in_force = {hold.pk: hold for hold in holds.in_force(database_now()).filter(self._own())}
        rows = self._own_companies().values_list("id", "slug")
        return [HoldView.of(slug, in_force.get(key)) for key, slug in rows]

    def silences(self, job: str | None = None) -> list[SilenceView]:
        """By company. With `job`, those that mute it."""
        if not job:
            return silence_views(self._own())
        jobs = self._jobs_named(job)
        return silence_views(Q(job__in=jobs) | Q(job=None, company__in=jobs.values("company")))

    def _selection(self, job: str) -> Selection:
        try:
            jobs = self._jobs_or_steps_named(job)
        except NotFound:
            bare = Job.with_steps.filter(self._own(), name=handler_rows.name_for(normalised(job)))
            if bare.exists():
                return Selection(Execution.objects.filter(job__in=bare), bare)
            # History outlives its job. No index finds such rows, so look only if there was such a job.
            if is_storable(job) and was_deleted(self._own(), normalised(job)):
                return Selection(self._executions().filter(job_name=normalised(job)))
            raise
        return Selection(Execution.objects.filter(job__in=jobs), jobs)

    def _jobs_or_steps_named(self, typed: str) -> QuerySet[Job]:
        """Of JOB/STEP, all the rows that have stood for that step."""
        try:
            return self._jobs_named(typed)
        except NotFound:
            if "/" not in typed:
                raise
        steps = Job.with_steps.filter(self._own(), parent__isnull=False)
        current = self._jobs_named(typed, steps.filter(retired_at=None))
        spellings = {name.rpartition("/")[2] for name in current.values_list("name", flat=True).distinct()}
        versions = steps.filter(parent__in=current.values("parent")).values_list("id", "step")
        return steps.filter(pk__in=[key for key, step in versions if step and step["name"] in spellings])

    def _narrowed(
        self, rows: QuerySet[Execution], jobs: QuerySet[Job] | None, limit: int
    ) -> QuerySet[Execution]:
        return narrowed(rows, self._own_companies() if jobs is None else jobs, limit)

    def _entries_like(self, job: str) -> QuerySet[AuditEntry]:
        """By the name that the job had then, or else by a part of it."""
        entries = AuditEntry.objects.filter(ABOUT_A_JOB, self._own())
        if not is_storable(job):
            return entries.none()
        exact = entries.filter(subject=normalised(job))
        return exact if exact.exists() else entries.filter(subject__icontains=normalised(job))

"""Every version of a job, as the audit trail has kept them, and going back to one."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import Q

from executors.errors import NotFound, Refused, phrase
from executors.models import Role
from orchestration.models import AuditEntry
from scheduler_project.facade.audit import Audit, DifferenceView
from scheduler_project.facade.core import View
from scheduler_project.facade.job_views import ApplyResult
from scheduler_project.facade.jobs import Jobs
from scheduler_project.facade.renames import latest_name
from triggers import catalog
from triggers.differences import Definition, canonical, without_pauses
from triggers.specs.text import is_storable


class VersionView(View):
    """`spec` has the job file's keys, but no name and no pauses. `differences` are from the one before.

    `at`, `actor` and `via` are null for a version that was saved with no record, as Agenda 0.1.0 saves them.
    """

    number: int
    at: datetime | None
    actor: str | None
    via: str | None
    current: bool
    spec: Definition
    differences: list[DifferenceView]


class Versions(Jobs, Audit):
    def versions(self, job: str) -> list[VersionView]:
        """Newest first. `job` is any name that it has had, and it may have been deleted."""
        self._require(Role.ADMIN)
        name = latest_name(self._company, job)
        exists = is_storable(name) and self._company.jobs.filter(name=name).exists()
        views: list[VersionView] = []
        for definition, entry in self._definitions(name, exists):
            spec, earlier = without_pauses(definition), views[-1].spec if views else None
            if canonical(spec) != canonical(earlier):
                views.append(
                    VersionView(
                        number=len(views) + 1,
                        at=entry.at if entry else None,
                        actor=entry.actor if entry else None,
                        via=entry.via if entry else None,
                        current=False,
                        spec=spec,
                        differences=DifferenceView.between(earlier, spec),
                    )
                )
        if not views:
            catalog.find_job(self._company, job)
        return [views[-1].model_copy(update={"current": exists}), *reversed(views[:-1])]

    def restore_version(self, job: str, version: int, *, if_revision: str | None = None) -> ApplyResult:
        """Save that version as the newest. The name and the pauses stay. A deleted job comes back paused."""
        with self._defining(Role.ADMIN):
            wanted = next((one for one in self.versions(job) if one.number == version), None)
            name = latest_name(self._company, job)
            if wanted is None:
                raise NotFound(phrase("The job {name!r} has no version {number}.", name=name, number=version))
            stored = self._company.jobs.filter(name=name).first()
            if stored and stored.declared_in_code:
                raise Refused(phrase("Code declares the job {name!r}. Change its @job instead.", name=name))
            spec = {key: value for key, value in wanted.spec.items() if key != "declared_triggers"}
            result = self.save_job(
                spec | {"name": name, "paused": None if stored else True}, if_revision=if_revision
            )
            if result.changes:
                self._audit("job.restored", name, version=version)
            return result

    def _definitions(self, name: str, exists: bool) -> Iterator[tuple[Definition, AuditEntry | None]]:
        """Oldest first, with repeats. Each comes with the entry that saved it, if one did."""
        changes = self._entries_of(name).filter(Q(before__isnull=False) | Q(after__isnull=False))
        for entry in changes.order_by("id"):
            if entry.before is not None:
                yield entry.before, None
            if entry.after is not None:
                yield entry.after, entry
        if exists:
            for definition in catalog.definitions_of(self._company.jobs.filter(name=name)).values():
                yield definition, None

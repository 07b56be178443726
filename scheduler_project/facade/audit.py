"""Searching the audit trail."""

from datetime import datetime
from typing import Any, Self

from django.db.models import Q, QuerySet

from executors.errors import Refused, phrase
from executors.models import Role
from orchestration.models import AuditEntry
from scheduler_project.facade.core import Core, View
from scheduler_project.facade.renames import ABOUT_A_JOB, latest_name, renames_in
from triggers.differences import Definition, differences
from triggers.specs import Fault, KeyPath, normalised
from triggers.specs.text import is_storable


class DifferenceView(View):
    """`path` leads to a key of the job file. A null stands for a key that is left out."""

    path: KeyPath
    before: Any
    after: Any

    @classmethod
    def between(cls, before: Definition | None, after: Definition | None) -> list[Self]:
        return [cls(**one._asdict()) for one in differences(before, after)]

    @property
    def key(self) -> str:
        """As in `triggers[0].cron`."""
        return Fault(self.path, "").key


class AuditView(View):
    """Only an admin gets `differences`: an old value may hold a password that has since become a secret."""

    id: int
    at: datetime
    actor: str
    via: str
    action: str
    subject: str
    details: dict[str, Any]
    differences: list[DifferenceView] = []
    # None for what belongs to no company, such as an executor.
    company: str | None = None


class Audit(Core):
    def audit(
        self,
        *,
        job: str | None = None,
        actor: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 50,
        before: int | None = None,
    ) -> list[AuditView]:
        """Newest first. `job` is any name that it has had, or else part of a name, as `actor` is.

        A superuser also sees what all companies share: what was done to executors and to accounts.
        """
        if any(moment and moment.utcoffset() is None for moment in (since, until)):
            raise Refused(phrase("`since` and `until` need a time zone or an offset."))
        own = self._entries_like(job) if job else AuditEntry.objects.filter(self._own())
        sources = [own.filter(company__isnull=False)]
        if not is_storable(actor or ""):
            return []
        if self.actor.superuser and not job:
            sources.append(AuditEntry.objects.filter(company__isnull=True))
        given = {
            "actor__icontains": (actor or "").strip(),
            "at__gte": since,
            "at__lte": until,
            "pk__lt": before,
        }
        wanted = {lookup: value for lookup, value in given.items() if value}
        entries = [row for rows in sources for row in rows.filter(**wanted).order_by("-id")[: max(limit, 0)]]
        entries.sort(key=lambda entry: -entry.pk)
        slugs = self._slugs([entry.company_id or 0 for entry in entries[:limit]])
        return [self._audit_view(entry, slugs.get(entry.company_id or 0)) for entry in entries[:limit]]

    def _audit_view(self, entry: AuditEntry, company: str | None) -> AuditView:
        view = AuditView.model_validate(vars(entry) | {"company": company})
        if not self._has(Role.ADMIN, entry.company_id or 0):
            return view
        return view.model_copy(update={"differences": DifferenceView.between(entry.before, entry.after)})

    def _entries_like(self, job: str) -> QuerySet[AuditEntry]:
        own = self._entries_of(job)
        if not is_storable(job) or own.exists() or self._company.jobs.filter(name=normalised(job)).exists():
            return own
        return AuditEntry.objects.filter(
            ABOUT_A_JOB, company=self._company, subject__icontains=normalised(job)
        )

    def _entries_of(self, job: str) -> QuerySet[AuditEntry]:
        """Entries name a job as it was named then, so each name counts for as long as the job had it."""
        entries = AuditEntry.objects.filter(ABOUT_A_JOB, company=self._company)
        if not is_storable(job):
            return entries.none()
        name, spans, until = latest_name(self._company, job), Q(), Q()
        for key, _, old, new in reversed(renames_in(Q(company=self._company))):
            if name not in (old, new):
                continue
            if name == old:  # Up to here the name was another job's.
                until &= Q(pk__gt=key)
                break
            spans |= Q(until, subject=name, pk__gte=key)
            name, until = old, Q(pk__lt=key)
        return entries.filter(spans | Q(until, subject=name))

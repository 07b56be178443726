"""Muting a company's alerts, or one job's, for a time."""

from datetime import datetime, timedelta

from django.db.models import F, Q

from executors.clock import database_now
from executors.models import Role
from orchestration.alerts import silences
from orchestration.models import Silence
from scheduler_project.facade.core import Core, View
from triggers import catalog


class SilenceView(View):
    """With no `job`, it mutes all the company's alerts."""

    company: str
    job: str | None
    since: datetime
    until: datetime
    reason: str
    by: str


class SilenceBegun(SilenceView):
    """`cut_short` is the silence that this one has replaced, if that would have lasted longer."""

    cut_short: SilenceView | None


class SilenceEnded(View):
    company: str
    job: str | None
    was_on: bool


class Silences(Core):
    def silences(self, job: str | None = None) -> list[SilenceView]:
        """Those that are on, the company's own first. With `job`, those that mute it."""
        of_job = Q(job=None) | Q(job=catalog.find_job(self._company, job)) if job else Q()
        return silence_views(Q(company=self._company) & of_job)

    def silence(self, job: str | None = None, *, duration: timedelta, reason: str) -> SilenceBegun:
        """Mutes the job's alerts or, with none, the company's, also for the shared rules.

        Afterwards, what is still broken is told. It replaces an earlier silence of the same job or company.
        """
        return self._silence(job, database_now(), duration, reason)

    def _silence(self, job: str | None, since: datetime, duration: timedelta, reason: str) -> SilenceBegun:
        with self._changing(Role.OPERATOR):
            found = None if job is None else catalog.find_job(self._company, job)
            earlier = silence_views(Q(company=self._company, job=found))
            row = silences.begin(self._company, found, since, duration, reason, self.actor.name[:200])
            self._audit(
                "job.silenced" if found else "company.silenced",
                found.name if found else self.company,
                until=row.ends_at.isoformat(timespec="seconds"),
                reason=row.reason,
            )
        longer = next((one for one in earlier if one.until > row.ends_at), None)
        return SilenceBegun(**dict(_view(row, self.company, found.name if found else None)), cut_short=longer)

    def end_silence(self, job: str | None = None) -> SilenceEnded:
        """Ends the job's silence early or, with none, the company's. Neither ends the other."""
        with self._changing(Role.OPERATOR) as now:
            found = None if job is None else catalog.find_job(self._company, job)
            if was_on := silences.end(self._company, found, now):
                action = "job.silence_ended" if found else "company.silence_ended"
                self._audit(action, found.name if found else self.company)
        return SilenceEnded(company=self.company, job=found.name if found else None, was_on=was_on)


def silence_views(wanted: Q) -> list[SilenceView]:
    rows = silences.in_force(database_now()).filter(wanted)
    named = rows.annotate(slug=F("company__slug"), job_name=F("job__name"))
    in_order = named.order_by("slug", F("job_name").asc(nulls_first=True))
    return [_view(row, row.slug, row.job_name) for row in in_order]


def _view(row: Silence, company: str, job: str | None) -> SilenceView:
    return SilenceView(
        company=company, job=job, since=row.began_at, until=row.ends_at, reason=row.reason, by=row.begun_by
    )

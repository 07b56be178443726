"""Muting alerts for a time. Incidents are kept up meanwhile, so what is still broken is known at the end."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet

from executors import features
from executors.errors import Refused, phrase
from executors.models import Company
from orchestration.models import Execution, Incident, Silence
from orchestration.models.alerts import Event
from orchestration.runtime import live_rows
from orchestration.states import Status, WaitLine
from triggers.catalog.batches import batches
from triggers.models import Job
from triggers.specs.text import is_storable

LONGEST = timedelta(days=366)
LONGEST_REASON = 500
_BATCH = 500


class Silences:
    """Those of some companies, read in one query. One that is over counts until it has been lifted."""

    def __init__(self, company_ids: Collection[int]) -> None:
        rows = Silence.objects.filter(company_id__in=company_ids).values_list("company", "job", "ends_at")
        self._ends: dict[tuple[int, int | None], datetime] = {
            (company_id, job_id): ends_at for company_id, job_id, ends_at in rows
        }

    def mute(self, company_id: int, subject_id: int, event: str, at: datetime | None = None) -> bool:
        """With `at`, only a silence that had not ended by then counts."""
        owners = (None,) if event == Event.EXECUTOR_OFFLINE else (subject_id, None)
        ends = (self._ends.get((company_id, job_id)) for job_id in owners)
        return any(end and (at is None or at < end) for end in ends)


def in_force(now: datetime) -> QuerySet[Silence]:
    return Silence.objects.filter(ends_at__gt=now)


def begin(
    company: Company, job: Job | None, now: datetime, duration: timedelta, reason: str, by: str
) -> Silence:
    """Call in a transaction. It takes the place of an earlier silence of the same job or company."""
    reason = checked_terms(duration, reason)
    features.require(1, phrase("A silence"))
    values = {"began_at": now, "ends_at": now + duration, "reason": reason, "begun_by": by}
    return Silence.objects.update_or_create(values, company=company, job=job)[0]


def checked_terms(duration: timedelta, reason: str) -> str:
    """Refuses a duration or a reason that no silence may have. Returns the reason, on one line."""
    if not timedelta(0) < duration <= LONGEST:
        raise Refused(phrase("A silence lasts more than 0s and at most {days}d.", days=LONGEST.days))
    reason = " ".join(reason.split())
    if not reason or len(reason) > LONGEST_REASON or not is_storable(reason):
        raise Refused(
            phrase("Give a reason for the silence, of up to {most} characters.", most=LONGEST_REASON)
        )
    return reason


def end(company: Company, job: Job | None, now: datetime) -> bool:
    """False if there was none."""
    return bool(in_force(now).filter(company=company, job=job).update(ends_at=now))


def lift(now: datetime) -> int:
    """Deletes a batch of those that are over, and has what they muted looked at again.

    Whoever calls it holds the watchers' turn.
    """
    over = Silence.objects.filter(ends_at__lte=now)
    keys = list(over.select_for_update(skip_locked=True).values_list("id", flat=True)[:_BATCH])
    if not keys:
        return 0
    lifted = Silence.objects.filter(pk__in=keys)
    companies = lifted.values("company")
    own = lifted.filter(company=OuterRef("company"))

    in_time = own.filter(ends_at__gte=OuterRef("first_at"))
    of_its_job = Q(Exists(in_time.filter(job=OuterRef("subject_id")))) & ~Q(event=Event.EXECUTOR_OFFLINE)
    Incident.objects.filter(
        Q(Exists(in_time.filter(job=None))) | of_its_job, company__in=companies, count__gt=0
    ).update(muted=True, check_at=now)

    waiting = live_rows.with_status(Status.PREPARING).filter(
        Exists(own.filter(Q(job=None) | Q(job=OuterRef("job")) | Q(job=OuterRef("job__parent_id")))),
        company__in=companies,
        gate=WaitLine.APPROVAL,
    )
    for ids in batches(list(waiting.values_list("id", flat=True))):
        # One that is locked is being approved, rejected or skipped.
        still = Execution.objects.filter(pk__in=ids, status=Status.PREPARING, gate=WaitLine.APPROVAL)
        free = list(still.select_for_update(skip_locked=True).values_list("id", flat=True))
        Execution.objects.filter(pk__in=free).update(unreported=True)

    lifted.delete()
    return len(keys)

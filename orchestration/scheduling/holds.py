"""Putting a company on hold, and ending that. Call in a transaction.

Triggers go on firing meanwhile, so every slot has its row. `held_rows` keeps those from starting.
"""

from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from executors import features
from executors.errors import Refused, phrase
from executors.models import Company
from orchestration import transitions
from orchestration.models import Execution, Hold
from orchestration.scheduling import one_offs
from orchestration.states import Cause, Outcome, Reason, Status
from triggers.catalog.batches import batches
from triggers.models import Trigger

LONGEST = timedelta(days=366)


def in_force(now: datetime) -> QuerySet[Hold]:
    return Hold.objects.filter(Q(ends_at=None) | Q(ends_at__gt=now))


def begin(company: Company, now: datetime, duration: timedelta | None, by: str) -> Hold:
    """A hold that is on already keeps its beginning, and gets the new end."""
    if duration is not None and not timedelta(0) < duration <= LONGEST:
        raise Refused(
            phrase(
                "A hold lasts more than 0s and at most {days}d. Leave the duration out for one with no end.",
                days=LONGEST.days,
            )
        )
    features.require(1, phrase("A hold"))
    Hold.objects.filter(company=company, ends_at__lte=now).delete()
    changes = {"ends_at": now + duration if duration else None}
    new = {"began_at": now, "begun_by": by, **changes}
    return Hold.objects.update_or_create(changes, new, company=company)[0]


def end(company: Company, now: datetime) -> bool:
    """False if it was not on."""
    return bool(in_force(now).filter(company=company).delete()[0])


def skip_waiting(company: Company, until: datetime, now: datetime, by: str) -> int:
    """Skips what was due by `until`. After a restore, that is what may have run since the backup."""
    if until.utcoffset() is None:
        raise Refused(phrase("`skip_until` needs a time zone or an offset."))
    if until > now:
        raise Refused(phrase("Only what was due in the past can be skipped, and that time is still to come."))
    if not in_force(now).filter(company=company).exists():
        raise Refused(phrase("{company} is not on hold, so nothing was skipped.", company=company.slug))
    if Trigger.objects.filter(job__company=company, next_fire_at__lte=until).exists():
        raise Refused(
            phrase(
                "Some slots of {company} that were due by then have not been fired yet. "
                "Start the servers, and try again.",
                company=company.slug,
            )
        )
    # A rerun is due when its run is found lost, which after a restore is long after that run began.
    was_due = Q(due_at__lte=until) | Q(cause=Cause.RERUN, previous__started_at__lte=until)
    waiting = Execution.objects.filter(was_due, company=company, status=Status.PREPARING)
    # These first: one that a Beat routes meanwhile is then among the others.
    not_routed = one_offs.to_come(company.pk).filter(due_at__lte=until)
    ids = [
        key
        for rows in (not_routed, waiting)
        for key in rows.order_by("id").select_for_update(of=["self"]).values_list("id", flat=True)
    ]
    skipped = Outcome(Status.SKIPPED, Reason.CANCELLED, {"by": by})
    return sum(transitions.reject(batch, skipped) for batch in batches(ids))

"""Finds the slots that could miss a `done_by`, and notes each as a `WatchedSlot`.

Every slot that is due is in one of three places: a live row, a row that has ended, or a trigger that has yet
to fire it. Of the ended rows, the engine flags all but those that succeeded in good time. So a run that is
over in a moment is never noted, and nothing here has to follow the edits of rules or schedules.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice

from django.db.models import BigIntegerField, Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from orchestration.alerts.incidents import BATCH
from orchestration.models import Execution, WatchedSlot
from orchestration.runtime import live_rows
from orchestration.states import LIVE, Cause
from triggers.models import AlertRule, Trigger
from triggers.timetables import timetable_of

# What is due is left alone for this long, in which most of it fires, starts and ends.
_MOMENT = timedelta(seconds=2)
_INSTANT = timedelta(microseconds=1)
_MOST_CLOSED_SLOTS = 1000


def unnoted(now: datetime) -> list[WatchedSlot]:
    """A batch of the live and the unfired ones."""
    if not _rules().exists():
        return []
    noted = WatchedSlot.objects.filter(
        job_id=OuterRef("job"),
        trigger_id=Coalesce(OuterRef("trigger"), 0, output_field=BigIntegerField()),
        scheduled_at=OuterRef("scheduled_at"),
    )
    waited = Q(due_at__lt=now - _MOMENT) | Q(retries__gt=0)
    live = [_of_rows(live_rows.with_status(status).filter(waited, ~Exists(noted)), now) for status in LIVE]
    return [slot for slots in (*live, _unfired(now)) for slot in slots]


def of_flagged(rows: Iterable[Execution], now: datetime) -> list[WatchedSlot]:
    return _of_rows(Execution.objects.filter(pk__in=[row.pk for row in rows]), now)


def note(slots: Iterable[WatchedSlot]) -> None:
    WatchedSlot.objects.bulk_create(slots, BATCH, ignore_conflicts=True)


def _of_rows(rows: QuerySet[Execution], now: datetime) -> list[WatchedSlot]:
    # Only a first attempt and its retries: a replay of last week's slot must not bring its deadline back.
    rows = rows.filter(_has_a_deadline("company"), parent=None, attempt=F("retries") + 1)
    found = rows.exclude(cause=Cause.BACKFILL).values_list("job", "trigger", "scheduled_at", "due_at")[:BATCH]
    return [
        WatchedSlot(job_id=job_id, trigger_id=trigger_id or 0, scheduled_at=slot, due_at=due_at, check_at=now)
        for job_id, trigger_id, slot, due_at in found
        if job_id
    ]


def _unfired(now: datetime) -> Iterator[WatchedSlot]:
    """Of each trigger that is behind, the next open slot after those that have been noted."""
    noted = WatchedSlot.objects.filter(job_id=OuterRef("job"), trigger_id=OuterRef("pk"))
    behind = (
        Trigger.objects.filter(_has_a_deadline("job__company"), next_fire_at__lt=now - _MOMENT)
        .annotate(newest=Subquery(noted.order_by("-scheduled_at").values("due_at")[:1]))
        .filter(Q(newest=None) | Q(newest__lt=now))
        .order_by(F("newest").asc(nulls_first=True))
    )
    for trigger in behind.select_related("calendar")[:BATCH]:
        unfired_after = (trigger.next_fire_at or now) - _INSTANT
        with suppress(ValueError):  # A broken row.
            slots = timetable_of(trigger).slots(max(unfired_after, trigger.newest or unfired_after))
            if slot := next((one for one in islice(slots, _MOST_CLOSED_SLOTS) if not one.closure), None):
                yield WatchedSlot(
                    job_id=trigger.job_id,
                    trigger_id=trigger.pk,
                    scheduled_at=slot.scheduled_at,
                    due_at=slot.due_at,
                    check_at=max(slot.due_at, now),
                )


def _has_a_deadline(company: str) -> Q:
    rules = _rules().filter(company=OuterRef(company))
    shared = _rules().filter(company=None)
    return (
        Q(Exists(shared)) | Q(Exists(rules.filter(job=OuterRef("job")))) | Q(Exists(rules.filter(job=None)))
    )


def _rules() -> QuerySet[AlertRule]:
    return AlertRule.objects.filter(flags_successes_after__isnull=False, definition__has_key="done_by")

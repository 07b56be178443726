"""Running past slots again, or for the first time. Call in a transaction."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice, takewhile
from math import ceil
from typing import NamedTuple

from executors.errors import Refused, phrase
from orchestration.models import Execution
from orchestration.scheduling import enqueueing
from orchestration.scheduling.replay import take_off_dead_letters
from orchestration.states import LIVE, Status
from triggers.models import Job, Overlap, Trigger
from triggers.timetables import past_timetable_of

USUAL_LIMIT = 100
HIGHEST_LIMIT = 5000
# A calendar moves a slot by less than this, so a search by due time from here finds every nominal time.
_FURTHEST_MOVE = timedelta(days=62)


class PastSlot(NamedTuple):
    """`latest` is its latest attempt so far, and `execution` the new one, if any was made."""

    trigger: Trigger
    scheduled_at: datetime
    latest: Execution | None
    will_run: bool
    execution: Execution | None = None


def backfill(
    job: Job,
    start: datetime,
    end: datetime,
    now: datetime,
    *,
    limit: int,
    only_missing: bool,
    dry_run: bool,
    caused_by: str,
) -> list[PastSlot]:
    """The slots of all the job's triggers, oldest first, which is also the order in which they start."""
    if not 1 <= limit <= HIGHEST_LIMIT:
        raise Refused(phrase("The limit must be from 1 to {most:,}.", most=HIGHEST_LIMIT))
    triggers = job.triggers.select_related("calendar", "job")
    # Locked, so that neither a tick nor another backfill takes the same attempt's number.
    locked = triggers if dry_run else triggers.select_for_update(of=["self"])
    times = {trigger: _open_slots(trigger, start, end, now, limit + 1) for trigger in locked}
    if not times:
        raise Refused(phrase("{name} has no trigger, and so no slots. Use `run` instead.", name=job.name))
    if sum(map(len, times.values())) > limit:
        raise Refused(
            phrase(
                "That range has more than {limit:,} slots. Narrow it, or raise the limit, up to {most:,}.",
                limit=limit,
                most=HIGHEST_LIMIT,
            )
        )
    slots = [
        slot
        for trigger, own in times.items()
        for slot in _with_history(trigger, own, only_missing=only_missing, lock=not dry_run)
    ]
    slots.sort(key=lambda slot: slot.scheduled_at)
    return slots if dry_run else _prepare(slots, now, caused_by)


def starts_in_time(job: Job, usual_duration: float | None) -> int | None:
    """About how many more runs can start within the job's start deadline. None if no limit is in sight."""
    places = [1] if job.overlap != Overlap.ALLOW else list(job.semaphores.values_list("capacity", flat=True))
    if job.start_deadline is None or not usual_duration or not places:
        return None
    ahead = Execution.objects.filter(job=job, finished_at__isnull=True, one_off_key=None).count()
    return max(ceil(job.start_deadline / usual_duration) * min(places) - ahead, 0)


def _open_slots(trigger: Trigger, start: datetime, end: datetime, now: datetime, most: int) -> list[datetime]:
    """The nominal times of the open slots that were due by now."""
    try:
        timetable = past_timetable_of(trigger, start, end)
    except (ValueError, OverflowError) as error:
        raise Refused(phrase("Cannot backfill: {error}", error=str(error))) from None
    assert timetable.start is not None
    if timetable.start > now:
        raise Refused(phrase("Backfill is for past slots, and this range begins in the future."))
    due = takewhile(lambda slot: slot.due_at <= now, timetable.slots(timetable.start - _FURTHEST_MOVE))
    return [slot.scheduled_at for slot in islice((slot for slot in due if not slot.closure), most)]


def _with_history(
    trigger: Trigger, times: list[datetime], *, only_missing: bool, lock: bool
) -> Iterator[PastSlot]:
    attempts = Execution.objects.filter(trigger=trigger, scheduled_at__in=times).order_by("-attempt")
    last_first = list(attempts.select_for_update() if lock else attempts)  # The order in which replay locks.
    latest = {row.scheduled_at: row for row in reversed(last_first)}
    # One that got a next attempt while this waited for its lock.
    followed = set(
        Execution.objects.filter(previous__in=latest.values()).values_list("scheduled_at", flat=True)
    )
    left_alone = {*LIVE, Status.SUCCESS} if only_missing else set(LIVE)
    for time in times:
        row = latest.get(time)
        will_run = time not in followed and (row is None or row.status not in left_alone)
        yield PastSlot(trigger, time, row, will_run)


def _prepare(slots: list[PastSlot], now: datetime, caused_by: str) -> list[PastSlot]:
    wanted = [(slot.trigger, slot.scheduled_at, slot.latest) for slot in slots if slot.will_run]
    take_off_dead_letters([latest for _, _, latest in wanted if latest])
    made = iter(enqueueing.prepare_backfill(wanted, now, caused_by))
    return [slot._replace(execution=next(made)) if slot.will_run else slot for slot in slots]

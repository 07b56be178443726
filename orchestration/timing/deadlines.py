"""By when a slot must have succeeded, as the `done_by` of alert rules has it."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import Q

from orchestration.models import Execution
from orchestration.states import Cause, Reason, follows_a_past_slot
from triggers.models import AlertRule, Trigger
from triggers.schedules import zone
from triggers.specs.times import placed

# A slot that was skipped for one of these was not meant to run.
_NOT_WANTED = frozenset(
    {
        Reason.HOLIDAY,
        Reason.WEEKEND,
        Reason.CLOSED_DAY,
        Reason.BLACKOUT,
        Reason.RESCHEDULED,
        Reason.CANCELLED,
        Reason.REJECTED,
    }
)


def deadlines_of(execution: Execution) -> list[datetime]:
    """Those of its slot, earliest first. Every attempt at a slot has the same, and a step has its run's."""
    run = Execution.objects.filter(pk=execution.parent_id).first() if execution.parent_id else execution
    if run is None or run.job_id is None:
        return []
    rules = AlertRule.objects.filter(
        Q(company_id=run.company_id, job=None) | Q(job_id=run.job_id) | Q(company=None)
    )
    if not (limits := {rule.spec.done_by for rule in rules}) - {None}:
        return []
    attempts = Execution.objects.filter(attempts_at(run.job_id, run.trigger_id, run.scheduled_at))
    first = run if run.attempt == 1 else attempts.filter(attempt=1).first()
    if first is None or not is_owed(first):
        return []
    place, shift = clock_of(run.trigger_id, list(Trigger.objects.filter(job_id=run.job_id)))
    return sorted({deadline(limit, first.due_at, place, shift) for limit in limits if limit is not None})


def deadline(done_by: time | timedelta, due_at: datetime, place: ZoneInfo, shift: float = 0) -> datetime:
    """`due_at` is the slot's first. It includes `shift`, the seconds that the trigger's spread adds."""
    if isinstance(done_by, timedelta):
        return due_at + done_by
    # A spread that carries the run past the clock time must not win it another day.
    after = due_at - timedelta(seconds=shift)
    on_the_clock = datetime.combine(after.astimezone(place), done_by)
    while True:
        # The second differs only in an hour that repeats.
        for moment in (placed(on_the_clock, place), on_the_clock.replace(tzinfo=place, fold=1)):
            if moment > after:
                return moment.astimezone(UTC)
        on_the_clock += timedelta(days=1)


def is_owed(first_attempt: Execution) -> bool:
    """Whether its slot has deadlines at all."""
    cause = first_attempt.cause
    return not (
        cause == Cause.BACKFILL
        or follows_a_past_slot(cause, first_attempt.scheduled_at, first_attempt.due_at)
        or first_attempt.reason in _NOT_WANTED
    )


def clock_of(trigger_id: int | None, of_the_job: Sequence[Trigger]) -> tuple[ZoneInfo, float]:
    """A slot's zone and shift. One with no trigger takes the zone of its job's first, or the setting."""
    own = [trigger for trigger in of_the_job if trigger.pk == trigger_id]
    for trigger in own or of_the_job:
        with suppress(ValueError):  # A broken row.
            return zone(trigger.timezone), trigger.shift if own else 0
    return zone(settings.AGENDA.timezone), 0


def attempts_at(job_id: int, trigger_id: int | None, slot: datetime) -> Q:
    """Either way, an index finds them."""
    if trigger_id:
        return Q(trigger_id=trigger_id, scheduled_at=slot)
    return Q(job_id=job_id, trigger=None, scheduled_at=slot, prepared_at__gte=slot)

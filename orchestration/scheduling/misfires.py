"""What becomes of a trigger's due slots: a plain function of its timetable and the time."""

from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from orchestration.states import Delay, Reason, Values
from triggers.models import Misfire
from triggers.schedules import Slot, Timetable

# The most slots of one trigger that run after an outage: the newest.
CATCH_UP_LIMIT = 1000
# More missed slots than this share one row.
LISTED = 20
_INSTANT = timedelta(microseconds=1)


class Skip(NamedTuple):
    slot: Slot
    reason: Reason
    values: Values | None = None


class Plan(NamedTuple):
    skip: list[Skip]
    run: list[Slot]
    next_due: datetime | None


def plan(timetable: Timetable, first_due: datetime, now: datetime, policy: str, grace: timedelta) -> Plan:
    """Account for every slot from `first_due` up to `now`."""
    after = first_due - _INSTANT
    slots = timetable.slots(after)
    first, second = next(slots, None), next(slots, None)
    if first is None or first.due_at > now:
        return Plan([], [], first.due_at if first else None)
    if now - first.due_at < grace and (second is None or second.due_at > now):
        skip, kept, following = [], [first], second
    else:
        kept = _worth_running(timetable, after, now, policy, grace)
        superseded = policy == Misfire.RUN_ONCE and any(not slot.closure for slot in kept)
        skip = unfired(
            timetable, first_due, now, Reason.SUPERSEDED if superseded else Reason.MISSED, len(kept)
        )
        following = next(timetable.slots(now), None)
    skip += [_closed(slot) for slot in kept if slot.closure]
    return Plan(skip, [slot for slot in kept if not slot.closure], following.due_at if following else None)


def unfired(
    timetable: Timetable, first_due: datetime, now: datetime, reason: Reason, spared: int = 0
) -> list[Skip]:
    """The record of the due slots that will not run: all but the newest `spared`."""
    after = first_due - _INSTANT
    count = timetable.count(after, now) - spared
    if count <= LISTED:
        values = None if reason == Reason.RESCHEDULED else not_firing(now)
        listed = islice(timetable.slots(after), count)
        return [_closed(slot) if slot.closure else Skip(slot, reason, values) for slot in listed]
    first, last = next(timetable.slots(after)), timetable.last(after, now, spared + 1)[0]
    span = {"count": count, "first": first.scheduled_at.isoformat(), "last": last.scheduled_at.isoformat()}
    return [Skip(first, Reason.MISSED_SPAN, {**span, **not_firing(now)})]


def not_firing(until: datetime) -> Values:
    return {"cause": Delay.NOT_FIRING.value, "until": until.isoformat()}


def _worth_running(
    timetable: Timetable, after: datetime, now: datetime, policy: str, grace: timedelta
) -> list[Slot]:
    if policy == Misfire.RUN_ALL:
        return timetable.last(after, now, CATCH_UP_LIMIT)
    on_time = timetable.last(max(after, now - grace), now, CATCH_UP_LIMIT)
    if policy == Misfire.SKIP or any(not slot.closure for slot in on_time):
        return on_time
    # A closed day's slot is no successor: the newest that is open still runs.
    recent = timetable.last(after, now, CATCH_UP_LIMIT if timetable.calendar else 1)
    open_ones = [index for index, slot in enumerate(recent) if not slot.closure]
    return recent[open_ones[-1] :] if open_ones else on_time


def _closed(slot: Slot) -> Skip:
    assert slot.closure is not None
    return Skip(slot, Reason(slot.closure.code), {"name": slot.closure.name})

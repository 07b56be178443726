"""The only place where a change of definition meets Beat.

Beat owns `state`, `error` and `next_fire_at`, and moves them at any moment. So a trigger that is to change is
locked, and those columns read again, just before it is written. The others are left alone.
"""

from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from triggers.catalog import bulk
from triggers.catalog.batches import batches
from triggers.catalog.outcomes import Overtaken
from triggers.models import Trigger, TriggerState
from triggers.timetables import Schedule, schedule_of, timetable_for

_COLUMNS = [column.name for column in Trigger._meta.concrete_fields if column.name not in ("id", "job")]


class _Edit(NamedTuple):
    trigger: Trigger
    # The schedule that `next_fire_at` came from, if it is no longer to be followed.
    abandoned: Schedule | None = None
    revives: bool = False
    removed: bool = False


class TriggerWrites:
    """Takes triggers that already hold their new values, and their job and calendar."""

    def __init__(self, now: datetime) -> None:
        self._now = now
        self._new: list[Trigger] = []
        self._edits: dict[int, _Edit] = {}

    def add(self, trigger: Trigger) -> None:
        self._new.append(trigger)

    def amend(self, trigger: Trigger) -> None:
        """The change has no bearing on when it fires."""
        self._edits[trigger.id] = _Edit(trigger)

    def replan(self, trigger: Trigger, abandoned: Schedule, *, revives: bool = False) -> None:
        """A complete trigger stays so unless the change `revives` it: a one-off must not run twice."""
        self._edits[trigger.id] = _Edit(trigger, abandoned, revives)

    def remove(self, trigger: Trigger) -> None:
        self._edits[trigger.id] = _Edit(trigger, schedule_of(trigger), removed=True)

    def save(self) -> list[Overtaken]:
        for trigger in self._new:
            self._plan(trigger)
        bulk.insert(self._new)
        return [overtaken for ids in batches(sorted(self._edits)) for overtaken in self._save_edits(ids)]

    def _save_edits(self, ids: list[int]) -> list[Overtaken]:
        locked = Trigger.objects.filter(id__in=ids).order_by("id").select_for_update()
        overtaken, kept, removed = [], [], []
        for row in locked.values_list("id", "state", "error", "next_fire_at"):
            trigger, abandoned, revives, is_removed = self._edits[row[0]]
            trigger.state, trigger.error, trigger.next_fire_at = row[1:]
            if abandoned:
                overtaken += self._overtaken(trigger, abandoned)
            if is_removed:
                removed.append(trigger.id)
                continue
            if abandoned and (revives or trigger.state != TriggerState.COMPLETE):
                self._plan(trigger)
            kept.append(trigger)
        if removed:
            Trigger.objects.filter(id__in=removed).delete()
        bulk.update(kept, _COLUMNS)
        return overtaken

    def _overtaken(self, trigger: Trigger, abandoned: Schedule) -> list[Overtaken]:
        if trigger.next_fire_at is None or trigger.next_fire_at > self._now:
            return []
        try:
            timetable = timetable_for(abandoned)
        except ValueError:
            return []  # A broken row that Beat has not reached yet: it has no slots to account for.
        job = trigger.job
        return [Overtaken(job.company_id, job.id, job.name, trigger.id, timetable, trigger.next_fire_at)]

    def _plan(self, trigger: Trigger) -> None:
        trigger.error, trigger.next_fire_at = "", None
        try:
            due = _first_due(schedule_of(trigger), self._now)
        except ValueError as error:
            trigger.state, trigger.error = TriggerState.ERROR, str(error)
            return
        if due is None:
            trigger.state = TriggerState.COMPLETE
        elif trigger.paused or trigger.job.paused:
            trigger.state = TriggerState.PAUSED
        else:
            trigger.state, trigger.next_fire_at = TriggerState.NORMAL, due


@lru_cache(maxsize=1024)
def _first_due(schedule: Schedule, now: datetime) -> datetime | None:
    return next((slot.due_at for slot in timetable_for(schedule).slots(now)), None)

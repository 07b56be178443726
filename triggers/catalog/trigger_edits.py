"""Bringing one job's triggers in line with its spec, while keeping their ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from django.conf import settings

from triggers.catalog.columns import KEYS, assign, differing, schedule_columns
from triggers.catalog.references import References
from triggers.catalog.stored import StoredJob
from triggers.catalog.trigger_writes import TriggerWrites
from triggers.models import Calendar, Job, Trigger, TriggerState
from triggers.schedules import ScheduleError, stable_offset
from triggers.specs import Fault, JobSpec, KeyPath, TriggerSpec
from triggers.timetables import Schedule, schedule_of, timetable_for


class _Wanted(NamedTuple):
    position: int
    spec: TriggerSpec
    calendar: Calendar | None

    def schedule(self, stored: Trigger | None) -> dict[str, Any]:
        zone = stored.timezone if stored else settings.AGENDA.timezone
        return schedule_columns(self.spec, zone, self.calendar)

    def has_name_of(self, stored: Trigger) -> bool:
        return bool(stored.name) and stored.name == self.spec.name

    def has_schedule_of(self, stored: Trigger) -> bool:
        try:
            return stored.cron == (self.spec.cron or "") and not differing(stored, self.schedule(stored))
        except ScheduleError:
            return False

    def has_place_of(self, stored: Trigger) -> bool:
        return stored.position == self.position


_LIKENESSES: Sequence[Callable[[_Wanted, Trigger], bool]] = (
    _Wanted.has_name_of,
    _Wanted.has_schedule_of,
    _Wanted.has_place_of,
)


@dataclass(frozen=True, slots=True)
class TriggerEditor:
    """Code and files each edit their own triggers, and leave the other's alone."""

    slug: str
    now: datetime
    declared_in_code: bool
    references: References
    writes: TriggerWrites

    def edit(self, owner: StoredJob, spec: JobSpec, path: KeyPath, *, pause_changed: bool) -> list[str]:
        """Returns the keys that changed, such as "triggers.cron". `owner.triggers` follows, in no order."""
        stored = owner.triggers
        if pause_changed:
            for trigger in stored:
                self.writes.replan(trigger, schedule_of(trigger))
        spare = [trigger for trigger in stored if trigger.declared_in_code == self.declared_in_code]
        wanted = self._wanted(spec, path)
        matches = _match(wanted, spare)
        keys = ["triggers"] if spare else []
        for trigger in spare:
            self.writes.remove(trigger)
        owner.triggers = [trigger for trigger in stored if trigger not in spare]
        for one in wanted:
            try:
                if matched := matches.get(one.position):
                    keys += self._revise(matched, one, spec, pause_changed)
                else:
                    keys += self._make(owner, one, spec)
            except ScheduleError as error:
                self.references.faults.add(Fault.of_schedule((*path, "triggers", one.position), error))
        return keys

    def _wanted(self, spec: JobSpec, path: KeyPath) -> list[_Wanted]:
        wanted = []
        for position, trigger in enumerate(spec.triggers):
            if not trigger.calendar:
                wanted.append(_Wanted(position, trigger, None))
            elif calendar := self.references.calendar(trigger.calendar, (*path, "triggers", position)):
                wanted.append(_Wanted(position, trigger, calendar))
        return wanted

    def _make(self, owner: StoredJob, wanted: _Wanted, spec: JobSpec) -> list[str]:
        job = owner.job
        columns = wanted.schedule(None) | self._other_columns(job, wanted)
        trigger = Trigger(job=job, declared_in_code=self.declared_in_code, **columns)
        trigger.calendar, trigger.paused = wanted.calendar, bool(wanted.spec.paused)
        self._anchor(trigger, wanted.spec)
        self._check(trigger, wanted.spec, spec)
        self.writes.add(trigger)
        owner.triggers.append(trigger)
        return ["triggers", "triggers.params"] if trigger.params else ["triggers"]

    def _revise(self, trigger: Trigger, wanted: _Wanted, spec: JobSpec, pause_changed: bool) -> list[str]:
        schedule, others = wanted.schedule(trigger), self._other_columns(trigger.job, wanted)
        rewritten = differing(trigger, schedule)
        # An export marks a finished trigger as paused, so that another database will take it.
        is_export_mark = wanted.spec.paused and trigger.state == TriggerState.COMPLETE and not rewritten
        if wanted.spec.paused is not None and not is_export_mark and not self.declared_in_code:
            others["paused"] = wanted.spec.paused
        changed, broken = rewritten + differing(trigger, others), trigger.state == TriggerState.ERROR
        if not changed and not broken:
            return []
        before = schedule_of(trigger)
        assign(trigger, schedule | others)
        trigger.calendar = wanted.calendar
        if {"every", "start_at"} & set(rewritten) or trigger.anchor is None:
            self._anchor(trigger, wanted.spec)
        if rewritten:
            self._check(trigger, wanted.spec, spec)
        if broken or pause_changed or "paused" in changed or schedule_of(trigger) != before:
            self.writes.replan(trigger, before, revives=bool(rewritten))
        else:
            self.writes.amend(trigger)
        named = [f"triggers.{KEYS.get(name, name)}" for name in changed if name not in ("position", "shift")]
        return named or ["triggers"]

    def _other_columns(self, job: Job, wanted: _Wanted) -> dict[str, Any]:
        spec = wanted.spec
        key = f"{self.slug}/{job.name}/{spec.name or wanted.position}"
        return {
            "name": spec.name,
            "position": wanted.position,
            "shift": int(stable_offset(key, spec.spread).total_seconds()) if spec.spread else 0,
            "misfire": spec.misfire,
            "tags": self.references.tag_names(spec.tags),
            "params": spec.params,
        }

    def _anchor(self, trigger: Trigger, spec: TriggerSpec) -> None:
        trigger.anchor = None if spec.every is None else trigger.start_at or self.now + spec.every

    def _check(self, trigger: Trigger, spec: TriggerSpec, job: JobSpec) -> None:
        if spec.paused or job.paused:
            timetable_for(schedule_of(trigger))
        else:
            _check_will_run(schedule_of(trigger), self.now)


def _match(wanted: list[_Wanted], spare: list[Trigger]) -> dict[int, Trigger]:
    """The stored trigger for each position that has one. Takes them out of `spare`."""
    matches: dict[int, Trigger] = {}
    for alike in _LIKENESSES:
        for one in wanted:
            if one.position not in matches and (found := next((t for t in spare if alike(one, t)), None)):
                matches[one.position] = found
                spare.remove(found)
    return matches


@lru_cache(maxsize=1024)
def _check_will_run(schedule: Schedule, now: datetime) -> None:
    timetable_for(schedule).check(now)

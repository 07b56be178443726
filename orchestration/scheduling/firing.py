"""Turns due triggers into executions. Any number of Beats may do so at once."""

import json
import logging
import time
from collections import Counter
from collections.abc import Collection
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings

from executors.locking import locking
from executors.roster import Roster
from orchestration import wakes
from orchestration.runtime import instrumentation, live_rows, sql
from orchestration.runtime.pacing import Pace
from orchestration.runtime.times import instant
from orchestration.scheduling import drafts, misfires, queries, spans
from orchestration.scheduling.due_one_offs import OneOffFirer
from orchestration.scheduling.firing_failures import FiringFailures, describe
from orchestration.scheduling.misfires import Plan
from orchestration.scheduling.routing import Route, route
from orchestration.states import Cause, Reason, error_values
from triggers.models import Misfire, Trigger, TriggerState
from triggers.schedules import Slot
from triggers.timetables import Schedule, timetable_for

log = logging.getLogger(__name__)

BATCH = 500
# A new or edited trigger is noticed within this time.
LONGEST_SLEEP = 0.1
# A slot's row is made this long before it is due. Its executor then starts it by its own timer.
LEAD = 0.03
# Each trigger of that instant adds about what its row takes to make, so that a burst's are ready on time.
_LEAD_FOR_EACH, _LONGEST_LEAD = 0.0001, 1.0
# After an outage one trigger may make many rows. A batch ends early, so as to hold its locks briefly.
_MOST_ROWS = 2000
_LONGEST_BATCH = 0.5
_FAIR_TURN_EVERY = 0.2
# A caller that moves a due one-off may keep its transaction open for long.
_WHILE_A_CALLER_HOLDS_IT = 0.025
_EVER = datetime.min.replace(tzinfo=UTC)
# A trigger that is committed this long after it was due is still noticed at once.
_LOOK_BACK = timedelta(seconds=5)


class Due(NamedTuple):
    """A locked trigger and its job. The tags and `params` are JSON."""

    trigger_id: int
    next_fire_at: datetime
    misfire: str
    trigger_tags: str
    params: str
    job_id: int
    job_name: str
    company_id: int
    job_tags: str
    fallback_to_primary: bool
    start_deadline: float | None
    handler: str
    schedule: Schedule


class Firer:
    def __init__(self) -> None:
        self._fair_turn_at = 0.0
        self._failures = FiringFailures()
        self._full_search = Pace(factor=100, longest_rest=30)
        self._one_offs = OneOffFirer()
        # No trigger or one-off is known to be due before this.
        self._since = _EVER
        # The instant whose triggers were last counted, and its lead.
        self._counted, self._lead = _EVER, LEAD

    def step(self) -> float:
        """Fire a batch of triggers and one of one-offs, and say how long to sleep."""
        now, earliest, first_one_off = self._next_fire()
        began = time.monotonic()
        sleep = self._fire_triggers(now, earliest)
        if first_one_off is None:
            return sleep
        if first_one_off > now:
            return max(min(sleep, (first_one_off - now).total_seconds() - (time.monotonic() - began)), 0)
        return 0 if self._one_offs.fire(now, self._since) else min(sleep, _WHILE_A_CALLER_HOLDS_IT)

    def _fire_triggers(self, now: datetime, earliest: datetime | None) -> float:
        if earliest is None:
            return LONGEST_SLEEP
        ahead = (earliest - now).total_seconds()
        lead = self._lead_for(earliest) if LEAD < ahead <= _LONGEST_LEAD else LEAD
        if ahead > lead:
            return min(ahead - lead, LONGEST_SLEEP)
        now, due_at = max(now, earliest), time.monotonic() + ahead
        fired = fire_due(now, self._failures, since=self._since, due_at=due_at)
        if fired.total() == BATCH and time.monotonic() >= self._fair_turn_at:
            # The companies behind a burst get a turn, although their triggers are due later.
            served = [company for company, count in fired.items() if count >= BATCH // 10]
            fire_due(now, self._failures, since=self._since, passed=served, due_at=due_at)
            self._fair_turn_at = time.monotonic() + _FAIR_TURN_EVERY
        return 0 if fired else 0.01  # Another Beat holds what is due.

    def _lead_for(self, due: datetime) -> float:
        if due != self._counted:
            most = round(_LONGEST_LEAD / _LEAD_FOR_EACH)
            [(count,)] = sql.run(queries.COUNT_TO_MAKE_AHEAD, prepare=False, due=due, limit=most)
            self._counted, self._lead = due, LEAD + count * _LEAD_FOR_EACH
        return self._lead

    def _next_fire(self) -> tuple[datetime, datetime | None, datetime | None]:
        """The database's time, and when the first trigger and the first one-off are due.

        While an old snapshot is open, the index keeps an entry for each past fire. Most searches then begin
        near the present. The few that read it all find what a long transaction has left further back.
        """
        is_full = self._full_search.is_rested or not live_rows.tracker.sees_an_old_snapshot
        search = {
            "since": _EVER if is_full else self._since,
            "failing": sql.numbers(self._failures.passed_over()),
        }
        with self._full_search.timed() if is_full else nullcontext():
            [(now, earliest, one_off)] = sql.run(queries.NEXT_FIRE, prepare=False, **search)
        now, earliest, one_off = instant(now), earliest and instant(earliest), one_off and instant(one_off)
        self._since = min(earliest or now, one_off or now, now - _LOOK_BACK)
        return now, earliest, one_off


def fire_due(
    now: datetime,
    failures: FiringFailures | None = None,
    passed: Collection[int] = (),
    due_at: float = 0,
    since: datetime = _EVER,
) -> Counter[int]:
    """One batch, of any company but those `passed`. Returns how many triggers of each it handled.

    `due_at` is when it will be `now`, by the monotonic clock.
    """
    failures = failures or FiringFailures()
    left_out = {"passed": sql.numbers(passed), "failing": sql.numbers(failures.passed_over())}
    with locking():
        rows = sql.run(queries.LOCK_DUE, prepare=False, since=since, now=now, limit=BATCH, **left_out)
        if not rows:
            return Counter()
        triggers = [Due._make([*row[:12], Schedule._make(row[12:])]) for row in rows]
        # Who is online goes by the present: by `now`, the last ping of a healthy executor may have run out.
        present = now - timedelta(seconds=max(due_at - time.monotonic(), 0))
        batch = _Batch(now, Roster.load(present, {due.company_id for due in triggers}), failures)
        deadline = time.monotonic() + _LONGEST_BATCH
        for due in triggers:
            batch.add(due)
            if len(batch.rows) >= _MOST_ROWS or time.monotonic() > deadline:
                break
        batch.narrow_spans(triggers)
        sql.insert("orchestration_execution", batch.rows)
        fires = [{"trigger_id": key, "next": moment} for key, moment in batch.next_fires.items()]
        sql.run(
            queries.ADVANCE_TRIGGERS,
            prepare=False,
            fires=sql.records(fires),
        )
        wakes.wake_for(batch.routes)
        if any(one.executor and not one.executor.processes for one in batch.routes):
            time.sleep(max(due_at - time.monotonic(), 0))  # A worker of version 0.1.0 has no timer.
    instrumentation.fired(batch.rows)
    return batch.handled


class _Batch:
    """Triggers that are due together mostly share a schedule and a route, so each is worked out once."""

    def __init__(self, now: datetime, roster: Roster, failures: FiringFailures) -> None:
        self.rows: list[dict[str, Any]] = []
        self.routes: list[Route] = []
        self.next_fires: dict[int, datetime | None] = {}
        self.handled: Counter[int] = Counter()
        self._now = now
        self._roster = roster
        self._failures = failures
        self._grace = timedelta(seconds=settings.AGENDA.misfire_grace)
        self._plans: dict[tuple[Schedule, datetime, str], Plan] = {}
        self._routes: dict[tuple[int, str, str, bool, str], Route] = {}

    def add(self, due: Due) -> None:
        self.handled[due.company_id] += 1
        try:
            plan, chosen = self._plan(due), self._route(due)
            rows = [
                drafts.skipped(self._draft(due, slot), reason, values) for slot, reason, values in plan.skip
            ]
            rows += [self._to_run(due, slot, chosen, catching_up=len(plan.run) > 1) for slot in plan.run]
        except Exception as error:  # Whatever is in its row, one trigger must not stop the others.
            if self._failures.record(due.trigger_id, due.job_name, due.next_fire_at, error):
                self._set_aside(due, describe(error))
            return
        self.rows += rows
        self.routes += [chosen] * len(plan.run)
        self.next_fires[due.trigger_id] = plan.next_due

    def narrow_spans(self, triggers: list[Due]) -> None:
        schedules = {due.trigger_id: due.schedule for due in triggers}
        self.rows = spans.without_recorded_slots(self.rows, lambda key: timetable_for(schedules[key]))

    def _plan(self, due: Due) -> Plan:
        key = (due.schedule, due.next_fire_at, due.misfire)
        if key not in self._plans:
            timetable = timetable_for(due.schedule)
            self._plans[key] = misfires.plan(timetable, due.next_fire_at, self._now, due.misfire, self._grace)
        return self._plans[key]

    def _route(self, due: Due) -> Route:
        key = (due.company_id, due.trigger_tags, due.job_tags, due.fallback_to_primary, due.handler)
        if key not in self._routes:
            tags = json.loads(due.trigger_tags) or json.loads(due.job_tags)
            self._routes[key] = route(
                self._roster, due.company_id, tags, due.fallback_to_primary, due.handler
            )
        return self._routes[key]

    def _draft(self, due: Due, slot: Slot) -> dict[str, Any]:
        return drafts.draft(
            due.company_id,
            due.job_id,
            due.job_name,
            due.trigger_id,
            slot.scheduled_at,
            slot.due_at,
            self._now,
        )

    def _to_run(self, due: Due, slot: Slot, chosen: Route, *, catching_up: bool) -> dict[str, Any]:
        row = self._draft(due, slot)
        late_at = slot.due_at + self._grace
        # A calendar may move several slots to one instant. Like catch-up, they run one after another.
        if catching_up or late_at <= self._now:
            row["cause"] = Cause.CATCH_UP.value
        if due.misfire != Misfire.RUN_ALL:
            row["late_at"] = late_at
        if due.params != "{}":
            row["params"] = json.loads(due.params)
        return drafts.to_run(row, chosen, due.start_deadline)

    def _set_aside(self, due: Due, error: str) -> None:
        Trigger.objects.filter(pk=due.trigger_id).update(
            state=TriggerState.ERROR, error=error, next_fire_at=None
        )
        slot = Slot(due.next_fire_at, due.next_fire_at, None)
        self.rows.append(drafts.skipped(self._draft(due, slot), Reason.BAD_TRIGGER, error_values(error)))
        log.error("trigger.faulty", extra={"job": due.job_name, "trigger": due.trigger_id, "error": error})

"""The loop step that turns troubles into deliveries. Every Beat runs it, and one at a time has the turn."""

import time
from collections.abc import Callable
from datetime import datetime
from itertools import chain

from django.conf import settings
from django.db import connection

from executors.clock import database_now
from executors.locking import locking
from orchestration.alerts import (
    grouping,
    incidents,
    late_slots,
    notices,
    open_slots,
    pending,
    silences,
    troubles,
)
from orchestration.alerts.incidents import BATCH, Trouble

_FULL_CHECK_EVERY = 3.0
_IDLE_TIMEOUT = 10
_TURN = 0x4167_416C  # "AgAl": any number that no other advisory lock in the database uses.


class Watcher:
    def __init__(self, on_deliveries: Callable[[], None] = lambda: None) -> None:
        self._on_deliveries = on_deliveries
        self._full_check_at = 0.0
        self._connected_since: float | None = None

    def step(self) -> float | None:
        try:
            began, now = time.monotonic(), database_now()
            self._connected_since = self._connected_since or began
            full_check = began >= self._full_check_at
            if full_check:
                self._full_check_at = began + _FULL_CHECK_EVERY
            # After an outage of the database, every executor's ping is stale until it pings again.
            can_judge = began - self._connected_since >= settings.AGENDA.handover_after
            looked_at = watch(now, full_check=full_check, judge_executors=can_judge)
        except Exception:
            self._connected_since = None
            raise
        if time.monotonic() - began > settings.AGENDA.handover_after:
            self._connected_since = None  # The database was frozen, or this process was.
        if full_check and looked_at >= BATCH:
            self._full_check_at = began  # There is more of it.
        if looked_at:
            self._on_deliveries()
        return 0 if looked_at >= BATCH else None


def watch(now: datetime, *, full_check: bool = True, judge_executors: bool = True) -> int:
    """One batch of each kind of work, and the size of the largest. With none, it only reads."""

    found = pending.look(now, full_check=full_check)

    def ongoing() -> list[Trouble]:
        offline = troubles.executors_offline(now) if judge_executors and found.offline_executors else ()
        return list(chain(troubles.running_long(now) if found.running else (), offline))

    seen = bool(ongoing())
    slots = open_slots.unnoted(now) if full_check else []
    if not (found.has_work or seen or slots):
        return 0
    with locking(_IDLE_TIMEOUT):
        if not _take_turn():
            return 0
        rows = troubles.take_flagged() if found.flagged else []
        endings = troubles.bad_endings(rows, now)
        slots += open_slots.of_flagged(rows, now)
        open_slots.note(slots)
        late, judged = late_slots.review(now) if slots or found.watched_slots else ([], 0)
        quiet, checked = troubles.without_success(now) if found.awaited_successes else ([], 0)
        # Read again: another Beat may have noted them before this one had the turn.
        incidents.record([*endings, *quiet, *late, *(ongoing() if seen else ())], now)
        if found.ungrouped:
            grouping.hasten_recoveries(now)
        reviewed = incidents.review(now)
        notices.announce(rows, now)
        # These two at every turn: while much is broken, another Beat often has the turn at a full check.
        released = grouping.release(now)
        # Last, so that all that was found of the silence's time is still muted by it.
        lifted = silences.lift(now)
    return max(len(rows), checked, judged, reviewed, released, lifted)


def _take_turn() -> bool:
    if connection.vendor != "postgresql":
        return True  # SQLite has one writer at a time.
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_TURN])
        return bool(cursor.fetchone()[0])

"""Finds the waiting and running executions while an old snapshot is open in PostgreSQL.

They are normally found through partial indexes, which are tiny. But while a snapshot is open, as during a
dump or a forgotten transaction, those indexes keep an entry for every run since, and each search reads them
all. So a process that notices this goes by the primary key instead. It keeps an id, and the ids below it that
were live: since a final state never changes, those and the ids above it include every row that is live now.
Only a one-off can become live under an old id, so those are found through their own index.
What a query finds is the same either way, however old that knowledge is.
"""

import logging
import time
from functools import cache
from typing import Any, NamedTuple

from django.db.models import BooleanField, F, Func, QuerySet, Value
from django.db.models.functions import Concat

from orchestration.models import Execution
from orchestration.models.one_offs import DUE_IDS
from orchestration.runtime import snapshots, sql
from orchestration.runtime.pacing import Pace

log = logging.getLogger(__name__)

# In a statement for `run`, these name the table where only live rows are wanted: to read, and to lock.
LIVE = "orchestration_execution /* live */"
LIVE_TO_LOCK = "orchestration_execution /* live, to lock */"
# 1 if any execution runs, or NULL. The order keeps it on its partial index, whatever the statistics say.
ANY_RUNNING = f"(SELECT 1 FROM {LIVE} WHERE status = 'RUNNING' ORDER BY job_id LIMIT 1)"

REFRESH_EVERY = 1.0
# A search that takes longer than this makes the process look for an old snapshot.
SLOW_SEARCH = 0.015
FEWEST_DEAD_ROWS = 10_000
# Going by id reads every live row, which is no gain if there are many.
MOST_LIVE_ROWS = 5000
_DEAD_ROWS_FOR_EACH_LIVE = 20
# For this long after the last sign of an old snapshot, the process goes on looking for one.
_WATCH_FOR = 10.0

# As subqueries the bounds are unknown to the planner, which then assumes a narrow range and uses the index.
_IDS = """
{older}::bigint[] || ARRAY(SELECT id FROM orchestration_execution
  WHERE id > (SELECT {highest}::bigint) AND id <= (SELECT 9223372036854775807))
"""
_IDS += f"|| ARRAY({DUE_IDS})"
# Each of these expressions equals its column, but matches no index.
_HIDDEN = {
    "status": "status || ''",
    "finished_at": "finished_at + interval '0'",
    "company_id": "company_id + 0",
    "job_id": "job_id + 0",
}

# An INSERT has this lock on the table before it draws an id. A prepared transaction has no process.
_STATE = f"""
SELECT pg_postmaster_start_time() || ' ' || 'orchestration_execution'::regclass::oid AS origin,
  ({snapshots.OLDEST_XID}) AS oldest_xid,
  pg_stat_get_dead_tuples('orchestration_execution'::regclass) AS dead_rows,
  (SELECT COALESCE(MAX(id), 0) FROM orchestration_execution) AS highest,
  ARRAY(SELECT CASE WHEN pid IS NULL THEN 'prepared' ELSE virtualtransaction END FROM pg_locks
        WHERE relation = 'orchestration_execution'::regclass AND mode = 'RowExclusiveLock'
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) AS writers
"""
_LIVE_UP_TO = f"""
SELECT id FROM {LIVE}
WHERE finished_at IS NULL AND one_off_key IS NULL AND id + 0 <= %(highest)s LIMIT %(limit)s
"""


class Known(NamedTuple):
    """No row up to the id `highest` is live, or ever will be, but one-offs and those in `older`."""

    highest: int
    older: str


class Tracker:
    """One thread calls `refresh`, outside any transaction. The others only read `known`."""

    def __init__(self) -> None:
        self.known: Known | None = None
        self.watch_until = 0.0
        self._snapshot_until = 0.0
        self._last: Any = None
        # An earlier state, whose writers may still be about to commit a row with a lower id than its highest.
        self._unsettled: Any = None
        self._full_search = Pace(factor=20, longest_rest=60)

    @property
    def sees_an_old_snapshot(self) -> bool:
        return time.monotonic() < self._snapshot_until

    def refresh(self) -> None:
        """It makes no query unless a search has been slow of late."""
        if not sql.POSTGRES or time.monotonic() > self.watch_until:
            self._forget()
            return
        try:
            self._refresh()
        except Exception:
            self._forget()  # The database that comes back may be an older one.
            raise

    def _refresh(self) -> None:
        [state] = sql.run(_STATE, prepare=False)
        if self._last and (state.origin != self._last.origin or state.highest < self._last.highest):
            self._forget()
        last, self._last = self._last, state
        stays_open = last and state.oldest_xid and state.oldest_xid == last.oldest_xid
        if stays_open and state.dead_rows >= FEWEST_DEAD_ROWS:
            if not self.sees_an_old_snapshot:
                hint = "End the oldest transaction in pg_stat_activity, or let it finish."
                log.warning("database.old_snapshot", extra={"dead_rows": state.dead_rows, "hint": hint})
            self._snapshot_until = self.watch_until = time.monotonic() + _WATCH_FOR
        if not self.sees_an_old_snapshot:
            self.known = self._unsettled = None
        elif (highest := self._settled_id(state)) is not None and (self.known or self._full_search.is_rested):
            self._learn(highest, min(MOST_LIVE_ROWS, state.dead_rows // _DEAD_ROWS_FOR_EACH_LIVE))

    def _settled_id(self, state: Any) -> int | None:
        """An id up to which every row is committed or never will be, if there is a new one."""
        earlier = self._unsettled
        if earlier and state.writers and {"prepared", *earlier.writers} & set(state.writers):
            return None
        self._unsettled = state if state.writers else None
        settled = earlier if state.writers else state
        return int(settled.highest) if settled else None

    def _learn(self, highest: int, most: int) -> None:
        with self._full_search.timed(), sql.planned():
            rows = run(_LIVE_UP_TO, prepare=False, highest=highest, limit=most + 1)
        self.known = Known(highest, sql.numbers(row.id for row in rows)) if len(rows) <= most else None

    def _forget(self) -> None:
        self.known = self._last = self._unsettled = None


tracker = Tracker()


def run(statement: str, *, prepare: bool = True, **parameters: Any) -> list[Any]:
    """As `sql.run`, for a statement that has `LIVE` or `LIVE_TO_LOCK` in it."""
    if known := tracker.known:
        ids = {"highest_known": known.highest, "older_live": known.older}
        return sql.run(_by_id(statement), prepare=prepare, **ids, **parameters)
    began = time.monotonic()
    rows = sql.run(statement, prepare=prepare, **parameters)
    if (now := time.monotonic()) - began > SLOW_SEARCH:
        tracker.watch_until = now + _WATCH_FOR
    return rows


def with_status(status: str) -> QuerySet[Execution]:
    """The PREPARING or the RUNNING ones, for the ORM. Do not keep the result for later."""
    if not (known := tracker.known):
        return Execution.objects.filter(status=status)
    ids = _IDS.format(older=f"'{known.older}'", highest=known.highest)
    among_them = Func(F("pk"), template=f"%(expressions)s = ANY({ids})", output_field=BooleanField())
    return Execution.objects.alias(same=Concat("status", Value(""))).filter(among_them, same=status)


@cache
def _by_id(statement: str) -> str:
    """Rows that are only read are fetched once for the whole statement. Those to lock cannot be."""
    among_them = f"id = ANY({_IDS.format(older='%(older_live)s', highest='%(highest_known)s')})"
    names = (field.column for field in Execution._meta.concrete_fields)
    columns = ", ".join(f'{_HIDDEN[name]} AS "{name}"' if name in _HIDDEN else f'"{name}"' for name in names)
    rows = f"SELECT {columns} FROM orchestration_execution WHERE {among_them}"
    body = statement.replace(LIVE, "live").replace(LIVE_TO_LOCK, f"({rows})").strip()
    rest = f", {body.removeprefix('WITH')}" if body.startswith("WITH") else body
    return f"WITH live AS MATERIALIZED ({rows} AND status || '' IN ('PREPARING', 'RUNNING')) {rest}"

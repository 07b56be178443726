"""One cheap look that tells the watcher which of its searches could find anything.

The ORM takes far longer to build those searches than the database takes to answer them, and on most days
they find nothing. Each test here must be true whenever its search would find a row.
"""

from datetime import datetime
from typing import NamedTuple

from orchestration.runtime import live_rows
from orchestration.runtime.live_rows import ANY_RUNNING
from orchestration.states import WaitLine

# The first test is `FOR_ALERTING`. Its order is that of a partial index, lest statistics tempt a scan.
_URGENT = f"""
SELECT
  (SELECT 1 FROM orchestration_execution
   WHERE unreported AND (parent_id IS NULL OR gate = '{WaitLine.APPROVAL}') ORDER BY id LIMIT 1) AS flagged,
  (SELECT 1 FROM orchestration_incident WHERE check_at <= %(now)s LIMIT 1) AS incidents
"""
_ALL = f"""{_URGENT},
  (SELECT 1 FROM triggers_alertrule WHERE check_at <= %(now)s LIMIT 1) AS awaited_successes,
  (SELECT 1 FROM orchestration_watchedslot WHERE check_at <= %(now)s LIMIT 1) AS watched_slots,
  (SELECT 1 FROM orchestration_silence WHERE ends_at <= %(now)s LIMIT 1) AS ended_silences,
  (SELECT 1 FROM orchestration_ungroupedalert LIMIT 1) AS ungrouped,
  (SELECT 1 FROM executors_executor WHERE alive_until <= %(now)s LIMIT 1) AS offline_executors,
  {ANY_RUNNING} AS running
"""


class Pending(NamedTuple):
    flagged: bool
    incidents: bool
    awaited_successes: bool = False
    watched_slots: bool = False
    ended_silences: bool = False
    ungrouped: bool = False
    # These two may last for hours, and are work only if a rule has news of them.
    offline_executors: bool = False
    running: bool = False

    @property
    def has_work(self) -> bool:
        return any(self._replace(offline_executors=False, running=False))


def look(now: datetime, *, full_check: bool) -> Pending:
    [found] = live_rows.run(_ALL if full_check else _URGENT, prepare=False, now=now)
    return Pending(*map(bool, found))

"""One cheap look that tells a loop which of its chores could have anything to do."""

from datetime import datetime
from typing import NamedTuple

from orchestration.runtime import live_rows, sql
from orchestration.runtime.live_rows import ANY_RUNNING, LIVE
from orchestration.runtime.times import instant

# The order is that of a partial index. Without it, statistics from a burst would tempt a scan of history.
_ACTIVITY = f"""
SELECT {sql.NOW} AS now,
  (SELECT 1 FROM {LIVE} WHERE status = 'PREPARING'
   ORDER BY executor_id, company_id LIMIT 1) AS waiting,
  {ANY_RUNNING} AS running
"""


class Activity(NamedTuple):
    """The database's time, and whether any execution in the cluster waits, or runs."""

    now: datetime
    waiting: bool
    running: bool


def look() -> Activity:
    [(now, waiting, running)] = live_rows.run(_ACTIVITY, prepare=False)
    return Activity(instant(now), bool(waiting), bool(running))

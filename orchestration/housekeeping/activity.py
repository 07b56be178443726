"""One cheap look that tells a loop which of its chores could have anything to do."""

from datetime import datetime
from typing import NamedTuple

from orchestration.runtime import sql


class Activity(NamedTuple):
    """The database's time, and whether any execution in the cluster waits, or runs."""

    now: datetime
    waiting: bool
    running: bool


def look() -> Activity:
    [(now, waiting, running)] = sql.run(sql.ACTIVITY, prepare=False)
    return Activity(sql.instant(now), bool(waiting), bool(running))

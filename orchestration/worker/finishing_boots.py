"""Follows the boots that a reload has left to finish their runs. It runs on the dispatcher's thread."""

import math
import time

from django.db.models import Count, Q

from executors.boot_lock import BootLock
from orchestration.housekeeping import recovery
from orchestration.models import Execution
from orchestration.running.run import POOL_KINDS
from orchestration.states import Status
from orchestration.worker.reconciler import LOOK_EVERY
from orchestration.worker.runners import Runners


class FinishingBoots:
    """Their runs count towards this executor's limits. No new one can appear while this boot claims."""

    def __init__(self, lock: BootLock, runners: Runners) -> None:
        self._lock = lock
        self._runners = runners
        self._look_at = 0.0

    def seconds_to_next_look(self) -> float:
        return max(self._look_at - time.monotonic(), 0)

    def look_if_due(self) -> bool:
        """True if one of their runs has ended, which may have opened a gate or made a row."""
        if self.seconds_to_next_look():
            return False
        boots = self._lock.earlier_boots()
        recovery.close_runs_of(boots.dead)
        counted = Execution.objects.filter(status=Status.RUNNING, boot_id__in=boots.living).aggregate(
            runs=Count("id"), in_pool=Count("id", filter=Q(job__kind__in=POOL_KINDS))
        )
        # With no run left, only a claim that was under way in a frozen process could add one.
        interval = LOOK_EVERY if counted["runs"] else 1.0 if boots.living else math.inf
        self._look_at = time.monotonic() + interval
        return self._runners.leave_room_for(**counted)

"""What every executor does for the cluster, as often as it pings. None of it needs a leader."""

import logging
import time
from collections import deque
from collections.abc import Callable, Mapping

from django.conf import settings
from psycopg.errors import LockNotAvailable

from executors import companies, primaries
from executors.locking import locking
from executors.models import ExecutorStatus, Tag, tag_queue
from executors.presence import OwnBoot
from executors.roster import ExecutorState, load_executors
from orchestration.housekeeping import activity, recovery, stalled_steps
from orchestration.runtime import instrumentation, live_rows
from orchestration.runtime.loop import Loop, LoopGroup
from orchestration.runtime.pacing import Pace
from orchestration.scheduling import declarations, rerouting
from orchestration.worker.broker import BrokerMonitor
from orchestration.worker.pinger import Pinger
from orchestration.worker.waits.watcher import WaitWatcher

log = logging.getLogger(__name__)

_SILENT = (ExecutorStatus.UNRESPONSIVE, ExecutorStatus.OFFLINE)
# While no executor changes, elections and rerouting may be this far apart.
_LONGEST_REST = 5.0
# No run waits for this: until a tag's queue is consumed, its wakes go to the executor's own.
_TAGS_EVERY = 3.0
# Seconds for which declared jobs are written before the other chores get their turn.
_SYNC_SLICE = 0.3


class Housekeeper:
    """Each chore is a loop of its own, so one that keeps failing holds up no other."""

    def __init__(self, boot: OwnBoot, pinger: Pinger, broker: BrokerMonitor, waits: WaitWatcher) -> None:
        self._boot = boot
        self._pinger = pinger
        self._broker = broker
        self._executors: Mapping[int, ExecutorState] = {}
        self._changed_at = self._elected_at = -_LONGEST_REST
        self._reroute_pace = Pace(factor=100, longest_rest=_LONGEST_REST)
        self._has_synced = self._has_stood_for_primary = False
        self._declared_writes: deque[Callable[[], None]] = deque()

        every = settings.AGENDA.ping_interval
        # These act on one look at the cluster.
        self._chores = [
            Loop("election", self._elect, every),
            Loop("rerouting", self._reroute, every),
            Loop("recovery", self._close_lost_runs, every),
            Loop("steps", self._advance_steps, every),
        ]
        self._hurried = [
            Loop("tags", self._take_tags, _TAGS_EVERY),
            Loop("housekeeper", self.look_and_act, every),
        ]
        syncing = Loop("declarations", self._sync, settings.AGENDA.sync_interval)
        tracking = Loop("live-rows", live_rows.tracker.refresh, live_rows.REFRESH_EVERY)
        self._anything_waits = True
        watching = Loop("waits", lambda: waits.step(self._anything_waits), every)
        waits.poke = watching.poke
        self.loops = LoopGroup("housekeeper", [*self._hurried, syncing, tracking, watching])

    @property
    def have_begun(self) -> bool:
        return self._has_synced and self._has_stood_for_primary

    def hurry(self) -> None:
        for loop in self._hurried:
            loop.poke()

    def look_and_act(self) -> float | None:
        self._activity = activity.look()
        self._anything_waits = self._activity.waiting
        if (executors := load_executors(self._activity.now)) != self._executors:
            self._executors, self._changed_at = executors, time.monotonic()
        if self._boot.executor_id not in executors:
            return None
        return min(chore.turn() for chore in self._chores)

    def _elect(self) -> None:
        executors = self._executors.values()
        if self._executors[self._boot.executor_id].status in _SILENT:
            return
        if not (
            self._is_unsettled()
            or self._activity.waiting
            or time.monotonic() > self._elected_at + _LONGEST_REST
        ):
            return
        if not self._has_stood_for_primary:
            companies.resolve()  # On a new database, so that it has a primary once this worker is ready.
        excused = [
            executor for executor in executors if executor.status in _SILENT and self._pinger.just_back
        ]
        instrumentation.failed_over(primaries.fill_vacancies(executors, excused=excused))
        self._has_stood_for_primary, self._elected_at = True, time.monotonic()

    def _is_unsettled(self) -> bool:
        return time.monotonic() < self._changed_at + _LONGEST_REST

    def _reroute(self) -> None:
        """Reading a long backlog slows its draining, so it is done less often while no executor changes."""
        if self._activity.waiting and (self._is_unsettled() or self._reroute_pace.is_rested):
            with self._reroute_pace.timed():
                rerouting.reroute(self._activity.now)

    def _close_lost_runs(self) -> None:
        if self._activity.running:
            recovery.close_lost_runs(self._activity.now, watched_for=self._pinger.watched_for)

    def _advance_steps(self) -> None:
        if self._activity.running:
            stalled_steps.advance(self._activity.now)

    def _sync(self) -> float | None:
        writes = self._declared_writes
        try:
            if not writes:
                writes += declarations.pending_writes(self._boot, watched_for=self._pinger.watched_for)
            ends_at = time.monotonic() + _SYNC_SLICE
            while writes and time.monotonic() < ends_at:
                writes.popleft()()
        except Exception as error:
            writes.clear()  # They would be stale by the next try.
            if isinstance(error.__cause__, LockNotAvailable):  # Someone is changing the definitions.
                return 1
            raise
        level = logging.DEBUG if self._has_synced else logging.INFO
        log.log(level, "executor.synced", extra={"uuid": str(self._boot.uuid)})
        self._has_synced = True  # A worker does not wait with its runs until every company has its jobs.
        return 0 if writes else None

    def _take_tags(self) -> None:
        if not settings.AGENDA.ha_enabled:
            return
        own = Tag.objects.filter(executor_id=self._boot.executor_id)
        consumers = dict(own.order_by().values_list("id", "consumer_boot_id"))
        self._broker.tag_queues = frozenset(map(tag_queue, consumers))
        taken = [
            key
            for key, boot in consumers.items()
            if boot != self._boot.id and tag_queue(key) in self._broker.consumed
        ]
        if taken:
            with locking():  # A long apply may be binding one, and elections share this thread.
                free = own.filter(pk__in=taken).select_for_update(skip_locked=True, no_key=True)
                count = own.filter(pk__in=[tag.pk for tag in free]).update(consumer_boot_id=self._boot.id)
            if count:
                log.info("executor.took_tags", extra={"tags": count})

"""What every executor does for the cluster, as often as it pings. None of it needs a leader."""

import logging
import time
from collections.abc import Collection, Mapping
from datetime import datetime

from django.conf import settings

from executors import companies, primaries
from executors.models import ExecutorStatus, Tag, executor_queue, tag_queue
from executors.presence import OwnBoot
from executors.roster import ExecutorState, load_executors
from orchestration import wakes
from orchestration.housekeeping import activity, recovery
from orchestration.models import Execution
from orchestration.runtime import instrumentation
from orchestration.scheduling import declarations, rerouting
from orchestration.states import Status
from orchestration.worker.board import Board
from orchestration.worker.intake import Intake
from orchestration.worker.pinger import Pinger

log = logging.getLogger(__name__)

_SILENT = (ExecutorStatus.UNRESPONSIVE, ExecutorStatus.OFFLINE)
_REST_FACTOR, _LONGEST_REST = 100, 5.0


class Duties:
    def __init__(self, boot: OwnBoot, board: Board, pinger: Pinger, intake: Intake) -> None:
        self._boot = boot
        self._board = board
        self._pinger = pinger
        self._intake = intake
        self._sync_at = 0.0
        self._round_at = 0.0
        self._executors: Mapping[int, ExecutorState] = {}
        self._settled_at = self._reroute_at = 0.0
        self.has_synced = False
        self.has_stood_for_primary = False

    def hurry(self) -> None:
        self._round_at = 0.0

    def step(self) -> float:
        config, began = settings.AGENDA, time.monotonic()
        self._take_tags()
        if began >= self._round_at:
            self._round_at = began + config.ping_interval
            try:
                self._round()
            except Exception:
                self.hurry()
                raise
        if began >= self._sync_at:
            self._sync_at = began + (config.sync_interval if self.has_synced else 0)
            declarations.sync(self._boot, watched_for=self._pinger.watched_for)
            log.log(
                logging.DEBUG if self.has_synced else logging.INFO,
                "executor.synced",
                extra={"uuid": str(self._boot.uuid)},
            )
            self._sync_at, self.has_synced = began + config.sync_interval, True
        return max(min(self._round_at, self._sync_at) - time.monotonic(), 0)

    def _round(self) -> None:
        now, waiting, running = activity.look()
        executors = load_executors(now)
        if (own := executors.get(self._boot.executor_id)) is None:
            return
        if own.status not in _SILENT:
            self._elect(executors.values())
        self._reroute(now, executors, waiting=waiting)
        if running:
            recovery.close_lost_runs(now, watched_for=self._pinger.watched_for)
        if own.available and (waiting or running):  # A lost run may have been given another attempt.
            self._wake_self(now)
        self.has_stood_for_primary |= own.status not in _SILENT

    def _reroute(self, now: datetime, executors: Mapping[int, ExecutorState], *, waiting: bool) -> None:
        """Reading a long backlog slows its draining, so it is done less often while no executor changes."""
        began = time.monotonic()
        if executors != self._executors:
            self._executors, self._settled_at = executors, began + _LONGEST_REST
        if waiting and (began < self._settled_at or began >= self._reroute_at):
            rerouting.reroute(now)
            self._reroute_at = began + min((time.monotonic() - began) * _REST_FACTOR, _LONGEST_REST)

    def _elect(self, executors: Collection[ExecutorState]) -> None:
        if not self.has_stood_for_primary:
            companies.resolve()  # On a new database, so that it has a primary once this worker is ready.
        excused = [
            executor for executor in executors if executor.status in _SILENT and self._pinger.just_back
        ]
        instrumentation.failed_over(primaries.fill_vacancies(executors, excused=excused))

    def _take_tags(self) -> None:
        if not settings.AGENDA.ha_enabled:
            return
        own = Tag.objects.filter(executor_id=self._boot.executor_id)
        consumers = dict(own.order_by().values_list("id", "consumer_boot_id"))
        self._intake.tag_queues = frozenset(map(tag_queue, consumers))
        # Until this is said, a tag's wakes go to the executor's own queue.
        taken = [
            key
            for key, boot in consumers.items()
            if boot != self._boot.id and tag_queue(key) in self._intake.consumed
        ]
        if taken:
            own.filter(pk__in=taken).update(consumer_boot_id=self._boot.id)
            log.info("executor.took_tags", extra={"tags": len(taken)})

    def _wake_self(self, now: datetime) -> None:
        """The safety net under every lost wake, and what starts a retry once its delay is over."""
        waiting = Execution.objects.filter(
            status=Status.PREPARING, executor_id=self._boot.executor_id, due_at__lte=now
        )
        free = self._board.free_seats()
        gates = list(waiting.values_list("gate", flat=True)[:free]) if free else []
        # One process is enough to see whether a shut gate has opened.
        if gates and wakes.send({executor_queue(self._boot.uuid): gates.count("") + len(set(gates) - {""})}):
            self._intake.expect_a_message()

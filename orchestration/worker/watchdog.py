"""Stops runs, politely and then by force. It never touches the database, so nothing can hold it up."""

import logging
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

import psutil
from django.conf import settings

from orchestration.running import process_tree
from orchestration.states import Outcome, Reason, Status, Values
from orchestration.worker.board import Board, Seat
from orchestration.worker.runner import STOP_SIGNAL
from triggers.schedules import format_duration

log = logging.getLogger(__name__)

LOOK_EVERY = 0.1


def isolation_margin() -> float:
    """How long before it could be declared offline a cut-off executor begins to stop its guarded runs."""
    config = settings.AGENDA
    return min(config.stop_grace + 1, (config.offline_after - config.ping_interval) / 3)


@dataclass
class _Stop:
    force_at: float
    kill_at: float
    asked: bool = False
    killed: bool = False


class Watchdog:
    def __init__(self, boot_id: UUID, board: Board) -> None:
        self._boot_id = boot_id
        self._board = board
        # Set by other threads: a reason to stop every run, and the reasons for single ones by their id.
        self.stop_all: Reason | None = None
        self.requests: dict[int, tuple[Reason, Values | None]] = {}
        # For the steward to store, if the process does not live to do so.
        self.interrupted: dict[int, Outcome] = {}
        self._stops: dict[int, _Stop] = {}

    def step(self) -> None:
        running = {key: seat for seat in self._board.seats if (key := seat.running) and seat.is_taken()}
        self._stops = {key: stop for key, stop in self._stops.items() if key in running}
        for key, seat in running.items():
            if key not in self._stops and (why := self._reason_to_stop(key, seat)):
                self._begin(key, seat, *why)
            if key in self._stops:
                self._press(key, seat, self._stops[key])

    def _reason_to_stop(self, execution_id: int, seat: Seat) -> tuple[Reason, Values | None] | None:
        now = time.monotonic()
        if request := self.requests.get(execution_id):
            return request
        if seat.guarded and now > self._board.notices.lease:
            return Reason.ISOLATED, None
        if seat.timeout and now > seat.began + seat.timeout:
            return Reason.TIMEOUT, {"timeout": format_duration(timedelta(seconds=seat.timeout))}
        return (self.stop_all, None) if self.stop_all else None

    def _begin(self, execution_id: int, seat: Seat, reason: Reason, values: Values | None) -> None:
        log.info("execution.stopping", extra={"execution": execution_id, "reason": reason.value})
        force_at = time.monotonic() + settings.AGENDA.stop_grace
        self._stops[execution_id] = _Stop(force_at, force_at + 0.5)
        self.interrupted[execution_id] = Outcome(Status.INTERRUPTED, reason, values)
        seat.order_stop(execution_id, reason, values)
        with suppress(ProcessLookupError):
            os.kill(seat.pid, STOP_SIGNAL)

    def _press(self, execution_id: int, seat: Seat, stop: _Stop) -> None:
        now, pid = time.monotonic(), seat.pid
        if seat.guarded:  # Whatever it is being stopped for, it must be gone before the others give it up.
            lease, margin = self._board.notices.lease, isolation_margin()
            force_at, kill_at = (
                min(stop.force_at, lease + margin / 2),
                min(stop.kill_at, lease + margin * 0.7),
            )
        else:
            force_at, kill_at = stop.force_at, stop.kill_at
        processes = process_tree.find(process_tree.mark(self._boot_id, pid, execution_id), pid)
        if seat.running != execution_id:  # Then what was found may be the next run's.
            return
        if now >= force_at:
            process_tree.send(processes, signal.SIGKILL)
        elif not stop.asked:  # Once: what a trap starts in order to clean up is left to finish.
            process_tree.send(processes, signal.SIGTERM)
            stop.asked = bool(processes)
        if now >= kill_at and not stop.killed:
            stop.killed = True
            self._kill(execution_id, seat, pid)

    def _kill(self, execution_id: int, seat: Seat, pid: int) -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            # Frozen first, so that it cannot go on to another run between the look and the kill.
            process.suspend()
            deadline = time.monotonic() + 0.2
            while process.status() != psutil.STATUS_STOPPED and time.monotonic() < deadline:
                time.sleep(0.002)
            if seat.running != execution_id:
                process.resume()
                return
            log.warning("execution.killed", extra={"execution": execution_id})
            process.kill()

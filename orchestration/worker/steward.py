"""Compares this boot's RUNNING rows with what its processes are really doing."""

import time

from executors.presence import OwnBoot
from orchestration.housekeeping import recovery
from orchestration.models import Execution
from orchestration.running import process_tree
from orchestration.states import Outcome, Reason, Status, Values
from orchestration.worker.board import CLAIMING, IDLE, Board
from orchestration.worker.watchdog import Watchdog

LOOK_EVERY = 0.25
# A claim whose answer was lost may be committed when every seat is quiet again.
_QUIET_LOOK_EVERY = 3.0


class Steward:
    def __init__(self, boot: OwnBoot, board: Board, watchdog: Watchdog) -> None:
        self._boot = boot
        self._board = board
        self._watchdog = watchdog
        self._claims_seen = 0
        self._look_at = 0.0

    def step(self) -> None:
        claims = sum(seat.claims for seat in self._board.seats)
        if claims != self._claims_seen or time.monotonic() >= self._look_at:
            running = self.look()
            busy = running or any(seat.holds != IDLE for seat in self._board.seats)
            self._claims_seen = claims
            self._look_at = 0 if busy else time.monotonic() + _QUIET_LOOK_EVERY

    def look(self) -> int:
        """Returns how many of the rows are still running."""
        guarded = {key for seat in self._board.seats if (key := seat.running) and seat.guarded}
        interrupted = set(self._watchdog.interrupted)
        rows = list(
            Execution.objects.filter(status=Status.RUNNING, boot_id=self._boot.id).only(
                "pid", "boot_id", "held", "stop_request"
            )
        )
        # Read after the rows: a claim that is committed has already shown on its seat.
        holdings = {seat.pid: seat.holds for seat in self._board.seats if seat.is_taken()}

        # Others have given these up, and opened their gates. A request for one that has ended is void.
        requests: dict[int, tuple[Reason, Values | None]] = dict.fromkeys(
            guarded - {row.pk for row in rows}, (Reason.ISOLATED, None)
        )
        requests |= {
            row.pk: (Reason(row.stop_request[0]), row.stop_request[1]) for row in rows if row.stop_request
        }
        self._watchdog.requests = requests

        unattended = [row for row in rows if holdings.get(row.pid) not in (row.pk, CLAIMING)]
        for row in unattended:
            recovery.close(row, self._outcome_of(row, process_lives=row.pid in holdings))
        for key in interrupted - {row.pk for row in rows}:
            self._watchdog.interrupted.pop(key, None)
        return len(rows) - len(unattended)

    def _outcome_of(self, row: Execution, *, process_lives: bool) -> Outcome:
        if process_lives:
            return Outcome(Status.UNABLE_TO_DETERMINE, Reason.CLAIM_LOST)
        assert row.pid is not None
        process_tree.kill(process_tree.mark(self._boot.id, row.pid), row.pid)
        return self._watchdog.interrupted.get(row.pk) or Outcome(
            Status.UNABLE_TO_DETERMINE, Reason.PROCESS_DIED
        )

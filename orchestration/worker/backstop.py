"""Ends a guarded run from inside its pool process, when the main one is frozen, watchdog and all."""

import os
import signal
import time
from uuid import UUID

from orchestration.running import process_tree
from orchestration.worker.board import Board, Seat
from orchestration.worker.watchdog import LOOK_EVERY, isolation_margin

# Of the margin. A watchdog that is awake has killed the run before this.
_LAST_MOMENT = 0.8


def hold_to_the_lease(boot_id: UUID, board: Board, seat: Seat) -> float:
    left: float = board.notices.lease + isolation_margin() * _LAST_MOMENT - time.monotonic()
    if left <= 0 and seat.running and seat.guarded:
        pid = os.getpid()
        process_tree.send(process_tree.find(process_tree.mark(boot_id, pid), pid), signal.SIGKILL)
        os.kill(pid, signal.SIGKILL)
    return max(left, LOOK_EVERY)

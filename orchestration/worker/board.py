"""Memory that a worker's processes share: a seat for each pool process, and the orders of the main one.

It lets the main process stop exactly one run, also while the database is away. Each field has one writer.
"""

import ctypes
import json
import mmap
from collections.abc import Iterator

import psutil

from orchestration.states import Outcome, Reason, Status, Values

IDLE = 0
CLAIMING = -1
_ORDER_BYTES = 2048


class Seat(ctypes.Structure):
    _fields_ = (
        ("pid", ctypes.c_int64),
        # IDLE, CLAIMING, or the id of the execution that is this process's until its result is stored.
        ("holds", ctypes.c_int64),
        ("claims", ctypes.c_int64),
        # The execution whose code is running, with its monotonic start and its timeout, or 0 for none.
        ("running", ctypes.c_int64),
        ("began", ctypes.c_double),
        ("timeout", ctypes.c_double),
        ("guarded", ctypes.c_bool),
        # Written by the main process.
        ("stopping", ctypes.c_int64),
        ("order", ctypes.c_char * _ORDER_BYTES),
    )

    def order_stop(self, execution_id: int, reason: Reason, values: Values | None) -> None:
        self.order = json.dumps([reason, values], ensure_ascii=False).encode()
        self.stopping = execution_id

    def interruption(self, execution_id: int) -> Outcome | None:
        if self.stopping != execution_id:
            return None
        reason, values = json.loads(self.order)
        return Outcome(Status.INTERRUPTED, Reason(reason), values)

    def is_taken(self) -> bool:
        try:
            return self.pid > 0 and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


class _Notices(ctypes.Structure):
    _fields_ = (
        ("draining", ctypes.c_bool),
        # The monotonic time up to which guarded runs may go on. Each ping moves it forward.
        ("lease", ctypes.c_double),
    )


class Board:
    """Make it before the pool forks."""

    def __init__(self, seats: int) -> None:
        self.notices = _Notices.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Notices)))
        memory = mmap.mmap(-1, ctypes.sizeof(Seat) * seats)
        self.seats = [Seat.from_buffer(memory, ctypes.sizeof(Seat) * index) for index in range(seats)]

    def busy(self) -> Iterator[Seat]:
        return (seat for seat in self.seats if seat.holds != IDLE and seat.is_taken())

    def free_seats(self) -> int:
        return len(self.seats) - sum(1 for _ in self.busy())

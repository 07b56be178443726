"""For how long runs that hold a gate may go on. docs/architecture.md has the timeline.

Each ping renews the lease. It is in memory that all of a worker's processes share, so each can enforce it
while the others are frozen.
"""

import ctypes
import mmap
import os
import time


class _Shared(ctypes.Structure):
    _fields_ = (("until", ctypes.c_double), ("margin", ctypes.c_double))


class Lease:
    """All times are monotonic. The margin lies between the lease's end and the executor being offline."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._shared = _Shared.from_buffer(mmap.mmap(descriptor, ctypes.sizeof(_Shared)))

    @classmethod
    def create(cls, margin: float) -> "Lease":
        descriptor = os.memfd_create("agenda-lease")
        os.ftruncate(descriptor, ctypes.sizeof(_Shared))
        lease = cls(descriptor)
        lease._shared.margin = margin
        return lease

    def renew(self, offline_at: float) -> None:
        self._shared.until = offline_at - self._shared.margin

    @property
    def until(self) -> float:
        """When the watchdog begins to stop guarded runs."""
        return float(self._shared.until)

    @property
    def has_ended(self) -> bool:
        return time.monotonic() > self.until

    @property
    def kill_processes_at(self) -> float:
        return self._into_the_margin(0.5)

    @property
    def kill_runner_at(self) -> float:
        return self._into_the_margin(0.7)

    @property
    def runners_act_at(self) -> float:
        """When a runner kills its guarded runs by itself. A watchdog that is awake has done so before."""
        return self._into_the_margin(0.8)

    def _into_the_margin(self, fraction: float) -> float:
        return float(self._shared.until + self._shared.margin * fraction)

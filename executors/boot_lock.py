"""A file in `home` that proves whether this server's previous boot is dead."""

import fcntl
import os
import time
from pathlib import Path
from uuid import UUID

import psutil

from executors.errors import Refused

# The processes of a worker that was just killed need a moment to go.
_LOCK_TIMEOUT = 5.0


class BootLock:
    """Every process of a worker inherits `descriptor`, so the lock is free only when the last has ended."""

    def __init__(self, home: Path, executor_uuid: UUID) -> None:
        self.descriptor = os.open(home / f"executor-{executor_uuid}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        # A copy of `home` is another file, and proves nothing about the boot that it names.
        self._inode = str(os.fstat(self.descriptor).st_ino)
        self._powered_on = str(round(psutil.boot_time()))
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while not self._try_to_lock():
            if time.monotonic() > deadline:
                os.close(self.descriptor)
                raise Refused(
                    f"The executor {executor_uuid} is already running on this machine, from {home}. "
                    "Stop it first, or give this one its own executor_uuid (AGENDA_EXECUTOR_UUID)."
                )
            time.sleep(0.05)

    def dead_boot(self) -> UUID | None:
        boot_id, inode, _ = self._recorded()
        return UUID(boot_id) if inode == self._inode else None

    def survived_a_power_on(self) -> bool:
        """Then this may be a copy of the whole disk, inodes and all, and the original still at work."""
        return self._recorded()[2] != self._powered_on

    def record(self, boot_id: UUID) -> None:
        line = f"{boot_id} {self._inode} {self._powered_on}\n".encode()
        os.pwrite(self.descriptor, line, 0)
        os.ftruncate(self.descriptor, len(line))
        os.fsync(self.descriptor)

    def _recorded(self) -> list[str]:
        words = os.pread(self.descriptor, 100, 0).decode(errors="replace").split()
        return words if len(words) == 3 else ["", "", ""]

    def _try_to_lock(self) -> bool:
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

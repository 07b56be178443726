"""Files in `home` that prove whether this server's earlier boots are dead."""

import fcntl
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import psutil

from executors.errors import Refused

# The processes of a worker that was just killed need a moment to go.
_LOCK_TIMEOUT = 5.0


class EarlierBoots(NamedTuple):
    """What the lock files prove."""

    dead: frozenset[UUID] = frozenset()
    # Of the dead, those from before a power-on. This may be a copy of the whole disk, inodes and all,
    # with the original still at work.
    maybe_copied: frozenset[UUID] = frozenset()
    # They run under the same `agenda up`, and take no new work once this boot does.
    living: frozenset[UUID] = frozenset()


class BootLock:
    """Every process of a worker inherits `descriptor`, so the lock is free only when the last has ended.

    Workers that live side by side after a reload have a file each, told apart by `index`.
    """

    def __init__(
        self, home: Path, executor_uuid: UUID, index: int = 0, other_indexes: Collection[int] = ()
    ) -> None:
        self._home, self._executor_uuid = home, executor_uuid
        self._powered_on = str(round(psutil.boot_time()))
        self._own = self._path(index)
        self.descriptor = os.open(self._own, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            self._wait_for_lock(self.descriptor)
            for path in self._other_files() - set(map(self._path, other_indexes)):
                with _opened(path) as descriptor:
                    self._wait_for_lock(descriptor)
            if not os.fstat(self.descriptor).st_size:
                self._reserve_room()
        except (Refused, OSError):
            os.close(self.descriptor)
            raise
        # Read now, since `record` writes over it.
        self._replaced = _recorded(self.descriptor)

    def earlier_boots(self) -> EarlierBoots:
        ended = [self._replaced]
        living: list[_Record | None] = []
        for path in self._other_files():
            with _opened(path) as descriptor:
                (ended if _try_to_lock(descriptor) else living).append(_recorded(descriptor))
        return EarlierBoots(
            dead=frozenset(record.boot_id for record in ended if record),
            maybe_copied=frozenset(
                record.boot_id for record in ended if record and record.powered_on != self._powered_on
            ),
            living=frozenset(record.boot_id for record in living if record),
        )

    def record(self, boot_id: UUID) -> None:
        line = f"{boot_id} {os.fstat(self.descriptor).st_ino} {self._powered_on}\n".encode()
        os.pwrite(self.descriptor, line, 0)
        os.ftruncate(self.descriptor, len(line))
        os.fsync(self.descriptor)

    def _reserve_room(self) -> None:
        """On a full disk, fail now. By `record`, a reload has already told the old worker to finish."""
        try:
            os.pwrite(self.descriptor, b"\n", 0)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._own)) from None

    def _path(self, index: int) -> Path:
        return self._home / f"executor-{self._executor_uuid}{f'.{index}' if index else ''}.lock"

    def _other_files(self) -> set[Path]:
        return set(self._home.glob(f"executor-{self._executor_uuid}*.lock")) - {self._own}

    def _wait_for_lock(self, descriptor: int) -> None:
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while not _try_to_lock(descriptor):
            if time.monotonic() > deadline:
                raise Refused(
                    f"The executor {self._executor_uuid} is already running on this machine, from "
                    f"{self._home}. Stop it first, or give this one its own executor_uuid "
                    "(AGENDA_EXECUTOR_UUID)."
                )
            time.sleep(0.05)


class _Record(NamedTuple):
    boot_id: UUID
    powered_on: str


def _recorded(descriptor: int) -> _Record | None:
    words = os.pread(descriptor, 100, 0).decode(errors="replace").split()
    # A copy of `home` is another file, and proves nothing about the boot that it names.
    if len(words) == 3 and words[1] == str(os.fstat(descriptor).st_ino):
        return _Record(UUID(words[0]), words[2])
    return None


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR)
    try:
        yield descriptor
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing would not do, if this process has forked meanwhile.
        os.close(descriptor)


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

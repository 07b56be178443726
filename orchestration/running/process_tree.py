"""The processes that a run has started, wherever they have gone.

Each inherits a mark in its environment, and a session. One that drops both, and whose parent has ended,
cannot be traced.
"""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from signal import SIGKILL
from uuid import UUID

import psutil

VARIABLE = "AGENDA_RUN"


def mark(boot_id: UUID, run_key: int | str) -> str:
    return f"{boot_id.hex}/{run_key}"


class Snapshot:
    """Every living process of the machine, read once for any number of runs."""

    def __init__(self, boot_id: UUID) -> None:
        self._by_mark: defaultdict[str, list[psutil.Process]] = defaultdict(list)
        self._unmarked_by_session: defaultdict[int, list[psutil.Process]] = defaultdict(list)
        self._by_parent: defaultdict[int, list[psutil.Process]] = defaultdict(list)
        self._living: set[psutil.Process] = set()
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                self._add(psutil.Process(pid), mark(boot_id, ""))

    def _add(self, process: psutil.Process, boots_prefix: str) -> None:
        with process.oneshot():
            if not is_alive(process):
                return
            parent = process.ppid()
        session, its_mark = os.getsid(process.pid), ""
        with suppress(psutil.AccessDenied):
            its_mark = process.environ().get(VARIABLE, "")
        self._living.add(process)
        self._by_parent[parent].append(process)
        if its_mark.startswith(boots_prefix):
            self._by_mark[its_mark].append(process)
        else:
            self._unmarked_by_session[session].append(process)

    @property
    def marks(self) -> Collection[str]:
        return list(self._by_mark)

    def find(
        self,
        marks: Iterable[str],
        sessions: Iterable[int],
        known: Iterable[psutil.Process] = (),
        spare: psutil.Process | None = None,
    ) -> set[psutil.Process]:
        """`known` were found earlier, and count even if the parent that led to them has ended since."""
        found = self._living.intersection(known)
        found.update(process for marked in marks for process in self._by_mark.get(marked, ()))
        found.update(
            process for session in sessions for process in self._unmarked_by_session.get(session, ())
        )
        found -= {spare}
        parents = list(found)
        while parents:
            children = set(self._by_parent.get(parents.pop().pid, ())) - found
            found |= children
            parents += children
        return found


def is_alive(process: psutil.Process) -> bool:
    """A process whose first thread has ended shows as a zombie while its other threads work on."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def send(processes: Iterable[psutil.Process], number: int) -> None:
    """The oldest first. A shell whose child died first might exit before its own signal ran its trap."""
    for process in sorted(processes, key=_birth):
        with suppress(psutil.Error):  # psutil checks that the id has not passed to another process.
            process.send_signal(number)


def _birth(process: psutil.Process) -> tuple[float, int]:
    with suppress(psutil.Error):
        return process.create_time(), process.pid
    return 0, process.pid


def kill(
    boot_id: UUID, marks: Collection[str] | None, sessions: Collection[int], timeout: float
) -> set[psutil.Process]:
    """Kill those with these marks, or with any of the boot's. Gives those that outlast the timeout."""
    deadline, left = time.monotonic() + timeout, set[psutil.Process]()
    while True:  # Until none is found, since one may fork meanwhile.
        snapshot = Snapshot(boot_id)
        left = snapshot.find(snapshot.marks if marks is None else marks, sessions, left)
        left = {process for process in left if process.pid != os.getpid()}
        send(left, SIGKILL)
        if not left or time.monotonic() > deadline:
            return left
        time.sleep(0.01)

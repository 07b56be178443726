"""The processes that a run has started, wherever they have gone.

Each inherits a mark in its environment, and the session of its pool process. One that drops both, and whose
parent has ended, cannot be traced. As a program, this kills all that a pool process has left behind.
"""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from uuid import UUID

import psutil

VARIABLE = "AGENDA_RUN"

_NAME = VARIABLE.encode()
_entry = ctypes.create_string_buffer(128)
_putenv = ctypes.CDLL(None).putenv


def mark(boot_id: UUID, pid: int, execution_id: int | str = "") -> str:
    """Without an execution, this is the start of every mark of that pool process."""
    return f"{boot_id.hex}/{pid}/{execution_id}/" if execution_id else f"{boot_id.hex}/{pid}/"


def pass_on(marked: str) -> None:
    """Put the mark in this process's environment. `os.environ` would leak it: libc keeps every value."""
    value = marked.encode()
    _entry.value = _NAME + b"=" + value
    _putenv(_entry)
    os.environ._data[_NAME] = value  # type: ignore[attr-defined]


def find(marked: str, session: int) -> list[psutil.Process]:
    found: dict[int, psutil.Process] = {}
    parents: dict[psutil.Process, int] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if pid in (session, os.getpid()) or process.status() == psutil.STATUS_ZOMBIE:
                continue
            parents[process] = process.ppid()
            its_mark = _mark_of(process)
            if its_mark.startswith(marked) or (not its_mark and os.getsid(pid) == session):
                found[pid] = process
    while below := [p for p, parent in parents.items() if parent in found and p.pid not in found]:
        found.update((process.pid, process) for process in below)
    return list(found.values())


def send(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):  # psutil checks that the id has not passed to another process.
            process.send_signal(number)


def kill(marked: str, session: int, patience: float = 2.0) -> None:
    """Looks again until none is left, since one may fork meanwhile."""
    deadline = time.monotonic() + patience
    while (left := find(marked, session)) and time.monotonic() < deadline:
        send(left, signal.SIGKILL)
        time.sleep(0.01)


def _mark_of(process: psutil.Process) -> str:
    try:
        return process.environ().get(VARIABLE, "")
    except psutil.AccessDenied:
        return ""


if __name__ == "__main__":
    kill(sys.argv[1], int(sys.argv[2]))

"""Ends the processes and removes the folders of a test run, also when that run is killed.

The janitor is a process of its own that reads what to clean from a pipe, and acts when the pipe closes.
It runs this file as a script, so this file imports nothing from the project.
"""

import atexit
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


class Family:
    """A process that we started in a session of its own, and all that came from it, orphans included."""

    def __init__(self, pid):
        self.leader = psutil.Process(pid)
        self._seen = {self.leader}

    def members(self):
        found = {process for process in self._seen if process.is_running()}
        pid = self.leader.pid
        # A number that has passed to a stranger no longer names our session.
        session = pid if self.leader.is_running() or not psutil.pid_exists(pid) else None
        for candidate in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getsid(candidate) == session:
                    found.add(psutil.Process(candidate))
        # Each search for children reads all of the machine's processes, so only the topmost members have one.
        pids = {process.pid for process in found}
        for process in list(found):
            with suppress(psutil.Error):
                if process.ppid() not in pids:
                    found.update(process.children(recursive=True))
        self._seen = found
        return sorted(filter(is_alive, found), key=lambda process: (process != self.leader, process.pid))

    def signal(self, number):
        """Signal every member, and then any that one of them forked meanwhile."""
        signalled = set()
        while fresh := [process for process in self.members() if process not in signalled]:
            for process in fresh:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
            signalled.update(fresh)

    def thaw(self):
        self._signal_those_seen(signal.SIGCONT)

    def kill(self):
        # Stopped first, so that none can react to another's death, as none could in a power cut.
        self.signal(signal.SIGSTOP)
        self._signal_those_seen(signal.SIGKILL)
        # The kernel wakes a frozen group whose parent has died, and one of those may have forked in time.
        self.signal(signal.SIGKILL)
        _wait_for_the_end(self._seen, 30)

    def end(self, farewell=None):
        """Kill, after a signal that lets a server return what outlives it, such as shared memory."""
        if farewell:
            self.members()
            self.thaw()
            with suppress(psutil.NoSuchProcess):
                self.leader.send_signal(farewell)
            _wait_for_the_end(self._seen, 5)
        self.kill()

    def _signal_those_seen(self, number):
        """At once, and not after a search."""
        for process in self._seen:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)


def _wait_for_the_end(processes, seconds):
    deadline = time.monotonic() + seconds
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def watch(family, farewell=None):
    _tell(["watch", family.leader.pid, farewell])


def forget(family):
    _tell(["forget", family.leader.pid])


def temporary_folder(purpose, parent=None):
    folder = Path(tempfile.mkdtemp(prefix=f"agenda-{purpose}-", dir=parent)).resolve()
    _tell(["remove", str(folder)])
    return folder


def _tell(order):
    os.write(_janitor().stdin.fileno(), json.dumps(order).encode() + b"\n")


@cache
def _janitor():
    janitor = subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    owner = os.getpid()

    @atexit.register
    def dismiss():
        if os.getpid() == owner:
            with suppress(subprocess.TimeoutExpired):
                janitor.communicate(timeout=30)

    return janitor


def _serve():
    families, folders = {}, []
    for line in sys.stdin:
        match json.loads(line):
            case ["watch", pid, farewell]:
                with suppress(psutil.NoSuchProcess):
                    families[pid] = Family(pid), farewell
            case ["forget", pid]:
                families.pop(pid, None)
            case ["remove", folder]:
                folders.append(folder)
    for family, farewell in reversed(families.values()):
        family.end(farewell)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _serve()

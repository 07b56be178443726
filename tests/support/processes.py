"""A real process that a test started, with its log and the ways to hurt it."""

import os
import signal
import subprocess
import time
from pathlib import Path

import psutil

from scheduler_project.processes.stop_signals import COPIES_WITHIN
from tests.support import janitor
from tests.support.log_pipe import LogPipe
from tests.support.waiting import wait_until


class Process:
    def __init__(self, command, log_path, *, farewell=None, piped=False, popen=subprocess.Popen, **options):
        """With `piped`, it writes its log to `log_pipe`, and not straight to the file."""
        self.command = [str(word) for word in command]
        self.log_path = Path(log_path)
        self._farewell = farewell
        self.log_path.touch()
        self.log_pipe = LogPipe(self.log_path) if piped else None
        with (
            Path(os.devnull).open() as nothing,
            os.fdopen(self.log_pipe.inlet, "wb") if piped else self.log_path.open("ab") as log,
        ):
            self._popen = popen(
                self.command, stdin=nothing, stdout=log, stderr=log, start_new_session=True, **options
            )
        self.pid = self._popen.pid
        self._family = janitor.Family(self.pid)
        janitor.watch(self._family, farewell)

    @property
    def log(self):
        """All that it and its children have written to standard output and error."""
        return self.log_path.read_text(errors="replace")

    @property
    def returncode(self):
        return self._popen.poll()

    @property
    def running(self):
        return self.returncode is None

    def tree(self):
        """The living psutil processes that came from this one, itself first, orphans included."""
        return self._family.members()

    def child(self, role):
        """The topmost process below `agenda up` that has this role (web, worker, beat), or None."""
        below = psutil.Process(self.pid).children()
        return next((child for child in below if janitor.is_alive(child) and role in child.cmdline()), None)

    def signal(self, number=signal.SIGTERM):
        """Signal this process alone."""
        self.tree()  # Remembers its children, which may be orphans in a moment.
        self._popen.send_signal(number)

    def kill(self):
        """kill -9 of the whole tree at once, as when the machine dies."""
        self._family.kill()
        self._popen.wait()

    def freeze(self):
        self._family.signal(signal.SIGSTOP)

    def thaw(self):
        self._family.thaw()

    def wait(self, timeout=60):
        """Wait for it to exit, and return its status."""
        wait_until(lambda: not self.running, timeout, lambda: f"{self} is still running:\n{self.log}")
        return self.returncode

    def signal_with_a_copy(self):
        """As under `make`, which passes on what its group got. Two of one number would be merged."""
        for number in (signal.SIGSTOP, signal.SIGINT, signal.SIGTERM, signal.SIGCONT):
            self.signal(number)

    def stop_at_once(self, number):
        """For one that is draining. Gives its status."""
        time.sleep(COPIES_WITHIN)
        os.killpg(self.pid, number)
        return self.wait()

    def stop(self, timeout=60):
        """SIGTERM, and the status that it then exits with."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def wait_until(self, condition, timeout=60, message="the condition did not come true"):
        """As `wait_until`, but fails at once, with the log, if the process exits first."""

        def holds():
            was_running = self.running
            value = condition()
            assert value or was_running, f"{self} exited with {self.returncode}; {message}:\n{self.log}"
            return value

        return wait_until(holds, timeout, lambda: f"{message}:\n{self.log}")

    def wait_for_log(self, text, timeout=60, *, count=1):
        self.wait_until(lambda: self.log.count(text) >= count, timeout, f"{text!r} is not in the log")

    def close(self):
        if self.log_pipe:
            self.log_pipe.resume()
        self._family.end(self._farewell)
        self._popen.wait()
        janitor.forget(self._family)

    def __repr__(self):
        return f"<{' '.join([Path(self.command[0]).name, *self.command[1:4]])}, pid {self.pid}>"

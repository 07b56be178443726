"""One child of `agenda up`."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

# Leads the role's process group, and kills that group when its input closes: when the role has ended,
# or when the supervisor has, even by kill -9.
_GUARD = "trap '' HUP INT QUIT TERM; read -r _; kill -s KILL 0"


class RoleProcess:
    """`agenda ROLE` in a process group of its own, so that Ctrl-C reaches the supervisor alone.

    `module` is another module to run in its place, with its arguments.
    """

    def __init__(self, role: str, module: Sequence[str] = (), pass_fds: Sequence[int] = ()) -> None:
        self.role = role
        self.started_at = time.monotonic()
        self._guard = subprocess.Popen(["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, process_group=0)
        # With -P, a health.py or the like in the working folder cannot shadow our packages.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", *(module or ["scheduler_project", role])],
            stdin=subprocess.DEVNULL,
            process_group=self._guard.pid,
            pass_fds=pass_fds,
        )
        self.pid = self._process.pid

    def status(self) -> int | None:
        """None while it runs; negative for the signal that killed it."""
        return self._process.poll()

    def wait(self, timeout: float | None = None) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self.status()

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def close(self) -> None:
        """Kill whatever is left of it, so that no orphan keeps its port."""
        self._process.kill()
        self._guard.communicate()
        self._process.wait()

"""No command outlives its worker, even one killed with -9.

Beside the worker waits a shell, reading a pipe that only the main process can write to. When the pipe closes,
the shell runs this module as a program, which kills whatever that boot has started.
"""

import os
import subprocess
import sys
from collections.abc import Set
from contextlib import suppress
from uuid import UUID

from orchestration.running import process_tree

_WAIT = "trap '' HUP INT TERM; read -r _ || exec \"$@\""
_KILL_TIMEOUT = 2.0


class Lifeline:
    def __init__(self, boot_id: UUID, boot_lock: int) -> None:
        """It holds `boot_lock` too, so that the boot counts as dead only once its commands are."""
        self._boot_id = boot_id
        self._boot_lock = boot_lock
        self._sessions_file = os.memfd_create("agenda-sessions")
        self._sessions: Set[int] = set()
        self._dismissed = False
        self._shell = self._start()
        os.register_at_fork(after_in_child=self._let_go)

    def note_sessions(self, sessions: Set[int]) -> None:
        """A process that has cleared its environment can be traced only by its session."""
        if sessions != self._sessions:
            self._sessions = sessions
            os.pwrite(self._sessions_file, f"{' '.join(map(str, sessions))}\n".encode(), 0)

    def dismiss(self) -> None:
        """Leave alone what still lives when the worker ends. For one that has finished all of its runs."""
        self._dismissed = True
        assert self._shell.stdin is not None
        with suppress(OSError):
            self._shell.stdin.write(b"\n")

    def restart_if_dead(self) -> None:
        if self._shell.poll() is not None and not self._dismissed:
            self._let_go()
            self._shell = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        descriptors = [self._sessions_file, self._boot_lock]
        sweep = [sys.executable, "-P", "-m", __name__, self._boot_id.hex, *map(str, descriptors)]
        return subprocess.Popen(
            ["/bin/sh", "-c", _WAIT, "agenda-lifeline", *sweep],
            stdin=subprocess.PIPE,
            bufsize=0,
            pass_fds=descriptors,
            start_new_session=True,
        )

    def _let_go(self) -> None:
        if self._shell.stdin:
            self._shell.stdin.close()


def _sweep(boot_id: UUID, sessions_file: int, boot_lock: int) -> None:
    sessions = list(map(int, os.pread(sessions_file, 1 << 20, 0).partition(b"\n")[0].split()))
    if left := process_tree.kill(boot_id, None, sessions, _KILL_TIMEOUT):
        # Without this proof of the boot's death, its runs keep their gates until it is offline.
        os.ftruncate(boot_lock, 0)
        pids = ", ".join(str(process.pid) for process in left)
        print(
            f"Agenda's worker has ended, and could not kill these processes of its jobs: {pids}",
            file=sys.stderr,
        )


if __name__ == "__main__":
    _sweep(UUID(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))

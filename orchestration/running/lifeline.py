"""No command outlives its worker, even one killed with -9.

Beside each pool process waits a shell, reading a pipe that only that process can write to. When the pipe
closes, the shell kills whatever the process has started.
"""

import os
import subprocess
import sys
from uuid import UUID

from orchestration.running import process_tree

_WAIT = "trap '' HUP INT TERM; read -r _; exec \"$@\""


class Lifeline:
    def __init__(self, boot_id: UUID, boot_lock: int) -> None:
        """It holds `boot_lock` too, so that the boot counts as dead only once its commands are."""
        pid = os.getpid()
        sweep = [sys.executable, "-P", process_tree.__file__, process_tree.mark(boot_id, pid), str(pid)]
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT, "agenda-lifeline", *sweep],
            stdin=subprocess.PIPE,
            env={**os.environ, process_tree.VARIABLE: "lifeline"},
            pass_fds=[boot_lock],
            process_group=0,
        )
        os.register_at_fork(after_in_child=self._let_go)

    def _let_go(self) -> None:
        if self._shell.stdin:
            self._shell.stdin.close()

"""A site's `Scheduler` in a process that stays up, which spares a test many starts of the CLI."""

import json
import signal
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

from tests.support.fork_server import Forked
from tests.support.waiting import wait_until


class Remote:
    """`remote.history("a")` calls that method. Views come back with attributes, and times as text."""

    def __init__(self, site):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._lines = ours.makefile("rw", encoding="utf-8")
            streams = {"stdin": theirs, "stdout": theirs, "stderr": sys.__stderr__}
            script = Path(__file__).with_name("remote_main.py")
            self._process = Forked([script], cwd=site.folder, env=site.env, **streams)

    def __getattr__(self, method):
        def call(*args, **keys):
            print(json.dumps([method, args, keys]), file=self._lines, flush=True)
            line = self._lines.readline()
            result, refusal = json.loads(line, object_hook=lambda fields: SimpleNamespace(**fields))
            assert refusal is None, refusal
            return result

        return call

    def when(self, execution_id, *statuses):
        """The execution, once it has one of these statuses or, with none given, once it has ended."""

        def reached():
            view = self.execution(execution_id)
            return view if (view.status in statuses if statuses else view.finished_at) else None

        return wait_until(reached, message=lambda: self.execution(execution_id))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.send_signal(signal.SIGKILL)
        self._process.wait()
        self._lines.close()

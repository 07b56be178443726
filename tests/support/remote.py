"""A site's `Scheduler` in a process that stays up, which spares a test many starts of the CLI."""

import json
import subprocess
import sys
from types import SimpleNamespace

from tests.support.waiting import wait_until

_SERVE = """
import json, sys
from pydantic_core import to_json
from scheduler_project import Refused, Scheduler
for line in sys.stdin:
    method, args, keys = json.loads(line)
    try:
        answer = [getattr(Scheduler(), method)(*args, **keys), None]
    except Refused as error:
        answer = [None, str(error)]
    print(to_json(answer).decode(), flush=True)
"""


class Remote:
    """`remote.history("a")` calls that method. Views come back with attributes, and times as text."""

    def __init__(self, site):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SERVE], cwd=site.folder, env=site.env, **pipes
        )

    def __getattr__(self, method):
        def call(*args, **keys):
            print(json.dumps([method, args, keys]), file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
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
        self._process.kill()
        self._process.communicate()

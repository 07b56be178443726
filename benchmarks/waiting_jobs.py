"""Requests, commands and Python jobs that note their start, and then only wait."""

import json
import os
import re
import shlex
import shutil
import sys
import time

from benchmarks.systems import Agenda
from benchmarks.systems.system import PROGRAMS
from tests.support.janitor import temporary_folder
from tests.support.processes import Process

SECONDS = 10

_ENDED = """
SELECT status, reason, count(*), min(reason_values::text) FROM orchestration_execution
WHERE scheduled_at = to_timestamp(%(due)s) AND job_name = ANY(%(names)s) AND finished_at IS NOT NULL
GROUP BY status, reason
"""


def figures_of(fired):
    """A command takes less than a clock tick, so the time of all of them would count as other programs'."""
    return {name: value for name, value in fired.figures().items() if name != "foreign_cores"}


class WaitingJobs:
    """Starts the receiver that stamps them, which ends together with `system`."""

    def __init__(self, system):
        self._system = system
        folder = temporary_folder("pipe")
        system.cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        pipe = folder / "started"
        os.mkfifo(pipe)
        # A command that runs as another user writes to it too.
        folder.chmod(0o711)
        pipe.chmod(0o622)
        program = [sys.executable, PROGRAMS / "receiver.py", pipe, SECONDS]
        receiver = Process(program, system.folder / "receiver.log", env=system.environment())
        system.cleanup.callback(receiver.close)
        system.instruments.append(receiver)
        port = receiver.wait_until(lambda: re.search(r"listening on (\d+)\n", receiver.log))[1]
        self._url = f"http://127.0.0.1:{port}"
        self._command = f'echo "$JOB_NAME" > {shlex.quote(str(pipe))}; exec sleep {SECONDS}'
        system.variables |= {"BENCH_URL": self._url, "BENCH_COMMAND": self._command}

    def define(self, kind, count):
        """Make the jobs, with no trigger yet, and return them as a volley that is due all at once."""
        names = [f"{kind}-{number}" for number in range(count)]
        if isinstance(self._system, Agenda):  # A peer's job tells what to do by its name.
            jobs = [{"name": name, **self._keys(kind, name)} for name in names]
            self._system.site.apply(json.dumps({"jobs": jobs}))
        return dict.fromkeys(names, 0)

    def is_command(self, process):
        """Whether this psutil process is a job's own shell, or the `sleep` that it became."""
        words = process.cmdline()
        return any(word.endswith(self._command) for word in words) or words == ["sleep", str(SECONDS)]

    def await_successes(self, fired):
        """Wait until the volley's runs have ended or are overdue, and count those that succeeded."""
        names, deadline = list(fired.lateness), fired.due + fired.cap + SECONDS
        while True:
            ended = self._system.sql(_ENDED, due=fired.due, names=names)
            if sum(count for _, _, count, _ in ended) >= len(names) or time.time() > deadline:
                break
            time.sleep(0.5)
        for status, reason, count, example in ended:
            if status != "SUCCESS":
                print(f"  {count:,} ended as {status}: {reason} {example or ''}", flush=True)
        return sum(count for status, _, count, _ in ended if status == "SUCCESS")

    def _keys(self, kind, name):
        return {
            "requests": {"http": f"{self._url}/{name}"},
            "commands": {"command": self._command},
            "commands-as-user": {"command": self._command, "user": "nobody", "cwd": "/"},
            "python": {"python": "stamp_and_wait", "args": [SECONDS]},
        }[kind]

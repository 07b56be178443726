"""Runs a shell command, and keeps what it prints."""

import codecs
import os
import pwd
import select
import signal
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from django.conf import settings

from executors.errors import Refused
from orchestration.running import process_tree
from orchestration.running.assignment import Assignment
from orchestration.running.output import Output
from orchestration.states import Outcome, Reason, Status

# Celery leaves these for its own children.
_CELERYS_OWN = ("CELERY_", "_MP_FORK_", "celery_dummy_proxy")
_PIPE_READS = 20


class Commands:
    """Made when the pool process starts, so that no Python job can change what later commands inherit."""

    def __init__(self) -> None:
        config = settings.AGENDA
        secret = {*config.secrets, config.database_url, config.broker_url}
        self._folder = Path.cwd()
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if name not in config.own_variables
            and not name.startswith(_CELERYS_OWN)
            # A password that is also the account's name must not take USER away.
            and (value not in secret or name in ("USER", "LOGNAME"))
        }

    def run(self, assignment: Assignment) -> Outcome:
        with ExitStack() as cleanup:
            try:
                process = cleanup.enter_context(self._start(assignment, cleanup))
            except (OSError, ValueError, Refused) as error:
                return assignment.failure(Reason.COULD_NOT_START, str(error))
            _copy_output(process, assignment.recording.output)
        code = process.returncode
        if code < 0:
            name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
            return Outcome(Status.FAIL, Reason.SIGNALLED, {"signal": name}, code)
        if code:
            return Outcome(Status.FAIL, Reason.EXIT_CODE, {"code": code}, code)
        return Outcome(Status.SUCCESS, Reason.COMPLETED, None, 0)

    def _start(self, assignment: Assignment, cleanup: ExitStack) -> subprocess.Popen[bytes]:
        options = assignment.run.options
        own = assignment.with_secrets(options.get("env", {}))
        identity, account = _account(options.get("user"))
        environment = {**self._environment, **account, **own, **_about(assignment)}
        stdin: Any = subprocess.DEVNULL
        if options.get("stdin"):
            # A file, since a pipe would block on a command that does not read.
            stdin = cleanup.enter_context(TemporaryFile())  # noqa: SIM115
            stdin.write(options["stdin"].encode())
            stdin.seek(0)
        folder = options.get("cwd", "")
        if folder == "~" or folder.startswith("~/"):
            folder = environment.get("HOME", str(Path.home())) + folder[1:]
        return subprocess.Popen(
            [own.get("SHELL", "/bin/sh"), "-c", assignment.run.target],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=self._folder / folder,
            env=environment,
            process_group=0,  # So that a script's `kill 0` spares the pool process.
            **identity,
        )


def _about(assignment: Assignment) -> Mapping[str, str]:
    run = assignment.run
    return {
        "JOB_NAME": run.job_name,
        "JOB_COMPANY": run.company,
        "JOB_EXECUTION_ID": str(run.id),
        "JOB_SCHEDULED_AT": run.scheduled_at.isoformat(),
        "JOB_ATTEMPT": str(run.attempt),
        "JOB_EXECUTOR": assignment.boot.name,
        process_tree.VARIABLE: process_tree.mark(assignment.boot.id, os.getpid(), run.id),
        **({"TRACEPARENT": assignment.traceparent} if assignment.traceparent else {}),
    }


def _account(user: str | None) -> tuple[dict[str, Any], dict[str, str]]:
    """Popen's arguments, and the environment, for running as that user."""
    if not user:
        return {}, {}
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        raise Refused(f"this server has no user {user!r}.") from None
    environment = {"HOME": account.pw_dir, "USER": user, "LOGNAME": user}
    if account.pw_uid == os.geteuid():
        return {}, environment
    if os.geteuid() != 0:
        raise Refused(f"only a worker that runs as root can run a command as {user!r}.")
    groups = os.getgrouplist(user, account.pw_gid)
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}, environment


def _copy_output(process: subprocess.Popen[bytes], output: Output) -> None:
    """Until the command ends. What it left running in the background may hold the pipe open for ever."""
    assert process.stdout is not None
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    pipe = select.poll()
    pipe.register(process.stdout, select.POLLIN)
    reads_left = _PIPE_READS
    while reads_left:
        ended = process.poll() is not None
        reads_left -= ended
        if pipe.poll(0 if ended else 100):
            if not (data := os.read(process.stdout.fileno(), 65536)):
                break
            output.write(decoder.decode(data))
        elif ended:
            break
    output.write(decoder.decode(b"", final=True))

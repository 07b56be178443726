"""Starts an `agenda` command in a fork of a process that has imported what needs no settings.

That is half of what a start costs. The command still has a process, an environment and a folder of its own,
and reads its settings and sets Django up by itself. See `fork_server_main` for the other end.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

# Python or a library reads these when it starts, so each set of values has a server of its own.
_READ_AT_THE_START = ("PYTHON", "LANG", "LC_", "OTEL_PROPAGATORS")


class Forked:
    """As much of `subprocess.Popen` as the tests use. The program is a Python script."""

    def __init__(self, command, *, stdin, stdout, stderr, cwd, env, start_new_session=False):
        self.args = [str(word) for word in command]
        self.returncode = None
        server = _server(frozenset(item for item in env.items() if item[0].startswith(_READ_AT_THE_START)))
        self._answers, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            socket.send_fds(server, [b"."], [one.fileno() for one in (theirs, stdin, stdout, stderr)])
        self._answers.send(json.dumps([self.args, str(cwd), env, start_new_session]).encode())
        self.pid = int(self._answers.recv(32))

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._answers], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._answers:
                self.returncode = int(self._answers.recv(32))
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def run(command, *, cwd, env, input, timeout):
    """As `subprocess.run` with `capture_output` and `text`."""
    with ExitStack() as cleanup:
        stdin, stdout, stderr = (cleanup.enter_context(TemporaryFile("w+")) for _ in range(3))
        stdin.write(input)
        stdin.seek(0)
        process = Forked(command, stdin=stdin, stdout=stdout, stderr=stderr, cwd=cwd, env=env)
        cleanup.callback(process.send_signal, signal.SIGKILL)
        status = process.wait(timeout)
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(process.args, status, stdout.read(), stderr.read())


@cache
def _server(variables):
    """Its socket. It ends when that is closed, so at the latest with this process."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    room_for_a_command_line = " " * 500
    script = [sys.executable, "-P", Path(__file__).with_name("fork_server_main.py"), room_for_a_command_line]
    with theirs:
        _servers.append(
            subprocess.Popen(script, stdin=theirs, stdout=subprocess.DEVNULL, env=dict(variables))
        )
    return ours


_servers = []  # A Popen that is dropped while its process runs gives a warning.

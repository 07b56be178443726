"""Runs an `agenda` command in a fork of a process that has imported the libraries, at half the cost.

The command still has a process, an environment and a folder of its own, and imports all of Agenda itself.
The server runs this file as a script, so this file imports nothing from the project.
"""

import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import cache
from importlib import import_module
from tempfile import TemporaryFile

# None of them reads Django's settings or a variable of Agenda's when it is imported.
LIBRARIES = (
    *("click", "cronsim", "cryptography.fernet", "psycopg", "rich.console", "rich.table", "yaml"),
    *("celery.app.base", "celery.schedules", "celery.signals", "kombu.connection"),
    *("django.contrib.admin", "django.db.migrations", "django.test"),
    *("pydantic.fields", "pydantic.main", "pydantic.type_adapter"),
)
# Python reads these when it starts, so each set of values has a server of its own.
_READ_AT_THE_START = ("PYTHON", "LANG", "LC_")


def run(command, *, cwd, env, input, timeout):
    """As `subprocess.run` with `capture_output` and `text`. The program is a Python script."""
    command = [str(word) for word in command]
    server = _server(frozenset(item for item in env.items() if item[0].startswith(_READ_AT_THE_START)))
    with ExitStack() as cleanup:
        stdin, stdout, stderr = streams = [cleanup.enter_context(TemporaryFile("w+")) for _ in range(3)]
        stdin.write(input)
        stdin.seek(0)
        ours, theirs = map(cleanup.enter_context, socket.socketpair())
        socket.send_fds(server, [b"."], [one.fileno() for one in (theirs, *streams)])
        theirs.close()
        ours.settimeout(timeout)
        ours.sendall(json.dumps([command, str(cwd), env]).encode() + b"\n")
        answers = cleanup.enter_context(ours.makefile())
        pid = int(answers.readline())
        try:
            status = int(answers.readline())
        except BaseException:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            raise
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())


@cache
def _server(variables):
    """Its socket. It ends when that is closed, so at the latest with this process."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        script = [sys.executable, "-P", __file__]
        _servers.append(
            subprocess.Popen(script, stdin=theirs, stdout=subprocess.DEVNULL, env=dict(variables))
        )
    return ours


_servers = []  # A Popen that is dropped while its process runs gives a warning.


def _serve():
    """Returns in each command's own process, with its command line."""
    gc.disable()
    for library in LIBRARIES:
        import_module(library)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Leaves no zombies.
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if os.fork() == 0:
                break
            for descriptor in descriptors:
                os.close(descriptor)
        else:
            sys.exit()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return _fork_command(*descriptors)


def _fork_command(client, *streams):
    """This process stays behind, to tell the client the command's pid, and then its status."""
    with socket.socket(fileno=client) as connection, connection.makefile() as request:
        command, cwd, env = json.loads(request.readline())
        if pid := os.fork():
            with suppress(OSError):
                connection.sendall(b"%d\n" % pid)
                connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    return command


if __name__ == "__main__":
    sys.argv = _serve()
    runpy.run_path(sys.argv[0], run_name="__main__")

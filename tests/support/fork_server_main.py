"""The process from which `fork_server` forks. It runs as a script.

An `agenda up` that is forked here forks its roles in turn, where it would start a new Python for each. All
start afresh in the tests of the wheel and of `make run`, in the chaos run and in the benchmarks.
"""

import ctypes
import gc
import json
import logging
import os
import runpy
import signal
import socket
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

# None of them reads Django's settings or a variable of Agenda's when it is imported.
_PRELOADED = (
    *("cffi.cparser", "click", "cryptography.fernet", "filelock", "psutil", "psycopg", "redis", "yaml"),
    *("rich.console", "rich.table", "opentelemetry.trace", "opentelemetry.propagate"),
    *("celery.apps.worker", "celery.beat", "celery.bin.celery", "celery.concurrency.prefork"),
    *("django.contrib.admin", "django.db.backends.postgresql.base", "django.db.migrations.executor"),
    *("django.test", "scheduler_project.config", "triggers.specs", "triggers.jobfile"),
)
_OF_THE_SUPERVISOR = ("scheduler_project.cli", "scheduler_project.processes")
_Popen = subprocess.Popen


def _serve():
    """Returns in each command's own process, with its command line."""
    gc.disable()
    for module in _PRELOADED:
        import_module(module)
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
    with socket.socket(fileno=client) as connection:
        command, cwd, env, start_new_session = json.loads(connection.recv(1 << 20))
        if pid := os.fork():
            _report_the_end(pid, connection, streams)
        if start_new_session:
            os.setsid()
        connection.send(b"%d" % os.getpid())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(cwd)
    _take_on([sys.executable, *command], env)
    return command


def _report_the_end(pid, connection, streams):
    """The command stays a zombie until the client has read its status, so its pid is not given out again."""
    for stream in streams:
        os.close(stream)
    ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    with suppress(OSError):
        connection.send(b"%d" % (ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status))
        connection.recv(1)
    os.waitpid(pid, 0)
    os._exit(0)


def _take_on(command_line, env):
    """The command line is written where `ps` and psutil read it."""
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:47])
    words = b"\0".join(map(os.fsencode, command_line))
    ctypes.memmove(start, words[: end - start - 1].ljust(end - start, b"\0"), end - start)


class _ForkingRoles(_Popen):
    """For `python -P -m MODULE` of this environment, the child runs the module and never reaches its exec."""

    def __init__(self, args, **options):
        if list(args[1:3]) == ["-P", "-m"] and Path(args[0]).parent == Path(sys.executable).parent.resolve():
            become = partial(_become, [str(word) for word in args], options["env"], options["pass_fds"])
            options.update(preexec_fn=become, restore_signals=False)
        super().__init__(args, **options)


def _become(args, env, kept_descriptors):
    """Drops what an exec would have dropped of the supervisor, and ends as a Python program does."""
    subprocess.Popen = _Popen
    _take_on(args, env)
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGCHLD, signal.SIGHUP):
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.freeze()  # Or a socket of the supervisor's, once collected, would close its number a second time.
    for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2, *kept_descriptors}:  # noqa: PTH208
        with suppress(OSError):
            os.close(descriptor)
    logging.root.handlers.clear()
    logging.root.setLevel(logging.WARNING)
    for name in [name for name in sys.modules if name.startswith(_OF_THE_SUPERVISOR)]:
        del sys.modules[name]
    sys.path_importer_cache.clear()
    sys.argv = args[3:]
    status = 0
    try:
        runpy.run_module(args[3], run_name="__main__", alter_sys=True)
    except SystemExit as end:
        status = end.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    ctypes.pythonapi.Py_Exit(status)


if __name__ == "__main__":
    sys.argv = _serve()
    if sys.argv[1:2] == ["up"]:
        subprocess.Popen = _ForkingRoles
    runpy.run_path(sys.argv[0], run_name="__main__")

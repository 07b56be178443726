"""Leads what a Python job's subprocesses print to its run's output, where secrets are masked.

Each gets a pipe in the place of the worker's log. This process's own descriptors 1 and 2 are left alone.
If they were a pipe, C code that filled it while holding the GIL would hang, and a crash's message be lost.
"""

import codecs
import os
import select
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import wraps
from typing import Any

from orchestration.running.launching import discard_the_rest
from orchestration.running.output import Output

_PIPE_SIZE = 65536


def intercept(new_pipe: Callable[[], AbstractContextManager[int | None]]) -> Callable[[], None]:
    """Wraps `subprocess.Popen`, which asyncio and `os.popen` use too, and `os.system`. Gives the way back.

    `new_pipe` is asked for each process that would write to the log. With None, it still does.
    """
    start, system = subprocess.Popen.__init__, os.system
    logs = {descriptor: _file_of(descriptor) for descriptor in (1, 2)}

    def is_the_log(stream: Any, default: int) -> bool:
        """Not if the job has pointed the descriptor at a file of its own."""
        descriptor = default if stream is None else stream if isinstance(stream, int) else stream.fileno()
        return descriptor in logs and _file_of(descriptor) == logs[descriptor]

    @wraps(start)
    def start_with_a_pipe(
        self: Any,
        args: Any,
        bufsize: int = -1,
        executable: Any = None,
        stdin: Any = None,
        stdout: Any = None,
        stderr: Any = None,
        *others: Any,
        **options: Any,
    ) -> None:
        to_the_log = is_the_log(stdout, 1), is_the_log(stderr, 2)
        with new_pipe() if any(to_the_log) else nullcontext() as pipe:
            if pipe is not None:
                stdout, stderr = pipe if to_the_log[0] else stdout, pipe if to_the_log[1] else stderr
            start(self, args, bufsize, executable, stdin, stdout, stderr, *others, **options)

    @wraps(system)
    def system_by_popen(command: Any) -> int:
        code = subprocess.Popen(os.fspath(command), shell=True, close_fds=False).wait()
        return -code if code < 0 else code << 8  # A wait status.

    def put(popens: Any, systems: Any) -> None:
        subprocess.Popen.__init__, os.system = popens, systems  # type: ignore[method-assign]

    put(start_with_a_pipe, system_by_popen)
    return lambda: put(start, system)


def _file_of(descriptor: int) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.fstat(descriptor)
        return status.st_dev, status.st_ino
    return None


class Subprocesses:
    """The pipes of one run, and the thread that reads them."""

    def __init__(self, output: Output, mark: str) -> None:
        self._output = output
        self._mark = mark
        self._pipes: dict[int, _Pipe] = {}
        self._closed = self._reading = False
        # A second lock could deadlock with this one, in a signal handler that prints.
        self._lock = output.lock
        self._pipe_closed = threading.Condition(self._lock)
        self._readable, self._wake = select.epoll(), os.eventfd(0)
        self._readable.register(self._wake, select.EPOLLIN)
        self.thread = threading.Thread(target=self._keep_reading, name="subprocesses", daemon=True)
        self.thread.start()

    @contextmanager
    def new_pipe(self) -> Iterator[int]:
        """Gives its writing end, for as long as it takes to start a process."""
        reading, writing = os.pipe()
        try:
            os.set_blocking(reading, False)
            with self._lock:
                self._readable.register(reading, select.EPOLLIN)
                self._pipes[reading] = _Pipe(reading, self._output)
            yield writing
        finally:
            os.close(writing)

    def catch_up(self) -> None:
        """Takes all that was written until now, so that it stands before what the job prints next."""
        with self._lock:
            if self._reading or not self._pipes:  # A signal handler may print in the middle of this.
                return
            try:
                self._reading = True
                for descriptor, _ in self._readable.poll(0):
                    if (pipe := self._pipes.get(descriptor)) and not pipe.read():
                        self._drop(descriptor)
            finally:
                self._reading = False

    def wait(self, timeout: float) -> None:
        """Until those that have been started so far have closed their pipes."""
        with self._lock:
            pipes = set(self._pipes.values())
            self._pipe_closed.wait_for(lambda: pipes.isdisjoint(self._pipes.values()), timeout)

    def close(self) -> None:
        """What is left in the background lives on, and its further output is discarded."""
        with self._lock:
            self.catch_up()
            for descriptor in list(self._pipes):
                discard_the_rest(descriptor, self._mark)
                self._drop(descriptor)
            self._closed = True
        os.eventfd_write(self._wake, 1)
        self.thread.join()
        os.close(self._wake)
        self._readable.close()

    def _drop(self, descriptor: int) -> None:
        pipe = self._pipes.pop(descriptor)
        self._readable.unregister(descriptor)
        pipe.close()
        self._pipe_closed.notify_all()

    def _keep_reading(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # They are for the job's thread.
        while not self._closed:
            self._readable.poll()
            self.catch_up()


class _Pipe:
    def __init__(self, descriptor: int, output: Output) -> None:
        self._descriptor = descriptor
        self._output = output
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        # Kept here, since another writer's text could come between the two halves of a secret.
        self._held = ""

    def read(self) -> bool:
        """False at the pipe's end. The first read empties it, and the second may find that end."""
        with suppress(BlockingIOError):
            for _ in range(2):
                if not (data := os.read(self._descriptor, _PIPE_SIZE)):
                    return False
                text, self._held = self._output.cleaned_so_far(self._held + self._decoder.decode(data))
                self._output.write(text)
        return True

    def close(self) -> None:
        self._output.write(self._held + self._decoder.decode(b"", final=True))
        os.close(self._descriptor)

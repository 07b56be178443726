"""Reads what a Python job's subprocesses print into its run's output, where secrets are masked."""

import codecs
import os
import select
import signal
import subprocess
import threading
import time
import weakref
from collections import deque
from contextlib import suppress

from orchestration.running.launching import discard_the_rest
from orchestration.running.output import Output

_PIPE_SIZE = 65536
# A signal handler may print while its thread holds the output's lock, and would else wait for ever.
_CATCH_UP_TIMEOUT = 5.0

# The readers of what earlier runs left in the background, until they are reaped.
_discarding: list[subprocess.Popen[bytes]] = []


class Subprocesses:
    """The pipes of one run. A thread of its own reads them, since a stop may interrupt the job's anywhere."""

    def __init__(self, output: Output, mark: str) -> None:
        self._output = output
        self._mark = mark
        self._pipes: dict[int, _Pipe] = {}
        # Each of these is released once all that was written before it came has been read.
        self._catching_up: deque[threading.Lock] = deque()
        self._closing = self._reading = False
        self._wake = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        weakref.finalize(self, os.close, self._wake).atexit = False
        self.thread = threading.Thread(target=self._keep_reading, name="subprocesses", daemon=True)
        self.thread.start()
        output.before_each_write = self._catch_up

    def new_pipe(self) -> int:
        """Gives its writing end, which the caller closes."""
        reading, writing = os.pipe()
        self._pipes[reading] = _Pipe(reading, self._output)
        os.eventfd_write(self._wake, 1)
        return writing

    def wait(self, timeout: float) -> None:
        """Until those that have been started so far have closed their pipes."""
        pipes, deadline = self._pipes.copy().values(), time.monotonic() + timeout
        while not all(pipe.closed for pipe in pipes) and time.monotonic() < deadline:
            time.sleep(0.01)

    def close(self) -> None:
        """What is left in the background lives on, and its further output is discarded."""
        self._output.before_each_write = None
        self._closing = True
        os.eventfd_write(self._wake, 1)
        self.thread.join()
        _discarding[:] = [reader for reader in _discarding if reader.poll() is None]
        while self._pipes:
            descriptor, pipe = self._pipes.popitem()
            if reader := discard_the_rest(descriptor, self._mark):
                _discarding.append(reader)
            pipe.flush()
            pipe.close()

    def _catch_up(self) -> None:
        """So that what they have written stands before what the job prints next."""
        is_behind = self._pipes and (self._readable(0) or self._reading)
        if is_behind and threading.get_ident() != self.thread.ident and self.thread.is_alive():
            done = threading.Lock()
            done.acquire()
            self._catching_up.append(done)
            os.eventfd_write(self._wake, 1)
            done.acquire(timeout=_CATCH_UP_TIMEOUT)

    def _keep_reading(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # They are for the job's thread.
        last = False
        while not last:
            if self._wake in self._readable(None, self._wake):
                os.eventfd_read(self._wake)
            self._reading, last, waiting = True, self._closing, len(self._catching_up)
            for descriptor in self._readable(0):
                if not self._pipes[descriptor].read():
                    self._pipes.pop(descriptor).close()
            self._reading = False
            for _ in range(waiting):
                self._catching_up.popleft().release()

    def _readable(self, timeout: int | None, *others: int) -> list[int]:
        poller = select.poll()
        for descriptor in (*self._pipes.copy(), *others):
            poller.register(descriptor, select.POLLIN)
        return [descriptor for descriptor, _ in poller.poll(timeout)]


class _Pipe:
    def __init__(self, descriptor: int, output: Output) -> None:
        os.set_blocking(descriptor, False)
        self.closed = False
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
                    self.flush()
                    return False
                text, self._held = self._output.cleaned_so_far(self._held + self._decoder.decode(data))
                self._output.write(text)
        return True

    def flush(self) -> None:
        self._output.write(self._held + self._decoder.decode(b"", final=True))

    def close(self) -> None:
        self.closed = True
        os.close(self._descriptor)

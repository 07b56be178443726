"""Leads what Python code and its subprocesses print and log to the output of the run that it belongs to."""

import io
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from typing import TYPE_CHECKING

from health.forking import in_forked_child
from orchestration.running.intercepting import intercept
from orchestration.running.output import Output
from orchestration.running.subprocesses import Subprocesses

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# What these log during a run is about the worker, not the job.
_NOT_THE_JOBS = ("orchestration.", "executors.", "health.", "celery.app.", "celery.worker", "opentelemetry")


class Capture(logging.Handler):
    """One for a pool process. `bystanders` are threads from before its first run, and belong to none."""

    def __init__(self, bystanders: Set[int]) -> None:
        super().__init__()
        self._bystanders = bystanders
        self._output: Output | None = None
        self._mark = ""
        self._forked = self._released = False
        in_forked_child(self._note_the_fork)
        # Made at a run's first subprocess, since most runs have none.
        self._subprocesses: Subprocesses | None = None
        self._subprocesses_lock = threading.RLock()
        self._stop_intercepting = intercept(self._new_pipe)
        self._stream = _Text(self._write)
        self._streams = sys.stdout, sys.stderr
        self.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
        self.addFilter(lambda record: not record.name.startswith(_NOT_THE_JOBS))
        self.job_log = logging.getLogger("agenda.job")
        self.job_log.setLevel(logging.INFO)
        self.job_log.propagate = False
        self.job_log.handlers = [self]
        logging.getLogger().addHandler(self)

    @property
    def thread_ids(self) -> set[int | None]:
        """Of the threads that it has started for this run."""
        return {self._subprocesses.thread.ident} if self._subprocesses else set()

    def begin(self, output: Output, mark: str) -> None:
        self._output, self._mark, self._released = output, mark, False
        # The run's own, since a wrapper around it may be flushed during a later run.
        self._stream.buffer = _Bytes(lambda text: self._write(text) if self._output is output else None)
        sys.stdout = sys.stderr = self._stream

    def wait_for_subprocesses(self, timeout: float) -> None:
        if self._subprocesses:
            self._subprocesses.wait(timeout)

    def release_subprocesses(self) -> None:
        """From now on, the output of this run's subprocesses is discarded."""
        with self._subprocesses_lock:
            subprocesses, self._subprocesses, self._released = self._subprocesses, None, True
        if subprocesses:
            subprocesses.close()

    def end(self) -> None:
        self.release_subprocesses()
        sys.stdout, sys.stderr = self._streams
        self._output = None

    def uninstall(self) -> None:
        self._stop_intercepting()
        logging.getLogger().removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if self._output:
            try:
                self._write(self.format(record) + "\n")
            except Exception:
                self.handleError(record)

    def _note_the_fork(self) -> None:
        """Nothing reports what a job's own fork prints, and a thread that is gone may hold the locks."""
        self._forked, self._subprocesses_lock = True, threading.RLock()

    def _write(self, text: str) -> None:
        if (output := self._output) and not self._forked and threading.get_ident() not in self._bystanders:
            output.write(text)

    @contextmanager
    def _new_pipe(self) -> Iterator[int | None]:
        if not (output := self._output) or threading.get_ident() in self._bystanders:
            yield None
            return
        with self._subprocesses_lock:
            if self._forked or self._released:
                pipe = os.open(os.devnull, os.O_WRONLY)
            else:
                self._subprocesses = self._subprocesses or Subprocesses(output, self._mark)
                pipe = self._subprocesses.new_pipe()
        try:
            yield pipe
        finally:
            os.close(pipe)


class _Text(io.TextIOBase):
    encoding = "utf-8"
    buffer: "_Bytes"

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write

    def write(self, text: str, /) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        self._write(text)
        return len(text)

    def fileno(self) -> int:
        """That of the worker's log. A subprocess that is handed it gets a pipe instead."""
        return 2

    def close(self) -> None:
        pass


class _Bytes(io.RawIOBase):
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer", /) -> int:
        self._write(bytes(data).decode(errors="replace"))
        return len(bytes(data))

    def close(self) -> None:
        pass

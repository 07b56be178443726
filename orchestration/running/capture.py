"""Leads what Python code prints and logs to the output of the run that it belongs to."""

import io
import logging
import sys
import threading
from collections.abc import Callable, Set
from typing import TYPE_CHECKING

from orchestration.running.output import Output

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
        self._stream = _Text(self._write)
        self._streams = sys.stdout, sys.stderr
        self.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
        self.addFilter(lambda record: not record.name.startswith(_NOT_THE_JOBS))
        self.job_log = logging.getLogger("agenda.job")
        self.job_log.setLevel(logging.INFO)
        self.job_log.propagate = False
        self.job_log.handlers = [self]
        logging.getLogger().addHandler(self)

    def begin(self, output: Output) -> None:
        self._output = output
        # The run's own, since a wrapper around it may be flushed during a later run.
        self._stream.buffer = _Bytes(lambda text: self._write(text) if self._output is output else None)
        sys.stdout = sys.stderr = self._stream

    def end(self) -> None:
        sys.stdout, sys.stderr = self._streams
        self._output = None

    def emit(self, record: logging.LogRecord) -> None:
        if self._output:
            try:
                self._write(self.format(record) + "\n")
            except Exception:
                self.handleError(record)

    def _write(self, text: str) -> None:
        if (output := self._output) and threading.get_ident() not in self._bystanders:
            output.write(text)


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
        """A subprocess that is handed this stream writes to the worker's log."""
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

"""Calls a Python handler or a Celery task in this process, and keeps what it prints and logs."""

import asyncio
import io
import logging
import os
import sys
import traceback
from collections.abc import Callable
from types import CoroutineType
from typing import TYPE_CHECKING

from celery import Celery

from executors.errors import Refused
from orchestration.running import process_tree
from orchestration.running.assignment import Assignment
from orchestration.running.context import JobContext
from orchestration.running.output import Output
from orchestration.states import SUCCESS, Outcome, Reason
from triggers import handlers

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# What these log during a run is about the worker, not the job.
_NOT_THE_JOBS = ("orchestration.", "executors.", "health.", "celery.app.", "celery.worker", "opentelemetry")


class Functions:
    def __init__(self, app: Celery) -> None:
        self._app = app
        self._capture = _Capture()
        self._log = logging.getLogger("agenda.job")
        self._log.setLevel(logging.INFO)
        self._log.propagate = False
        self._log.handlers = [self._capture]
        logging.getLogger().addHandler(self._capture)

    def call_handler(self, assignment: Assignment) -> Outcome:
        run = assignment.run
        context = JobContext(
            job=run.job_name,
            company=run.company,
            execution_id=run.id,
            scheduled_at=run.scheduled_at,
            attempt=run.attempt,
            executor=assignment.boot.name,
            log=self._log,
            _report_progress=assignment.recording.progress,
            _read_secret=assignment.secret,
        )
        function = handlers.registered()[run.target].function
        return self._call(assignment, lambda args, params: function(context, *args, **params))

    def call_task(self, assignment: Assignment) -> Outcome:
        """Here, and not through the broker, so that the gates, the timeout and a stop all cover it."""
        task = self._app.tasks[assignment.run.target]
        return self._call(
            assignment,
            lambda args, params: task.apply(args, params, throw=False).get(disable_sync_subtasks=False),
        )

    def _call(self, assignment: Assignment, call: Callable[..., object]) -> Outcome:
        run, output, pid = assignment.run, assignment.recording.output, os.getpid()
        try:
            params = assignment.with_secrets(run.params)
        except Refused as error:
            return assignment.failure(Reason.COULD_NOT_START, str(error))
        streams = sys.stdout, sys.stderr
        try:
            process_tree.pass_on(process_tree.mark(assignment.boot.id, pid, run.id))
            self._capture.output = output
            sys.stdout = sys.stderr = self._capture.stream
            result = call(run.options.get("args", ()), params)
            if isinstance(result, CoroutineType):
                asyncio.run(result)
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                return SUCCESS
            output.write(_traceback(error))
            # A SyntaxError has its source before the message, indented, and any error may have notes after.
            message = next(line for line in traceback.format_exception_only(error) if not line[0].isspace())
            return assignment.failure(Reason.RAISED, message.strip())
        finally:
            sys.stdout, sys.stderr = streams
            self._capture.output = None
            if os.getpid() != pid:  # The job forked, and its child has come back here too.
                os._exit(0)
        return SUCCESS


def _traceback(error: BaseException) -> str:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename == __file__:
        trace = trace.tb_next
    return "".join(traceback.format_exception(type(error), error, trace))


class _Capture(logging.Handler):
    """Leads log records, and what is written to `stream`, to the current run's output."""

    def __init__(self) -> None:
        super().__init__()
        self.output: Output | None = None
        self.stream = _Stream(self)
        self.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
        self.addFilter(lambda record: not record.name.startswith(_NOT_THE_JOBS))

    def emit(self, record: logging.LogRecord) -> None:
        if self.output:
            try:
                self.stream.write(self.format(record) + "\n")
            except Exception:
                self.handleError(record)


class _Stream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, capture: _Capture) -> None:
        self._capture = capture
        self.buffer = _Bytes(self)

    def write(self, text: str, /) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if output := self._capture.output:
            output.write(text)
        return len(text)

    def fileno(self) -> int:
        """A subprocess that is handed this stream writes to the worker's log."""
        return 2

    def close(self) -> None:
        pass


class _Bytes(io.RawIOBase):
    def __init__(self, stream: _Stream) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer", /) -> int:
        self._stream.write(bytes(data).decode(errors="replace"))
        return len(bytes(data))

    def close(self) -> None:
        pass

"""Runs one claimed execution in a pool process, in such a way that the main process can stop it."""

import os
import signal
import time
from types import FrameType

from celery import Celery
from django.db import DEFAULT_DB_ALIAS, connections

from executors.presence import OwnBoot
from health.tracing import span
from orchestration.running import process_tree
from orchestration.running.assignment import Assignment
from orchestration.running.command import Commands
from orchestration.running.functions import Functions
from orchestration.running.recording import Recording
from orchestration.running.request import run_request
from orchestration.running.run import Run
from orchestration.runtime.loop import drop_connection
from orchestration.states import SUCCESS, Outcome, Reason, Status
from orchestration.worker.board import Board, Seat
from triggers.models import Kind

STOP_SIGNAL = signal.SIGUSR2
_COMMAND = Kind.COMMAND.value


class Interrupted(BaseException):
    """Raised inside a job that is being stopped. Like KeyboardInterrupt, `except Exception` lets it pass."""


class Runner:
    def __init__(self, app: Celery, boot: OwnBoot, board: Board, seat: Seat) -> None:
        self._boot = boot
        self._board = board
        self._seat = seat
        self._interruptible = 0
        self._database = connections[DEFAULT_DB_ALIAS]
        functions = Functions(app)
        self._kinds = {
            _COMMAND: Commands().run,
            Kind.PYTHON.value: functions.call_handler,
            Kind.TASK.value: functions.call_task,
            Kind.HTTP.value: run_request,
        }

    def listen(self) -> None:
        signal.signal(STOP_SIGNAL, self._on_stop_signal)

    def run(self, run: Run, recording: Recording) -> Outcome:
        if run.guarded and time.monotonic() > self._board.notices.lease:
            return Outcome(Status.INTERRUPTED, Reason.ISOLATED)  # It was frozen since the claim.
        attributes: dict[str, str | int] = {
            "agenda.job": run.job_name,
            "agenda.company": run.company,
            "agenda.execution": run.id,
            "agenda.attempt": run.attempt,
        }
        with span("agenda.run", parent=run.traceparent, attributes=attributes) as running:
            outcome = self._in_view(Assignment(run, self._boot, recording, running.traceparent))
            if outcome.status is not SUCCESS.status:
                running.fail(outcome.reason.value)
        return outcome

    def _in_view(self, assignment: Assignment) -> Outcome:
        """While `seat.running` names the run, the main process may signal it, and in the end kill it."""
        run, seat = assignment.run, self._seat
        seat.began, seat.timeout, seat.guarded = time.monotonic(), run.timeout or 0, run.guarded
        seat.running = run.id
        try:
            outcome = self._interruptibly(assignment)
        except (Exception, Interrupted) as error:
            outcome = assignment.failure(Reason.RAISED, f"{type(error).__name__}: {error}")
        if interruption := seat.interruption(run.id):
            # The gates open when the result is stored, so nothing of the run may be alive by then.
            while process_tree.find(process_tree.mark(self._boot.id, os.getpid(), run.id), os.getpid()):
                time.sleep(0.05)
            outcome = interruption._replace(exit_code=outcome.exit_code)
        seat.running = 0
        # The job shares this connection, and may have left it in the middle of a query or a transaction.
        database = self._database
        if interruption or database.in_atomic_block or (database.connection and not database.autocommit):
            drop_connection()
        return outcome

    def _interruptibly(self, assignment: Assignment) -> Outcome:
        run = assignment.run
        try:
            # A command is stopped through its own processes, and its output is read to the end.
            if run.kind != _COMMAND:
                self._interruptible = run.id
            if self._seat.stopping == run.id:
                raise Interrupted
            return self._kinds[run.kind](assignment)
        finally:
            self._interruptible = 0

    def _on_stop_signal(self, number: int, frame: FrameType | None) -> None:
        # The id is checked, since a signal may arrive when the next run has already begun.
        if self._interruptible and self._interruptible == self._seat.stopping:
            self._interruptible = 0
            raise Interrupted("this run is being stopped")

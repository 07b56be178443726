"""The runner of Python jobs and Celery tasks: a process that takes one run after another.

Its first thread runs the jobs. A second one sends their output, and enforces the lease.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import partial
from itertools import takewhile
from types import FrameType
from typing import Any

from celery import Celery
from django.db import DEFAULT_DB_ALIAS, connection, connections

from executors import companies, secrets
from executors.errors import Refused
from health.tracing import span
from orchestration.running import functions, process_tree
from orchestration.running.capture import Capture
from orchestration.running.output import Output
from orchestration.running.scope import RunScope
from orchestration.runtime import python_internals
from orchestration.states import ISOLATED, SUCCESS, Outcome, Reason
from orchestration.worker import messages
from orchestration.worker.channel import Channel
from orchestration.worker.lease import Lease
from orchestration.worker.leftovers import Leftovers
from orchestration.worker.tickets import Tickets

STOP_SIGNAL = signal.SIGUSR2
# A database connection that a job opened is kept for a run that follows within this time.
_KEEP_CONNECTIONS_FOR = 1.0
# The grace of a stopped run's processes begins when the watchdog has found them, which may take this long.
_SLOWEST_SEARCH = 10.0


class Interrupted(BaseException):
    """Raised inside a job that is being stopped. Like KeyboardInterrupt, `except Exception` lets it pass."""


class PoolProcess:
    """One that was told to stop takes no further run, so a stop can never reach the wrong one."""

    def __init__(
        self, app: Celery, channel: Channel, tickets: Tickets, lease: Lease, settings: messages.RunnerSettings
    ) -> None:
        self._app = app
        self._channel = channel
        self._tickets = tickets
        self._lease = lease
        self._settings = settings
        self._inbox: list[Any] = []
        self._jobs_connection = connections[DEFAULT_DB_ALIAS]
        self._receiving, self._reporting = threading.RLock(), threading.Lock()
        self._current: tuple[int, RunScope] | None = None
        self._interruptible = self._stopped = False
        threading.Thread(target=self._report_and_keep_the_lease, name="reporter", daemon=True).start()
        self._leftovers = Leftovers()
        self._capture = Capture(bystanders=self._leftovers.own_threads - {threading.get_ident()})

    def serve(self) -> None:
        """Until the main process hangs up, or this one should be replaced."""
        python_internals.set_signal_handler(STOP_SIGNAL, self._on_stop_signal)
        self._channel.send(messages.Ready(os.getpid()))
        with suppress(EOFError):
            for start in self._starts():
                if not self._see_through(start):
                    return

    def wind_down(self) -> None:
        """Threads that a run left get a moment to end, unless it was stopped. Their output is the run's."""
        if self._current:
            names = self._leftovers.let_threads_finish(0 if self._stopped else self._settings.stop_grace)
            if names and not self._stopped:
                self._current[1].output.write(f"\n[Ended with the run, still working: {', '.join(names)}]\n")

    def close(self) -> None:
        self._capture.release_subprocesses()
        self._report(last=True)
        self._channel.flush_within(None)

    def _starts(self) -> Iterator[messages.Start]:
        while True:
            if self._leftovers.has_connections() and not (
                self._inbox or self._channel.has_news(_KEEP_CONNECTIONS_FOR)
            ):
                self._leftovers.close_connections()
            match message := self._receive():
                case messages.Start():
                    yield message
                case messages.Offer([first, *others]):
                    yield first
                    yield from takewhile(lambda _: self._tickets.take(), others)
                    self._channel.send(messages.OfferClosed())

    def _see_through(self, start: messages.Start) -> bool:
        """False if this process takes no further run."""
        settings, key, run = self._settings, start.key, start.run
        output, mark = (
            Output(settings.output_limit, settings.masked),
            process_tree.mark(settings.boot_id, key),
        )
        with span("agenda.run", parent=run.traceparent, attributes=run.span_attributes) as traced:
            fetch = partial(self._fetch_secrets, key, run.company)
            scope = RunScope(run, settings.executor, mark, traced.traceparent, output, fetch)
            self._current = key, scope
            self._capture.begin(output, mark)
            outcome = self._run(scope, start.begin_by)
            ended_at = time.monotonic()
            if self._stopped or outcome.status is not SUCCESS.status:
                traced.fail((self._reason_for_the_stop() or outcome.reason).value)
        if self._stopped:  # They are being stopped too, and may have more to say.
            self._capture.wait_for_subprocesses(settings.stop_grace + _SLOWEST_SEARCH)
        self._leftovers.tidy()
        python_internals.set_signal_handler(
            STOP_SIGNAL, self._on_stop_signal
        )  # The job may have set its own.
        threads_left = self._leftovers.has_threads(besides=self._capture.thread_ids)
        retiring = (
            threads_left
            or self._stopped
            or self._leftovers.has_grown_too_large()
            or self._leftovers.has_other_surroundings()
        )
        if not threads_left:
            self._capture.end()
            self._report(last=True)
        self._channel.send(messages.Ended(key, outcome, ended_at, not threads_left, retiring))
        self._channel.flush_within(None)
        return not retiring

    def _run(self, scope: RunScope, begin_by: float) -> Outcome:
        if scope.run.guarded and time.monotonic() > begin_by:
            return ISOLATED
        try:
            try:
                self._interruptible = True
                if self._stopped:
                    raise Interrupted("this run is being stopped")
                return functions.call(scope, self._app, self._capture.job_log)
            finally:
                self._interruptible = False
        except (Exception, Interrupted) as error:
            return scope.failure(Reason.RAISED, f"{type(error).__name__}: {error}")

    def _on_stop_signal(self, number: int, frame: FrameType | None) -> None:
        self._stopped = True
        if self._interruptible:
            self._interruptible = False
            raise Interrupted("this run is being stopped")

    def _reason_for_the_stop(self) -> Reason | None:
        if self._stopped and self._receiving.acquire(blocking=False):
            with suppress(EOFError):
                self._inbox += self._channel.receive() if self._channel.has_news(0) else []
            self._receiving.release()
        return next((message.reason for message in self._inbox if isinstance(message, messages.Stop)), None)

    def _fetch_secrets(self, key: int, company: str, names: Set[str]) -> Mapping[str, str]:
        """From the dispatcher, so that connections to the database do not grow with the pool."""
        if not self._current or self._current[0] != key:
            raise Refused("This context belongs to a run that has ended.")
        # On SQLite, the dispatcher may be waiting for a transaction of this thread, or of the job's first.
        if not (connection.in_atomic_block or self._jobs_connection.in_atomic_block):
            with suppress(EOFError):  # It hangs up while threads that the run left are finishing.
                return self._ask_for_secrets(key, names)
        return secrets.reveal_all(companies.resolve(company), names)

    def _ask_for_secrets(self, key: int, names: Set[str]) -> Mapping[str, str]:
        with self._receiving:
            self._channel.send(messages.NeedsSecrets(key, names))
            while not (
                answers := [
                    m for m in self._inbox if isinstance(m, messages.Secrets) and m[:2] == (key, names)
                ]
            ):
                self._inbox += self._channel.receive()
            self._inbox.remove(answers[0])
        if isinstance(answer := answers[0].answer, Refused):
            raise answer
        return answer

    def _receive(self) -> Any:
        while not self._inbox:
            self._inbox += self._channel.receive()
        return self._inbox.pop(0)

    def _report(self, *, last: bool = False) -> None:
        with self._reporting:
            if current := self._current:
                if report := current[1].output.take(last=last):
                    self._channel.send(messages.Printed(current[0], report))
                self._current = None if last else current

    def _report_and_keep_the_lease(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # They are for the job's thread.
        while True:
            pause = messages.REPORT_EVERY * (1 if self._current else 2)
            time.sleep(min(max(self._lease.runners_act_at - time.monotonic(), 0.1), pause))
            current = self._current
            if current and current[1].run.guarded and time.monotonic() >= self._lease.runners_act_at:
                # The main process is frozen, watchdog and all.
                process_tree.kill(self._settings.boot_id, [current[1].mark], [os.getpid()], timeout=0.1)
                os.kill(os.getpid(), signal.SIGKILL)
            self._channel.flush_within(0)
            if (
                not self._channel.has_unsent
            ):  # While the main process is behind, output stays where it is capped.
                self._report()

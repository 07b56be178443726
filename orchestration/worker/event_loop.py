"""The runner of commands and requests: one small process, in which any number of them wait at once.

It is a program of its own, without Django's settings or a database, so that starting a command is cheap.
"""

import asyncio
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Awaitable, Callable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from executors.errors import Refused
from health.redaction import keep_secret, redact
from orchestration.running import process_tree, results, temporary_files
from orchestration.running.command import Commands
from orchestration.running.launching import Inheritance
from orchestration.running.output import Output
from orchestration.running.request import run_request, usual_trust
from orchestration.running.scope import RunScope
from orchestration.states import ISOLATED, Outcome, Reason
from orchestration.worker import messages
from orchestration.worker.channel import Channel
from orchestration.worker.lease import Lease
from orchestration.worker.open_files import allow_open_files
from triggers import references

# For what can only block: starting a command, and looking up a host's name.
_MOST_THREADS = 256
_KILL_TIMEOUT = 2.0


@dataclass
class _Run:
    key: int
    scope: RunScope
    task: asyncio.Task[None] = field(init=False)
    secrets: asyncio.Future[Mapping[str, str] | Refused] = field(default_factory=asyncio.Future)
    # A command that is being started, or has been, is stopped through its processes and not by cancelling.
    cancellable: bool = False
    session: int | None = None
    stopped: bool = False
    isolated: bool = False
    ended: bool = False


class EventLoop:
    def __init__(
        self, channel: Channel, lease: Lease, settings: messages.RunnerSettings, inherited: Inheritance
    ) -> None:
        self._channel = channel
        self._lease = lease
        self._settings = settings
        self._commands = Commands(inherited)
        self._runs: dict[int, _Run] = {}
        self._has_runs = asyncio.Event()
        self._hung_up = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    async def serve(self) -> None:
        """Until the main process hangs up or dies."""
        self._loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
        self._loop.set_exception_handler(self._on_fault)
        self._loop.add_reader(self._channel, self._receive)
        chores = [
            asyncio.create_task(self._each_tick(chore)) for chore in (self._report_all, self._keep_the_lease)
        ]
        self._send(messages.Ready(os.getpid()))
        await self._hung_up.wait()
        for chore in chores:
            chore.cancel()
        await self._kill([run for run in self._runs.values() if not run.ended])

    def _receive(self) -> None:
        try:
            received = self._channel.receive()
        except EOFError:
            self._loop.remove_reader(self._channel)
            self._hung_up.set()
            return
        for message in received:
            if isinstance(message, messages.Start):
                self._start(message)
            elif isinstance(message, messages.Stop):
                self._stop(message.key)
            elif (run := self._runs.get(message.key)) and not run.secrets.done():
                run.secrets.set_result(message.answer)

    def _start(self, start: messages.Start) -> None:
        settings, key = self._settings, start.key

        def fetched(names: Set[str]) -> Mapping[str, str]:
            if isinstance(answer := run.secrets.result(), Refused):
                raise answer
            return answer

        mark, output = (
            process_tree.mark(settings.boot_id, key),
            Output(settings.output_limit, settings.masked),
        )
        run = _Run(key, RunScope(start.run, settings.executor, mark, start.run.traceparent, output, fetched))
        run.task = asyncio.create_task(self._see_through(run, start.begin_by))
        self._runs[key] = run
        self._has_runs.set()

    def _stop(self, key: int) -> None:
        if run := self._runs.get(key):
            run.stopped = True
            if run.cancellable:
                run.task.cancel()
        self._send(messages.Stopping(key))

    async def _see_through(self, run: _Run, begin_by: float) -> None:
        scope = run.scope
        try:
            outcome = await self._run(run, begin_by)
        except asyncio.CancelledError:
            outcome = ISOLATED  # After a `Stop`, the main process knows the real reason.
        except (OSError, ValueError, Refused) as error:
            outcome = scope.failure(Reason.COULD_NOT_START, str(error))
        except Exception as error:
            outcome = scope.failure(Reason.RAISED, f"{type(error).__name__}: {error}")
        del self._runs[run.key]
        self._report(run, last=True)
        self._send(
            messages.Released(run.key) if run.ended else messages.Ended(run.key, outcome, time.monotonic())
        )

    async def _run(self, run: _Run, begin_by: float) -> Outcome:
        scope, options = run.scope, run.scope.run.options
        run.cancellable = True
        if not run.stopped and (
            names := references.secret_names(options.get("env") or options.get("headers") or {})
        ):
            self._send(messages.NeedsSecrets(run.key, names))
            await run.secrets
        if run.stopped or (scope.run.guarded and time.monotonic() > begin_by):
            return ISOLATED
        if scope.run.kind == "http":
            self._send(messages.Began(run.key, None))
            return await run_request(scope)
        run.cancellable = False
        async with self._commands.running(scope) as command:
            run.session = command.process.pid
            self._send(messages.Began(run.key, run.session))
            outcome = await command.outcome()
            if scope.result_file:
                outcome = await asyncio.to_thread(results.of_file, scope, outcome)
            run.ended = True
            ending = ISOLATED._replace(exit_code=outcome.exit_code) if run.isolated else outcome
            self._send(messages.Ended(run.key, ending, time.monotonic(), released=False))
        return outcome

    async def _each_tick(self, chore: Callable[[], Awaitable[None]]) -> None:
        while await self._has_runs.wait():
            await asyncio.sleep(messages.REPORT_EVERY)
            await chore()
            if not self._runs:
                self._has_runs.clear()

    async def _report_all(self) -> None:
        # While the main process is behind, output stays where it is capped.
        if not self._channel.has_unsent:
            for run in self._runs.values():
                self._report(run)

    def _report(self, run: _Run, *, last: bool = False) -> None:
        if report := run.scope.output.take(last=last):
            self._send(messages.Printed(run.key, report))

    async def _keep_the_lease(self) -> None:
        """For when the main process is frozen, watchdog and all."""
        if time.monotonic() + messages.REPORT_EVERY >= self._lease.runners_act_at and self._lease.has_ended:
            await self._kill([run for run in self._runs.values() if run.scope.run.guarded and not run.ended])

    async def _kill(self, runs: list[_Run]) -> None:
        for run in runs:
            run.stopped = run.isolated = True
            if run.cancellable:
                run.task.cancel()
        if runs:
            marks, sessions = [run.scope.mark for run in runs], [run.session for run in runs if run.session]
            await asyncio.to_thread(process_tree.kill, self._settings.boot_id, marks, sessions, _KILL_TIMEOUT)

    def _send(self, message: object) -> None:
        self._channel.send(message)
        if self._channel.has_unsent:
            self._loop.add_writer(self._channel, self._flush)

    def _flush(self) -> None:
        self._channel.flush()
        if not self._channel.has_unsent:
            self._loop.remove_writer(self._channel)

    def _on_fault(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        trace = traceback.format_exception(error) if error else []
        self._send(messages.Fault(redact("\n".join([context["message"], *trace]))))


async def _main(channel: Channel, lease: Lease) -> None:
    received: list[Any] = []
    while not received:
        received = channel.receive()
    [(settings, inherited)] = received
    for secret in settings.redacted:
        keep_secret(secret)
    allow_open_files(settings.concurrency)
    temporary_files.remove_all(settings.boot_id)  # This process may replace one that was killed.
    usual_trust()  # Reading the certificates would hold up the first request.
    await EventLoop(channel, lease, settings, inherited).serve()
    os._exit(0)  # Without waiting for a thread that is stuck.


def _reset_signals() -> None:
    """Commands inherit what is ignored or blocked here. What is caught reaches them as the default."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    ignored = [number for number in signal.valid_signals() if signal.getsignal(number) == signal.SIG_IGN]
    # A service manager may signal every process of the worker. Only the main one decides when to stop.
    for number in (*ignored, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, frame: None)


if __name__ == "__main__":
    _reset_signals()
    with suppress(EOFError):
        asyncio.run(_main(Channel(socket.socket(fileno=int(sys.argv[1]))), Lease(int(sys.argv[2]))))

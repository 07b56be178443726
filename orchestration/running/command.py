"""Runs a shell command in the event loop, and keeps what it prints."""

import asyncio
import codecs
import os
import signal
import subprocess
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress

from orchestration.running.launching import Inheritance, discard_the_rest, launch
from orchestration.running.output import Output
from orchestration.running.scope import RunScope
from orchestration.states import Outcome, Reason, Status

# How long output is read after the command has exited, while background children keep the pipe open.
LAST_OUTPUT_TIMEOUT = 2.0


class Command:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self._exited = asyncio.Event()

    def notice_exit(self) -> bool:
        if exited := self.process.poll() is not None:
            self._exited.set()
        return exited

    async def outcome(self) -> Outcome:
        await self._exited.wait()
        code = self.process.returncode
        if code < 0:
            name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
            return Outcome(Status.FAIL, Reason.SIGNALLED, {"signal": name}, code)
        if code:
            return Outcome(Status.FAIL, Reason.EXIT_CODE, {"code": code}, code)
        return Outcome(Status.SUCCESS, Reason.COMPLETED, None, 0)


class Commands:
    """Make it inside the event loop. Exits are noticed by SIGCHLD, so a command costs no thread."""

    def __init__(self, inherited: Inheritance) -> None:
        self._inherited = inherited
        self._unreaped: set[Command] = set()
        self._reaping = False
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap_soon)

    @asynccontextmanager
    async def running(self, scope: RunScope) -> AsyncIterator[Command]:
        """Starts the command. On the way out, this reads the last of its output."""
        with ExitStack() as cleanup:
            reading, writing = os.pipe()
            cleanup.callback(os.close, reading)
            try:
                process = await asyncio.to_thread(launch, scope, self._inherited, writing, cleanup)
            finally:
                os.close(writing)
            reader = _PipeReader(reading, scope.output)
            cleanup.callback(reader.stop)
            yield self._watch(process)
            with suppress(TimeoutError):
                await asyncio.wait_for(reader.closed.wait(), LAST_OUTPUT_TIMEOUT)
            if not reader.closed.is_set():
                reader.stop()
                if discarding := discard_the_rest(reading, scope.mark):
                    self._watch(discarding)

    def _watch(self, process: subprocess.Popen[bytes]) -> Command:
        command = Command(process)
        if not command.notice_exit():
            self._unreaped.add(command)
        return command

    def _reap_soon(self) -> None:
        """Once for all the signals that have come together."""
        if not self._reaping:
            self._reaping = True
            asyncio.get_running_loop().call_soon(self._reap)

    def _reap(self) -> None:
        self._reaping = False
        self._unreaped = {command for command in self._unreaped if not command.notice_exit()}


class _PipeReader:
    def __init__(self, pipe: int, output: Output) -> None:
        self.closed = asyncio.Event()
        self._pipe = pipe
        self._output = output
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        os.set_blocking(pipe, False)
        asyncio.get_running_loop().add_reader(pipe, self._read)

    def stop(self) -> None:
        if asyncio.get_running_loop().remove_reader(self._pipe):
            self._output.write(self._decoder.decode(b"", final=True))

    def _read(self) -> None:
        with suppress(BlockingIOError):
            if data := os.read(self._pipe, 65536):
                self._output.write(self._decoder.decode(data))
            else:
                self.stop()
                self.closed.set()

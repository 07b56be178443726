"""Keeps the web server, the worker and Beat running, reloads them, and stops them in order.

It lives as long as they do, so it imports neither Django nor the settings.
"""

import logging
import math
import os
import select
import signal
import socket
import time
from collections.abc import Callable, Sequence
from logging.config import dictConfig
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from scheduler_project.logs import logging_settings
from scheduler_project.processes import control, link
from scheduler_project.processes.children import Children
from scheduler_project.processes.code_location import StartedFrom
from scheduler_project.processes.refusal import CannotStart
from scheduler_project.processes.reload import Reload, ReloadFailed
from scheduler_project.processes.stop_signals import COPIES_WITHIN, StopRequest, StopSignals

if TYPE_CHECKING:
    from scheduler_project.config import Config

log = logging.getLogger(__name__)

# What a role gets beyond its own graces, to store its last results, before it is killed.
MARGIN = 10.0


def longest_stop(config: "Config") -> float:
    """From SIGTERM to the exit. Whatever runs `agenda up` should wait longer than this before it kills."""
    return config.readyz_drain_delay_sec + config.drain_grace + config.stop_grace + MARGIN


class SupervisorSettings(NamedTuple):
    """The little that the supervisor needs of the settings. The preflight sends them."""

    url: str
    log_level: str
    log_format: str
    longest_stop: float
    stop_grace: float
    home: str
    executor_uuid: str
    # A later field needs a default, since a reload may go back to code that does not send it.
    broker_digest: str = ""

    @classmethod
    def of(cls, sent: dict[str, Any]) -> "SupervisorSettings":
        return cls(**{name: sent[name] for name in cls._fields if name in sent})


class _StopRequested(Exception):
    def __init__(self, number: int) -> None:
        self.number = number


class Supervisor:
    def __init__(self, roles: Sequence[str]) -> None:
        self._started_from = StartedFrom()
        self._children = Children(roles, self._started_from.resolve())
        self._control: control.ControlSocket | None = None
        # Those who wait for the next reload. None stands for a SIGHUP.
        self._requests: list[socket.socket | None] = []
        self._hangup_reloads = not _has_a_terminal()
        self._stop_signals = StopSignals()

    def run(self) -> None:
        """Returns after a signal's drain. Raises CannotStart once a role has refused to run."""
        self._catch_signals()
        self._use(self._first_preflight())
        if "web" in self._children.roles:
            click.echo(f"Agenda is starting at {self._settings.url}/")
        self._open_control_socket()
        self._children.start_missing_roles()
        try:
            while self._wait_until(lambda: bool(self._requests), math.inf):
                self._reload()
        except CannotStart:
            if web := self._children.current.get("web"):
                web.signal(signal.SIGQUIT)  # It holds no jobs, and its drain would only delay the message.
            raise
        except _StopRequested:
            hint = "Running jobs may finish. Press Ctrl-C again to stop at once."
            log.info("supervisor.draining", extra={"hint": hint})
        finally:
            self._stop_all()

    def _catch_signals(self) -> None:
        self._signals, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writing)
        numbers = [signal.SIGTERM, signal.SIGINT, signal.SIGCHLD]
        if self._hangup_reloads or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            numbers.append(signal.SIGHUP)
        for number in numbers:
            signal.signal(number, lambda number, frame: None)

    def _first_preflight(self) -> dict[str, Any]:
        """If it fails, it has said why, and this process exits with its status."""
        preflight = self._children.start_preflight(self._children.code, None)
        try:
            self._wait_until(lambda: preflight.is_closed, math.inf)
        except _StopRequested as stop:
            preflight.signal(signal.SIGTERM)
            preflight.wait(MARGIN)
            preflight.close()
            raise (click.Abort() if stop.number == signal.SIGINT else SystemExit(0)) from None
        if link.CHECKED not in preflight.said:
            status = preflight.status() or 0
            raise SystemExit(status if status >= 0 else 128 - status)
        return preflight.said[link.CHECKED]

    def _use(self, settings: dict[str, Any]) -> None:
        self._settings = SupervisorSettings.of(settings)
        dictConfig(logging_settings(self._settings.log_level, self._settings.log_format))

    def _open_control_socket(self) -> None:
        try:
            self._control = control.ControlSocket(Path(self._settings.home))
        except OSError as error:  # Some network file systems cannot hold a socket.
            hint = "`agenda reload` cannot reach this server. SIGHUP still reloads it, without a terminal."
            log.warning("supervisor.no_control_socket", extra={"error": str(error), "hint": hint})

    def _reload(self) -> None:
        """A request that comes meanwhile waits for the next one, since the code may have changed again."""
        requests, self._requests = self._requests, []
        log.info("supervisor.reloading")
        reload = Reload(self._children, self._started_from.resolve(), self._wait_until)
        failure, left = None, "The running code goes on."
        try:
            settings = reload.prepare(self._settings._asdict())
            left = "The new code has taken over all the same."
            self._use(settings)
            reload.hand_over()
            reload.wait_until_ready()
            log.info("supervisor.reloaded")
        except ReloadFailed as error:
            failure = f"{error}\n{left}"
            log.error("supervisor.reload_failed", extra={"error": str(error), "next": left})
        for client in filter(None, requests):
            control.answer(client, failure)

    def _wait_until(self, condition: Callable[[], bool], timeout: float) -> bool:
        """Keeps the roles running meanwhile. Raises _StopRequested at a signal that asks for a stop."""
        deadline = time.monotonic() + timeout
        self._children.keep_running()
        while not condition():
            if time.monotonic() >= deadline:
                return False
            if number := self._sleep(until=min(deadline, self._children.next_start())):
                raise _StopRequested(number)
            self._children.keep_running()
        return True

    def _sleep(self, *, until: float) -> int | None:
        """A signal, a child's message or a request cuts it short. Gives a signal that asks for a stop."""
        children = {child.link: child for child in self._children.living if not child.has_hung_up}
        sources: list[Any] = [self._signals, *children, *([self._control.listener] if self._control else [])]
        timeout = None if until == math.inf else max(until - time.monotonic(), 0)
        for source in select.select(sources, [], [], timeout)[0]:
            if source in children:
                children[source].receive()
            elif self._control and source is self._control.listener:
                self._requests.append(self._control.accept())
            elif (number := os.read(self._signals, 1)[0]) == signal.SIGHUP and self._hangup_reloads:
                self._requests.append(None)
            elif number != signal.SIGCHLD:
                return number
        return None

    def _stop_all(self) -> None:
        if self._control:
            self._control.close()
            self._control = None
        self._stop_signals.note()
        if self._ask_to_stop(within=self._settings.longest_stop):
            log.info("supervisor.stopping_at_once")
            deadline = time.monotonic() + self._settings.stop_grace + MARGIN
            # Again and again, since a role that was slow to see the first takes the second for a copy.
            while self._children.living and time.monotonic() < deadline:
                if self._ask_to_stop(within=2 * COPIES_WITHIN):
                    break
        for child in self._children.living:
            log.warning("role.killed", extra={"role": child.role})
            child.close()
        log.info("supervisor.stopped")

    def _ask_to_stop(self, *, within: float) -> bool:
        """To a role, the first request is a drain and the second means now. True if a signal cut the wait."""
        for child in self._children.living:
            child.signal(signal.SIGTERM)
        deadline = time.monotonic() + within
        self._children.collect_ended()
        while self._children.living and time.monotonic() < deadline:
            for child in self._children.living:
                child.close_listeners()
            # A terminal that closes may send SIGHUP twice, and nobody is asking for haste.
            is_signalled = self._sleep(until=deadline) not in (None, signal.SIGHUP)
            if is_signalled and self._stop_signals.note() == StopRequest.FURTHER:
                return True
            self._children.collect_ended()
        return False


def _has_a_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True

"""Keeps the web server, the worker and Beat running, and stops them in order.

It lives as long as they do, so it imports neither Django nor the settings.
"""

import json
import logging
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, NamedTuple

from scheduler_project.processes.refusal import CannotStart
from scheduler_project.processes.role import RoleProcess

if TYPE_CHECKING:
    from scheduler_project.config import Config

log = logging.getLogger(__name__)

FIRST_DELAY = 0.25
LONGEST_DELAY = 30.0
STABLE_AFTER = 30.0
# What a role gets beyond its own graces, to store its last results, before it is killed.
MARGIN = 10.0
# A child's end or a signal cuts the sleep short, unless it arrives just as the sleep begins.
_LONGEST_SLEEP = 1.0


def restart_delay(previous_delay: float, lived: float) -> float:
    """Doubles while a role keeps dying young."""
    return FIRST_DELAY if lived >= STABLE_AFTER else min(max(previous_delay * 2, FIRST_DELAY), LONGEST_DELAY)


def longest_stop(config: "Config") -> float:
    """From SIGTERM to the exit. Whatever runs `agenda up` should wait longer than this before it kills."""
    return config.readyz_drain_delay_sec + config.drain_grace + config.stop_grace + MARGIN


class SupervisorSettings(NamedTuple):
    """The little that the supervisor needs of the settings."""

    url: str
    log_level: str
    log_format: str
    longest_stop: float
    stop_grace: float


def run_preflight(*, web: bool) -> SupervisorSettings:
    """Runs `preflight` as a child. If that fails, it has said why, and this process exits with its status."""
    with TemporaryFile() as answer:
        module = [
            "scheduler_project.processes.preflight",
            str(answer.fileno()),
            *([] if web else ["--no-web"]),
        ]
        child = RoleProcess("preflight", module, pass_fds=[answer.fileno()])
        try:
            status = child.wait() or 0
        finally:  # Also when a signal ends this process.
            child.signal(signal.SIGTERM)
            child.wait(MARGIN)
            child.close()
        answer.seek(0)
        if written := answer.read():
            return SupervisorSettings(*json.loads(written))
    raise SystemExit(status if status >= 0 else 128 - status)


class Supervisor:
    def __init__(self, settings: SupervisorSettings, roles: Sequence[str]) -> None:
        self._settings = settings
        self._running: dict[str, RoleProcess] = {}
        self._start_at = dict.fromkeys(roles, 0.0)
        self._delays = dict.fromkeys(roles, 0.0)
        self._signals: SimpleQueue[int] = SimpleQueue()

    def run(self) -> None:
        """Returns after a signal's drain. Raises CannotStart once a role has refused to run."""
        self._catch_signals()
        try:
            while not self._signalled(within=self._until_next_start()):
                self._schedule_restarts()
                self._start_those_due()
        except CannotStart:
            if web := self._running.get("web"):
                web.signal(signal.SIGQUIT)  # It holds no jobs, and its drain would only delay the message.
            raise
        else:
            hint = "Running jobs may finish. Press Ctrl-C again to stop at once."
            log.info("supervisor.draining", extra={"hint": hint})
        finally:
            self._stop_all()

    def _catch_signals(self) -> None:
        numbers = [signal.SIGTERM, signal.SIGINT, signal.SIGCHLD]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            numbers.append(signal.SIGHUP)
        for number in numbers:
            signal.signal(number, lambda number, frame: self._signals.put(number))

    def _signalled(self, *, within: float) -> int | None:
        """Sleeps until a signal comes. Returns it if it asks for a stop, which a child's end does not."""
        with suppress(Empty):
            number = self._signals.get(timeout=min(max(within, 0), _LONGEST_SLEEP))
            return None if number == signal.SIGCHLD else number
        return None

    def _until_next_start(self) -> float:
        due = [start_at for role, start_at in self._start_at.items() if role not in self._running]
        return min(due, default=float("inf")) - time.monotonic()

    def _start_those_due(self) -> None:
        for role, start_at in self._start_at.items():
            if role not in self._running and start_at <= time.monotonic():
                self._running[role] = process = RoleProcess(role)
                log.info("role.started", extra={"role": role, "role_pid": process.pid})

    def _schedule_restarts(self) -> None:
        for process, status in self._collect_ended():
            role, now = process.role, time.monotonic()
            if status == CannotStart.exit_code:
                raise CannotStart(
                    f"The {role} process refused to run, for the reason above, so Agenda has stopped."
                )
            self._delays[role] = delay = restart_delay(self._delays[role], lived=now - process.started_at)
            self._start_at[role] = now + delay
            log.error("role.died", extra={"role": role, "status": status, "restart_in": delay})

    def _collect_ended(self) -> list[tuple[RoleProcess, int]]:
        ended = [(p, status) for p in self._running.values() if (status := p.status()) is not None]
        for process, _ in ended:
            self._running.pop(process.role).close()
        return ended

    def _stop_all(self) -> None:
        if self._ask_to_stop(within=self._settings.longest_stop):
            log.info("supervisor.stopping_at_once")
            self._ask_to_stop(within=self._settings.stop_grace + MARGIN)
        for process in self._running.values():
            log.warning("role.killed", extra={"role": process.role})
            process.close()
        log.info("supervisor.stopped")

    def _ask_to_stop(self, *, within: float) -> bool:
        """To a role, the first request is a drain and the second means now. True if a signal cut the wait."""
        for process in self._running.values():
            process.signal(signal.SIGTERM)
        deadline = time.monotonic() + within
        self._collect_ended()
        while self._running and time.monotonic() < deadline:
            # A terminal that closes may send SIGHUP twice, and nobody is asking for haste.
            if self._signalled(within=deadline - time.monotonic()) not in (None, signal.SIGHUP):
                return True
            self._collect_ended()
        return False

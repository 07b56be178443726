"""Keeps the web server, the worker and Beat running, and stops them in order."""

import logging
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from scheduler_project.config import Config
from scheduler_project.processes.refusal import CannotStart
from scheduler_project.processes.role import RoleProcess

log = logging.getLogger(__name__)

FIRST_DELAY = 0.25
LONGEST_DELAY = 30.0
STABLE_AFTER = 30.0
# What a role gets beyond its own graces, to store its last results, before it is killed.
MARGIN = 10.0
_LOOK_EVERY = 0.1


def restart_delay(previous_delay: float, lived: float) -> float:
    """Doubles while a role keeps dying young."""
    return FIRST_DELAY if lived >= STABLE_AFTER else min(max(previous_delay * 2, FIRST_DELAY), LONGEST_DELAY)


def longest_stop(config: Config) -> float:
    """From SIGTERM to the exit. Whatever runs `agenda up` should wait longer than this before it kills."""
    return config.readyz_drain_delay_sec + config.drain_grace + config.stop_grace + MARGIN


class Supervisor:
    def __init__(self, config: Config, roles: Sequence[str]) -> None:
        self._config = config
        self._running: dict[str, RoleProcess] = {}
        self._start_at = dict.fromkeys(roles, 0.0)
        self._delays = dict.fromkeys(roles, 0.0)
        self._signals: SimpleQueue[int] = SimpleQueue()

    def run(self) -> None:
        """Returns after a signal's drain. Raises CannotStart once a role has refused to run."""
        self._catch_signals()
        try:
            while not self._signalled(within=_LOOK_EVERY if self._running else 0.01):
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
        numbers = [signal.SIGTERM, signal.SIGINT]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            numbers.append(signal.SIGHUP)
        for number in numbers:
            signal.signal(number, lambda number, frame: self._signals.put(number))

    def _signalled(self, *, within: float) -> int | None:
        with suppress(Empty):
            return self._signals.get(timeout=within)
        return None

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
        if self._ask_to_stop(within=longest_stop(self._config)):
            log.info("supervisor.stopping_at_once")
            self._ask_to_stop(within=self._config.stop_grace + MARGIN)
        for process in self._running.values():
            log.warning("role.killed", extra={"role": process.role})
            process.close()
        log.info("supervisor.stopped")

    def _ask_to_stop(self, *, within: float) -> bool:
        """To a role, the first request is a drain and the second means now. True if a signal cut the wait."""
        for process in self._running.values():
            process.signal(signal.SIGTERM)
        deadline = time.monotonic() + within
        while self._running and time.monotonic() < deadline:
            # A terminal that closes may send SIGHUP twice, and nobody is asking for haste.
            if self._signalled(within=_LOOK_EVERY) not in (None, signal.SIGHUP):
                return True
            self._collect_ended()
        return False

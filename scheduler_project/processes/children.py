"""The children of `agenda up`: starting them, and restarting a role that dies."""

import logging
import socket
import time
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from scheduler_project.processes.code_location import CodeLocation
from scheduler_project.processes.refusal import CannotStart
from scheduler_project.processes.role import RoleProcess

log = logging.getLogger(__name__)

FIRST_DELAY = 0.25
LONGEST_DELAY = 30.0
STABLE_AFTER = 30.0


def restart_delay(previous_delay: float, lived: float) -> float:
    """Doubles while a role keeps dying young."""
    return FIRST_DELAY if lived >= STABLE_AFTER else min(max(previous_delay * 2, FIRST_DELAY), LONGEST_DELAY)


class Children:
    def __init__(self, roles: Sequence[str], code: CodeLocation) -> None:
        self.roles = roles
        self.code = code
        self.living: list[RoleProcess] = []
        # The one of each role that takes new work. Any other is on standby, or only finishes what it has.
        self.current: dict[str, RoleProcess] = {}
        # Whether a role that has no current process gets one.
        self.restarting = False
        self._start_at: dict[str, float] = {}
        self._delays: dict[str, float] = {}

    def start_preflight(self, code: CodeLocation, settings_in_use: Mapping[str, Any] | None) -> RoleProcess:
        module = ["scheduler_project.processes.preflight", *([] if "web" in self.roles else ["--no-web"])]
        listeners = {key: one for child in self.current.values() for key, one in child.listeners.items()}
        return self._start("preflight", module, code, listeners, settings_in_use=settings_in_use)

    def start_role(self, role: str, code: CodeLocation) -> RoleProcess:
        """It stays on standby if the role has a current process."""
        current = self.current.get(role)
        listeners = current.listeners if current else {}
        child = self._start(role, ["scheduler_project", role], code, listeners, standby=bool(current))
        log.info("role.started", extra={"role": role, "role_pid": child.pid})
        return child

    def discard(self, child: RoleProcess) -> None:
        child.close()
        if child in self.living:
            self.living.remove(child)

    def collect_ended(self) -> list[RoleProcess]:
        """Gives the current processes among them."""
        died = []
        for child in [child for child in self.living if child.status() is not None]:
            self.discard(child)
            if self.current.get(child.role) is child:
                died.append(self.current.pop(child.role))
            elif child.role in self.roles:
                level = logging.WARNING if child.status() else logging.INFO
                fields = {"role": child.role, "role_pid": child.pid, "status": child.status()}
                log.log(level, "role.ended", extra=fields)
        return died

    def keep_running(self) -> None:
        """Raises CannotStart once a role has refused to run."""
        for child in self.collect_ended():
            role, now = child.role, time.monotonic()
            if child.status() == CannotStart.exit_code:
                raise CannotStart(
                    f"The {role} process refused to run, for the reason above, so Agenda has stopped."
                )
            self._delays[role] = delay = restart_delay(self._delays[role], lived=now - child.started_at)
            self._start_at[role] = now + delay
            log.error("role.died", extra={"role": role, "status": child.status(), "restart_in": delay})
        for role in self._missing():
            if self._start_at[role] <= time.monotonic():
                self.current[role] = self.start_role(role, self.code)

    def start_missing_roles(self) -> None:
        """From now on, and without the delays that earlier deaths have earned."""
        self.restarting = True
        self._start_at = dict.fromkeys(self.roles, 0.0)
        self._delays = dict.fromkeys(self.roles, 0.0)

    def next_start(self) -> float:
        return min((self._start_at[role] for role in self._missing()), default=float("inf"))

    def _missing(self) -> list[str]:
        return [role for role in self.roles if self.restarting and role not in self.current]

    def _start(
        self,
        role: str,
        module: Sequence[str],
        code: CodeLocation,
        listeners: Mapping[str, socket.socket],
        **start: Any,
    ) -> RoleProcess:
        others = [child.index for child in self.living if child.role == role]
        index = next(number for number in count() if number not in others)
        child = RoleProcess(
            role, module, code, index=index, listeners=listeners, other_indexes=others, **start
        )
        self.living.append(child)
        return child

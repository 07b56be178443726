"""Replaces every role with one that has the new code and settings, or leaves all of them as they are."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from scheduler_project.processes import link
from scheduler_project.processes.children import Children
from scheduler_project.processes.code_location import CodeLocation
from scheduler_project.processes.role import RoleProcess

# For each step but migrating, which has no limit.
STEP_TIMEOUT = 120.0
# An old process that is frozen must not hold up the new. The database fences it off once that has registered.
_HANDOVER_TIMEOUT = 2.0

# Keeps the supervisor at its work until the condition holds. False if that many seconds pass first.
WaitUntil = Callable[[Callable[[], bool], float], bool]


class ReloadFailed(Exception):
    pass


class Reload:
    """Call `prepare`, `hand_over` and `wait_until_ready`. A failure in the first has changed no role."""

    def __init__(self, children: Children, code: CodeLocation, wait_until: WaitUntil) -> None:
        self._children = children
        self._code = code
        self._wait_until = wait_until
        self._new: list[RoleProcess] = []

    def prepare(self, settings_in_use: dict[str, Any]) -> dict[str, Any]:
        """Check, migrate, and bring the new roles to standby. Gives the supervisor's new settings."""
        try:
            settings = self._preflight(settings_in_use)
            self._children.restarting = False
            self._start_on_standby()
        except BaseException:  # Also when Agenda is told to stop.
            for child in self._new:
                self._children.discard(child)
            self._children.restarting = True
            raise
        return settings

    def hand_over(self) -> None:
        children = self._children
        old, children.current = list(children.current.values()), {child.role: child for child in self._new}
        children.code = self._code
        children.start_missing_roles()
        for child in old:
            child.close_listeners()
            child.tell(link.FINISH)
        try:
            self._wait_until(lambda: not _yet_to_say(link.FINISHING, old), _HANDOVER_TIMEOUT)
        finally:  # Also when Agenda is told to stop, which a process on standby would not notice.
            for child in self._new:
                child.tell(link.GO)

    def wait_until_ready(self) -> None:
        self._expect(link.READY, self._children.current.values())

    def _preflight(self, settings_in_use: dict[str, Any]) -> dict[str, Any]:
        try:
            preflight = self._children.start_preflight(self._code, settings_in_use)
        except OSError as error:
            raise ReloadFailed(f"Cannot use {error.filename}: {error.strerror}.") from None
        try:
            self._expect(link.MIGRATING, [preflight])
            self._expect(link.MIGRATED, [preflight], timeout=float("inf"))
            self._expect(link.CHECKED, [preflight])
        finally:
            self._children.discard(preflight)
        return preflight.said[link.CHECKED]

    def _start_on_standby(self) -> None:
        current = self._children.current
        # Until it is prepared, a process does not listen for the order to finish.
        if not self._wait_until(lambda: not _yet_to_say(link.PREPARED, current.values()), STEP_TIMEOUT):
            raise ReloadFailed("Agenda is still starting. See its log.")
        # A role that is down has nothing to hand over, and starts with the rest.
        for role in list(current):
            self._new.append(self._children.start_role(role, self._code))
        self._expect(link.PREPARED, self._new)

    def _expect(self, message: str, children: Collection[RoleProcess], timeout: float = STEP_TIMEOUT) -> None:
        children = list(children)

        def ended() -> list[RoleProcess]:
            gone = [child for child in children if child.is_closed]
            return [child for child in gone if child.role != "preflight" or message not in child.said]

        self._wait_until(lambda: bool(ended()) or not _yet_to_say(message, children), timeout)
        for child in ended():
            unexplained = f"The new {child.role} process ended with status {child.status()}. See the log."
            raise ReloadFailed(child.said.get(link.FAILED, {}).get("cause", unexplained))
        for child in _yet_to_say(message, children):
            raise ReloadFailed(
                f"The new {child.role} process is not ready after {timeout:.0f} s. See the log."
            )


def _yet_to_say(message: str, children: Iterable[RoleProcess]) -> list[RoleProcess]:
    return [child for child in children if message not in child.said and not child.is_closed]

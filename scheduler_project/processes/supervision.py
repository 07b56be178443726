"""A role's side of `agenda up`. In a role that was started by itself, none of this does anything."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import click

from health.redaction import redact
from scheduler_project.processes import link

_LONGEST_CAUSE = 4000


class Supervision:
    def __init__(self, to_supervisor: socket.socket | None) -> None:
        self._link = to_supervisor
        start = to_supervisor and link.receive(to_supervisor)
        values = start.values if start else {}
        # True if it is to replace a process that still works, and must wait for its turn.
        self.standby: bool = values.get("standby", False)
        # Its number among the living processes of its role, and the numbers of the others.
        self.index: int = values.get("index", 0)
        self.other_indexes: list[int] = values.get("other_indexes", [])
        # For the preflight of a reload: the supervisor's settings until now.
        self.settings_in_use: dict[str, Any] | None = values.get("settings_in_use")
        # The sockets on which the process that it replaces listens, by "host:port".
        self.listeners = dict(zip(values.get("addresses", ()), start.sockets if start else (), strict=True))

    def own_name(self, name: str) -> str:
        """For something that two living processes of a role must not share."""
        return f"{name}.{self.index}" if self.index else name

    def report(self, name: str, *sockets: socket.socket, **values: Any) -> None:
        if self._link:
            link.send(self._link, name, sockets, **values)

    def report_failure(self, cause: str) -> None:
        """Why this process is about to exit, so that `agenda reload` can say it."""
        self.report(link.FAILED, cause=redact(cause)[:_LONGEST_CAUSE])

    def wait_for_turn(self) -> None:
        """Call it when all that can fail has been done, and no work has been taken yet."""
        self.report(link.PREPARED)
        if self._link and self.standby and not link.receive(self._link):
            raise SystemExit(1)

    def is_replaced(self, *, wait: bool = False) -> bool:
        """True from the moment that the supervisor says so, even in a process that was frozen just then."""
        with suppress(OSError):
            flags = socket.MSG_PEEK | (0 if wait else socket.MSG_DONTWAIT)
            return bool(self._link and self._link.recv(1, flags))
        return False

    def when_replaced(self, finish: Callable[[], None]) -> None:
        """Have a thread call `finish`, which returns once this process takes no new work."""

        def wait() -> None:
            if self.is_replaced(wait=True):
                finish()
                self.report(link.FINISHING)

        if self._link:
            threading.Thread(target=wait, name="supervision", daemon=True).start()

    def leave_to_parent(self) -> None:
        if self._link:
            self._link.close()
            self._link = None


@cache
def supervision() -> Supervision:
    if (descriptor := os.environ.pop(link.VARIABLE, None)) is None:
        return Supervision(None)
    os.set_inheritable(int(descriptor), False)
    own = Supervision(socket.socket(fileno=int(descriptor)))
    os.register_at_fork(after_in_child=own.leave_to_parent)
    return own


@contextmanager
def reporting_failure() -> Iterator[None]:
    own = supervision()
    try:
        yield
    except click.ClickException as refusal:
        own.report_failure(refusal.format_message())
        raise
    except click.exceptions.Exit:
        raise
    except Exception as error:
        own.report_failure(f"{type(error).__name__}: {error}")
        raise

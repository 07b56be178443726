"""One child of `agenda up`."""

import os
import select
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from scheduler_project.processes import link
from scheduler_project.processes.code_location import CodeLocation

# Leads the role's process group, and kills that group when its input closes: when the role has ended,
# or when the supervisor has, even by kill -9.
_GUARD = "trap '' HUP INT QUIT TERM; read -r _; kill -s KILL 0"


class RoleProcess:
    """`python -m MODULE...` in a process group of its own, so that Ctrl-C reaches the supervisor alone."""

    def __init__(
        self,
        role: str,
        module: Sequence[str],
        code: CodeLocation,
        *,
        index: int,
        listeners: Mapping[str, socket.socket],
        **start: Any,
    ) -> None:
        self.role = role
        self.index = index
        self.started_at = time.monotonic()
        # The values of each message that it has sent, by the message's name.
        self.said: dict[str, dict[str, Any]] = {}
        self.listeners: dict[str, socket.socket] = {}
        self.link, theirs = link.pair()
        self.has_hung_up = self.is_closed = False
        sockets = list(listeners.values())
        link.send(self.link, link.START, sockets, index=index, addresses=list(listeners), **start)
        self._guard = subprocess.Popen(["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, process_group=0)
        with theirs:
            try:
                # With -P, a health.py or the like in the working folder cannot shadow our packages.
                self._process = subprocess.Popen(
                    [code.python, "-P", "-m", *module],
                    stdin=subprocess.DEVNULL,
                    cwd=code.folder,
                    env={**os.environ, "PWD": str(code.folder), link.VARIABLE: str(theirs.fileno())},
                    process_group=self._guard.pid,
                    pass_fds=[theirs.fileno()],
                )
            except OSError:
                self._guard.communicate()
                self.link.close()
                raise
        self.pid = self._process.pid

    def status(self) -> int | None:
        """None while it runs; negative for the signal that killed it."""
        return self._process.poll()

    def wait(self, timeout: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def tell(self, name: str) -> None:
        link.send(self.link, name)

    def receive(self) -> None:
        """Take in all that it has sent, without waiting."""
        while not self.has_hung_up and select.select([self.link], [], [], 0)[0]:
            if (message := link.receive(self.link)) is None:
                self.has_hung_up = True
                return
            self.said[message.name] = message.values
            if message.name == link.LISTENING:
                self.listeners[message.values["address"]] = message.sockets[0]

    def close_listeners(self) -> None:
        """Left open here, they would queue clients that nobody is going to answer."""
        while self.listeners:
            self.listeners.popitem()[1].close()

    def close(self) -> None:
        """Kill whatever is left of it, so that no orphan keeps its port."""
        if self.is_closed:
            return
        self._process.kill()
        self._guard.communicate()
        self._process.wait()
        self.receive()
        self.has_hung_up = self.is_closed = True
        self.link.close()
        self.close_listeners()

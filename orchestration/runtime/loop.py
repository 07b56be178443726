"""The one runner of every loop. It owns the sleeping, the errors, the connection and the stop."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from django.db import DEFAULT_DB_ALIAS, connections
from django.db import Error as DatabaseError

from executors import sessions
from orchestration.runtime.django_internals import discard
from orchestration.runtime.forks import no_fork

log = logging.getLogger(__name__)

# Returns the seconds until it should run again, or None for the loop's interval.
Step = Callable[[], float | None]

_RETRY_AFTER = 0.5
_REMIND_EVERY = 30.0


class Loop:
    def __init__(self, name: str, step: Step, interval: float, *, uses_database: bool = True) -> None:
        self.name = name
        self._step = step
        self._interval = interval
        self._uses_database = uses_database
        self._poked = threading.Event()
        self.on_poke: Callable[[], None] = lambda: None
        self._stopped = False
        self._complained_at: float | None = None

    def start(self) -> None:
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def poke(self) -> None:
        """Run the step again at once."""
        if not self._poked.is_set():  # Asking is much cheaper than setting, and a burst pokes for each run.
            self._poked.set()
        self.on_poke()

    def take_poke(self) -> bool:
        """Whether it was poked since the last call. For a `LoopGroup`, which does this loop's sleeping."""
        if poked := self._poked.is_set():
            self._poked.clear()
        return poked

    def stop(self) -> None:
        """Does not wait: the step may be stuck on a frozen server."""
        self._stopped = True
        self.poke()

    def turn(self) -> float:
        """Run the step once, and say how long to sleep. Never raises."""
        began = time.monotonic()
        try:
            if self._uses_database:
                with no_fork():
                    sessions.pin_this_thread()
                    delay = self._step()
            else:
                delay = self._step()
        except Exception as error:
            self._failed(error)
            return _RETRY_AFTER
        if self._complained_at is not None:
            self._complained_at = None
            log.info("loop.recovered", extra={"loop": self.name})
        return max(self._interval - (time.monotonic() - began), 0) if delay is None else delay

    def _run(self) -> None:
        while not self._stopped:
            self._poked.clear()
            self._poked.wait(self.turn())
        if self._uses_database:
            drop_connection()

    def _failed(self, error: Exception) -> None:
        if self._uses_database:
            drop_connection()
        if self._complained_at is None or time.monotonic() - self._complained_at > _REMIND_EVERY:
            self._complained_at = time.monotonic()
            fields = {"loop": self.name, "error": str(error).partition("\n")[0], "next": "trying again"}
            log.error(
                "loop.failed", extra=fields, exc_info=None if isinstance(error, DatabaseError) else error
            )


class LoopGroup:
    """Loops that take turns on one thread, and so on one connection. One that fails holds up no other."""

    def __init__(self, name: str, loops: Sequence[Loop]) -> None:
        self._due_at = dict.fromkeys(loops, 0.0)
        self._runner = Loop(name, self._step, 0, uses_database=False)
        for loop in loops:
            loop.on_poke = self._runner.poke

    def start(self) -> None:
        self._runner.start()

    @property
    def is_running(self) -> bool:
        return self._runner.is_running

    def stop(self) -> None:
        self._runner.stop()

    def _step(self) -> float:
        for loop, due_at in self._due_at.items():
            if loop.take_poke() or due_at <= time.monotonic():
                delay = loop.turn()
                self._due_at[loop] = time.monotonic() + delay
        return max(min(self._due_at.values()) - time.monotonic(), 0)


def drop_connection() -> None:
    """Forget this thread's connection, whatever state it is in. The next query opens another."""
    discard(connections[DEFAULT_DB_ALIAS])

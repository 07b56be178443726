"""A circuit breaker: stops calling something that keeps failing, and tries it again after a while."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Literal, TypeVar

from health.forking import in_forked_child

log = logging.getLogger(__name__)

BreakerState = Literal["closed", "half-open", "open"]
T = TypeVar("T")


class CircuitOpen(Exception):
    """The call was refused without being made."""

    def __init__(self, message: str = "circuit breaker open") -> None:
        super().__init__(message)


class CircuitBreaker:
    """Opens after `threshold` failures in a row. After `timeout` seconds, one trial call decides.

    The lock is never held during a call, so a slow call delays no other.
    """

    def __init__(self, threshold: int, timeout: float, clock: Callable[[], float] = time.monotonic) -> None:
        if threshold < 1 or timeout <= 0:
            raise ValueError("a circuit breaker needs a threshold of 1 or more and a timeout above 0")
        self._threshold = threshold
        self._timeout = timeout
        self._clock = clock
        self._failures = 0
        self._opened_at: float | None = None
        # Advances at each change of state, so that the late result of an earlier call decides nothing.
        self._era = 0
        self._start_without_callers()
        in_forked_child(self._start_without_callers)

    def _start_without_callers(self) -> None:
        self._lock = threading.Lock()
        self._trial_started_at: float | None = None

    @property
    def state(self) -> BreakerState:
        opened_at = self._opened_at
        if opened_at is None:
            return "closed"
        return "open" if self._clock() - opened_at < self._timeout else "half-open"

    def call(self, fn: Callable[[], T], *, harmless: tuple[type[BaseException], ...] = ()) -> T:
        """Return `fn()`, or raise `CircuitOpen`. A `harmless` exception passes through as a success."""
        era = self._admit()
        succeeded: bool | None = None  # Stays None if the caller was interrupted, which proves nothing.
        try:
            result = fn()
            succeeded = True
            return result
        except harmless:
            succeeded = True
            raise
        except Exception:
            succeeded = False
            raise
        finally:
            self._record(era, succeeded)

    def _admit(self) -> int:
        with self._lock:
            state = self.state
            if state == "open":
                raise CircuitOpen
            if state == "half-open":
                # A trial that never returns gives up its place after another timeout.
                now = self._clock()
                if self._trial_started_at is not None and now - self._trial_started_at < self._timeout:
                    raise CircuitOpen
                self._trial_started_at = now
                self._era += 1
            return self._era

    def _record(self, era: int, succeeded: bool | None) -> None:
        with self._lock:
            if era != self._era:
                return
            self._trial_started_at = None
            if succeeded is None:
                return
            self._failures = failures = 0 if succeeded else self._failures + 1
            if self._opened_at is None and failures < self._threshold:
                return
            self._opened_at = None if succeeded else self._clock()
            self._era += 1
        if succeeded:
            log.info("breaker.closed")
        else:
            log.warning("breaker.opened", extra={"failures": failures, "retry_in": self._timeout})

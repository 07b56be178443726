"""A circuit breaker: stops calling something that keeps failing, and tries it again after a while."""

import ctypes
import logging
import math
import time
from collections.abc import Callable
from typing import Literal, TypeVar

from health.sharing import SharedLock, shared

log = logging.getLogger(__name__)

BreakerState = Literal["closed", "half-open", "open"]
T = TypeVar("T")

_NEVER = -math.inf


class CircuitOpen(Exception):
    """The call was refused without being made."""

    def __init__(self, message: str = "circuit breaker open") -> None:
        super().__init__(message)


class _Circuit(ctypes.Structure):
    _fields_ = (
        ("failures", ctypes.c_int64),
        # Advances at each change of state, so that the late result of an earlier call decides nothing.
        ("era", ctypes.c_int64),
        ("opened_at", ctypes.c_double),
        ("trial_started_at", ctypes.c_double),
    )


class CircuitBreaker:
    """Opens after `threshold` failures in a row. After `timeout` seconds, one trial call decides.

    Processes forked after it was made share it, so a server gives one answer whichever of them is asked.
    The lock is never held during a call, so a slow call delays no other.
    """

    def __init__(self, threshold: int, timeout: float, clock: Callable[[], float] = time.monotonic) -> None:
        if threshold < 1 or timeout <= 0:
            raise ValueError("a circuit breaker needs a threshold of 1 or more and a timeout above 0")
        self._threshold = threshold
        self._timeout = timeout
        self._clock = clock
        self._lock = SharedLock()
        self._circuit = shared(_Circuit)
        self._circuit.opened_at = self._circuit.trial_started_at = _NEVER

    @property
    def state(self) -> BreakerState:
        opened_at = self._circuit.opened_at
        if opened_at == _NEVER:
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
        circuit = self._circuit
        with self._lock.held():
            state = self.state
            if state == "open":
                raise CircuitOpen
            if state == "half-open":
                # A trial that never returns gives up its place after another timeout.
                now = self._clock()
                if now - circuit.trial_started_at < self._timeout:
                    raise CircuitOpen
                circuit.trial_started_at = now
                circuit.era += 1
            return int(circuit.era)

    def _record(self, era: int, succeeded: bool | None) -> None:
        circuit = self._circuit
        with self._lock.held():
            if era != circuit.era:
                return
            circuit.trial_started_at = _NEVER
            if succeeded is None:
                return
            circuit.failures = failures = 0 if succeeded else circuit.failures + 1
            if circuit.opened_at == _NEVER and failures < self._threshold:
                return
            circuit.opened_at = _NEVER if succeeded else self._clock()
            circuit.era += 1
        if succeeded:
            log.info("breaker.closed")
        else:
            log.warning("breaker.opened", extra={"failures": failures, "retry_in": self._timeout})

"""Tells a second request to stop, which means at once, from a copy of the first."""

import math
import signal
import time
from enum import Enum, auto

# A wrapper such as `make` or `timeout` passes on a signal that its whole process group has had already.
COPIES_WITHIN = 0.2


class StopRequest(Enum):
    FIRST = auto()
    COPY = auto()
    FURTHER = auto()


class StopSignals:
    def __init__(self) -> None:
        self._last_request_at = -math.inf

    def note(self, number: int = signal.SIGTERM) -> StopRequest:
        """Call it for each signal. A handler should do nothing for a copy, which may have interrupted it."""
        if number == signal.SIGQUIT:  # It always means at once.
            return StopRequest.FURTHER
        before, now = self._last_request_at, time.monotonic()
        if now - before < COPIES_WITHIN:
            return StopRequest.COPY
        self._last_request_at = now
        return StopRequest.FIRST if before == -math.inf else StopRequest.FURTHER

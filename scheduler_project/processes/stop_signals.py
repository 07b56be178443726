"""Tells a second request to stop, which means at once, from a copy of the first."""

import math
import time

# A wrapper such as `make` or `timeout` passes on a signal that its whole process group has had already.
COPIES_WITHIN = 0.2


class StopSignals:
    def __init__(self) -> None:
        self._requests = 0
        self._last_request_at = -math.inf

    def note(self) -> bool:
        """Call it for each signal. True if this one is a further request."""
        now = time.monotonic()
        if now - self._last_request_at < COPIES_WITHIN:
            return False
        self._requests, self._last_request_at = self._requests + 1, now
        return self._requests > 1

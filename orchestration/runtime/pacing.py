import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Pace:
    """For a query whose cost grows with the backlog: the longer it took, the longer until it runs again."""

    def __init__(self, factor: float, longest_rest: float, steeper_from: float = math.inf) -> None:
        """If it took longer than `steeper_from` twice in a row, the factor grows in proportion."""
        self._steeper_from, self._took = steeper_from, 0.0
        self._factor = factor
        self._longest_rest = longest_rest
        # By the monotonic clock.
        self.rested_at = 0.0

    @property
    def is_rested(self) -> bool:
        return time.monotonic() >= self.rested_at

    def rest_after(self, seconds: float) -> None:
        factor = self._factor * max(min(seconds, self._took) / self._steeper_from, 1)
        self._took = seconds
        self.rested_at = time.monotonic() + min(seconds * factor, self._longest_rest)

    @contextmanager
    def timed(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.rest_after(time.monotonic() - began)

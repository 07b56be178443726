import time
from collections.abc import Iterator
from contextlib import contextmanager


class Pace:
    """For a query whose cost grows with the backlog: the longer it took, the longer until it runs again."""

    def __init__(self, factor: float, longest_rest: float) -> None:
        self.factor = factor
        self._longest_rest = longest_rest
        # By the monotonic clock.
        self.rested_at = 0.0

    @property
    def is_rested(self) -> bool:
        return time.monotonic() >= self.rested_at

    def rest_after(self, seconds: float) -> None:
        self.rested_at = time.monotonic() + min(seconds * self.factor, self._longest_rest)

    @contextmanager
    def timed(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.rest_after(time.monotonic() - began)

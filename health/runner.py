"""Runs calls that may never return, each under a deadline, on a bounded number of threads."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from health.forking import in_forked_child

T = TypeVar("T")

THREADS_PER_KEY = 4


class Attempt(Generic[T]):
    """One call, which several callers may be waiting for."""

    _value: T

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._due_at = time.monotonic() + deadline
        self._finished_at = float("inf")
        self._finished = threading.Event()
        self._error: Exception | None = None

    def result(self) -> T:
        """Wait until the deadline at most, then return or raise what the call did, or `TimeoutError`."""
        self._finished.wait(self._due_at - time.monotonic())
        if self._finished_at > self._due_at:
            raise TimeoutError(f"no answer within {self._deadline:g} s")
        if self._error:
            raise self._error
        return self._value

    def seconds_since(self, start: float) -> float:
        """How long a caller who asked at `start` had to wait for this call."""
        return max(0.0, min(self._finished_at, self._due_at) - start)

    def _run(self, fn: Callable[[], T]) -> None:
        try:
            self._value = fn()
        except Exception as error:
            self._error = error
        except BaseException as error:  # A sys.exit() must not reach the thread that asked.
            self._error = RuntimeError(repr(error))

    def _finish(self) -> None:
        self._finished_at = time.monotonic()
        self._finished.set()


class Runner:
    """Python cannot stop a thread, so the only defence against a frozen call is not to start more of them.

    Calls with one key ask the same question. Once `THREADS_PER_KEY` of them are under way, a further caller
    shares the newest: a crowd gets a fresh answer from a healthy dependency, and a frozen one costs no more
    threads. Where keys come from outside, `capacity` bounds the threads of all keys together.
    """

    def __init__(self, capacity: float = float("inf")) -> None:
        self._capacity = capacity
        self._start_without_threads()
        in_forked_child(self._start_without_threads)

    def _start_without_threads(self) -> None:
        self._changed = threading.Condition()
        self._under_way: dict[Attempt[Any], Hashable] = {}

    def start(self, key: Hashable, fn: Callable[[], T], deadline: float) -> Attempt[T]:
        attempt: Attempt[T] = Attempt(deadline)
        with self._changed:
            if not self._changed.wait_for(lambda: self._has_room() or self._to_share(key), deadline):
                return attempt  # Never started, and overdue by now.
            if shared := self._to_share(key):
                return shared
            # A daemon, unlike a pool's thread, does not keep the process from exiting.
            thread = threading.Thread(target=self._run, args=(attempt, fn), name="health-call", daemon=True)
            try:
                thread.start()
            except RuntimeError as error:  # The process is out of threads or, on Python 3.12, exiting.
                attempt._error = error
                attempt._finish()
            else:
                self._under_way[attempt] = key
        return attempt

    def _has_room(self) -> bool:
        return len(self._under_way) < self._capacity

    def _to_share(self, key: Hashable) -> Attempt[Any] | None:
        alike = [attempt for attempt, its_key in self._under_way.items() if its_key == key]
        return alike[-1] if len(alike) >= THREADS_PER_KEY else None

    def _run(self, attempt: Attempt[T], fn: Callable[[], T]) -> None:
        attempt._run(fn)
        # Withdrawn before it is announced, so that nobody is handed an answer older than the question.
        with self._changed:
            del self._under_way[attempt]
            self._changed.notify_all()
        attempt._finish()

"""What the worker needs of the standard library's private names."""

import _signal  # type: ignore[import-not-found]
import asyncio
import concurrent.futures.thread
import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_entry = ctypes.create_string_buffer(128)
_putenv = ctypes.CDLL(None).putenv


def overwrite_variable(name: str, value: str) -> None:
    """Set one short environment variable, always the same, for each of millions of runs.

    `os.environ` would leak memory, since libc keeps every value that it is given.
    """
    key, encoded = name.encode(), value.encode()
    _entry.value = key + b"=" + encoded
    _putenv(_entry)
    os.environ._data[key] = encoded  # type: ignore[attr-defined]


def variables_without(name: str) -> dict[bytes, bytes]:
    """The environment, after each of millions of runs. A copy of `os.environ` would decode every entry."""
    variables: dict[bytes, bytes] = os.environ._data.copy()  # type: ignore[attr-defined]
    variables.pop(name.encode(), None)
    return variables


def set_signal_handler(number: int, handler: Callable[[int, FrameType | None], None]) -> None:
    """`signal.signal` takes ten times as long, in trying to make an enum of each handler."""
    _signal.signal(number, handler)


@contextmanager
def hiding_the_event_loop() -> Iterator[None]:
    """For a short blocking call from a coroutine, which then runs as it would outside the thread's loop."""
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)


def thread_ids() -> set[int]:
    """Of every thread that is in Python code, also one that `threading` did not start."""
    return set(sys._current_frames())


def finish_thread_pools() -> None:
    """As at the interpreter's exit: each `ThreadPoolExecutor` does what is queued, and its threads end."""
    concurrent.futures.thread._python_exit()

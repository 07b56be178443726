"""Keeps the garbage collector out of a process's start, and of the making of many objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """What is imported lives to the end. Looking for garbage in it, then and at the exit, takes 0.3 s."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def collect_less_often() -> None:
    """With Python's own threshold, migrations and long lists spend a fifth of their time on collecting."""
    gc.set_threshold(20_000)

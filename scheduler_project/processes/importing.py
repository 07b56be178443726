"""Keeps the garbage collector out of a process's start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# With Python's own 700, a migration or a long list spends a fifth of its time on looking for garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


@contextmanager
def without_collecting() -> Iterator[None]:
    """What is imported lives to the end. Looking for garbage in it, then and at the exit, takes 0.3 s."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()

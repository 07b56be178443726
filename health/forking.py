"""A forked child inherits locks and sockets, but not the threads that would release them."""

import os
from collections.abc import Callable
from weakref import WeakMethod

_repairs: set[WeakMethod[Callable[[], None]]] = set()


def in_forked_child(method: Callable[[], None]) -> None:
    """Call a bound method in every child that is forked while its object lives."""
    _repairs.add(WeakMethod(method, _repairs.discard))


def _repair_all() -> None:
    for reference in _repairs.copy():
        if method := reference():
            method()


os.register_at_fork(after_in_child=_repair_all)

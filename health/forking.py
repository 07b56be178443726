"""A forked child inherits locks and sockets, but not the threads that would release them."""

import os
from collections.abc import Callable
from weakref import WeakMethod

_repairs: list[WeakMethod[Callable[[], None]]] = []


def in_forked_child(method: Callable[[], None]) -> None:
    """Call a bound method of a long-lived object in every child that is forked while the object lives."""
    _repairs.append(WeakMethod(method))


def _repair_all() -> None:
    for reference in _repairs.copy():
        if method := reference():
            method()


os.register_at_fork(after_in_child=_repair_all)

"""Finds the processes below a worker's main one."""

import os
from contextlib import suppress

import psutil

from tests.support.janitor import is_alive


def helper_of(worker, name):
    """Its "event loop", "fork server" or "lifeline", or None."""
    with suppress(psutil.Error, OSError):
        return next((child for child in _children(worker) if _name_of(child) == name), None)
    return None


def pool_of(worker):
    """The processes that run Python jobs."""
    return _children(helper_of(worker, "fork server"))


def _children(parent):
    with suppress(psutil.Error):
        return sorted(filter(is_alive, parent.children() if parent else []), key=lambda child: child.pid)
    return []


def _name_of(child):
    if "orchestration.worker.event_loop" in child.cmdline():
        return "event loop"
    if "agenda-lifeline" in child.cmdline():
        return "lifeline"
    return "fork server" if os.getsid(child.pid) == child.pid else "Celery's pool"

"""Forks the pool's processes. It is itself a fork of the worker, made before that has threads at work.

Celery's own pool cannot be resized safely on every transport, and hands out nothing while the broker is away.
A fork of the busy main process would inherit its sockets, and locks that other threads hold.
"""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import billiard
import psutil
from celery import Celery

from health import metrics_folder
from orchestration.running import process_tree
from orchestration.runtime import celery_internals
from orchestration.worker.channel import Channel
from orchestration.worker.lease import Lease
from orchestration.worker.messages import RunnerSettings
from orchestration.worker.pool_process import PoolProcess
from orchestration.worker.tickets import Tickets

log = logging.getLogger(__name__)

_REAP_EVERY = 1.0


class PoolSetup(NamedTuple):
    app: Celery
    hostname: str
    lease: Lease
    settings: RunnerSettings
    # Descriptors that a pool process keeps, and that a job's own forks must not.
    private_descriptors: tuple[int, ...]


class ForkServer:
    """The main process's handle on it. The pool's processes die with it."""

    def __init__(self, setup: PoolSetup) -> None:
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if not (pid := os.fork()):
            try:
                self._requests.close()
                _serve(theirs, setup)
            except BaseException:
                log.exception("pool.fork_server_failed")
            finally:
                os._exit(0)
        theirs.close()
        self._requests.setblocking(False)
        self.process = psutil.Process(pid)

    def fork(self, index: int, tickets: Tickets) -> Channel:
        """The process says `Ready` on the channel. `index` is one that no other living pool process has."""
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):  # Then the channel is found closed, as if the process had died.
            descriptors = [theirs.fileno(), tickets.descriptor]
            socket.send_fds(self._requests, [str(index).encode()], descriptors, socket.MSG_NOSIGNAL)
        return Channel(ours)

    @property
    def is_alive(self) -> bool:
        return process_tree.is_alive(self.process)

    def close(self) -> None:
        self._requests.close()
        process_tree.send([self.process], signal.SIGKILL)
        with suppress(psutil.Error):
            self.process.wait(1)


def _serve(requests: socket.socket, setup: PoolSetup) -> None:
    os.setsid()
    # A service manager may signal every process of the worker. Only the main one decides when to stop.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda number, frame: None)
    requests.settimeout(_REAP_EVERY)
    children: list[Any] = []
    while True:
        with suppress(TimeoutError):
            index, descriptors, _, _ = socket.recv_fds(requests, 16, 2)
            if not index:
                return
            children += _fork(int(index), descriptors, requests, setup)
        for child in [child for child in children if child.exitcode is not None]:
            if child.exitcode:
                cause = f"signal {-child.exitcode}" if child.exitcode < 0 else f"exitcode {child.exitcode}"
                log.warning("worker.process_replaced", extra={"old_pid": child.pid, "cause": cause})
            child.join()
            children.remove(child)


def _fork(index: int, descriptors: list[int], requests: socket.socket, setup: PoolSetup) -> list[Any]:
    # Through billiard, so that Celery and kombu reset their connections as in a pool of their own.
    context: Any = billiard.get_context("fork")
    child = context.Process(
        target=_live, args=(index, descriptors, requests, setup), name=f"AgendaPool-{index}"
    )
    child.daemon, child.index = True, index
    try:
        child.start()
    except OSError as error:
        log.error("pool.fork_failed", extra={"error": str(error)})
        return []
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
    return [child]


def _live(index: int, descriptors: list[int], requests: socket.socket, setup: PoolSetup) -> None:
    """The whole life of one pool process. In a session of its own, its runs' processes can be told apart."""
    requests.close()
    os.setsid()
    channel, tickets = Channel(socket.socket(fileno=descriptors[0])), Tickets(descriptors[1])
    _close_in_forks(setup.private_descriptors)
    metrics_folder.write_as(f"pool-{index}")
    celery_internals.initialize_pool_process(setup.app, setup.hostname)
    # Celery ignores it, and a job's subprocess would inherit that.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    process = PoolProcess(setup.app, channel, tickets, setup.lease, setup.settings)
    process.serve()
    deadline = time.monotonic() + setup.settings.stop_grace
    process.wind_down()
    process.close()
    _within(deadline - time.monotonic(), _flush)
    os._exit(0)


def _close_in_forks(descriptors: tuple[int, ...]) -> None:
    still_open = list(descriptors)

    def close() -> None:
        while still_open:
            os.close(still_open.pop())

    os.register_at_fork(after_in_child=close)


def _flush() -> None:
    """Telemetry is flushed by a receiver of Celery's signal."""
    celery_internals.finalize_pool_process()
    if sentry := sys.modules.get("sentry_sdk"):
        sentry.flush()


def _within(timeout: float, step: Callable[[], None]) -> None:
    thread = threading.Thread(target=step, daemon=True)
    thread.start()
    thread.join(max(timeout, 0.2))

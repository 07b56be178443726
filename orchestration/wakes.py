"""Messages that tell an executor to look in the database. They carry nothing, so losing one loses nothing."""

import logging
import math
import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from celery import Celery
from django.db import Error as DatabaseError
from django.db import transaction
from kombu import Connection, Exchange, Producer, Queue

from executors.models import executor_queue
from executors.roster import ExecutorState
from orchestration.runtime import sql
from orchestration.scheduling.routing import Route

log = logging.getLogger(__name__)

TASK = "agenda.wake"
# A frozen broker may hold a sender up for about this long, once in each quiet spell.
_SEND_TIMEOUT = 1
_QUIET_SPELL = 2.0
_TIMEOUTS = ("socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout")
_STILL_AWAKE = 2.0
_all_woken_at: dict[int, float] = {}


def queue_named(name: str) -> Queue:
    return Queue(name, Exchange(name), routing_key=name)


def route_wake(
    name: str, args: object, kwargs: object, options: dict[str, Any], **_: object
) -> dict[str, Any] | None:
    """The Celery router: a wake goes to the queue of the tag, or of the executor, that routing chose."""
    if name != TASK or "chosen_queue" not in options:
        return None
    # Not by name: Celery would add that queue to those which this process consumes.
    return {"queue": queue_named(options.pop("chosen_queue"))}


def wake_for(routes: Iterable[Route]) -> None:
    """Once the transaction commits, wake a process for each row, as far as its executor has idle ones."""
    queues: defaultdict[ExecutorState, list[str]] = defaultdict(list)
    for route in routes:
        if route.executor:
            queues[route.executor].append(route.queue)
    if queues:
        transaction.on_commit(partial(_wake_the_idle, queues))


def _wake_the_idle(queues: Mapping[ExecutorState, list[str]]) -> None:
    wanted: Counter[str] = Counter()
    for executor, own in queues.items():
        if len(own) > executor.concurrency:
            if _is_behind(executor, len(own)):
                continue
            _all_woken_at[executor.id] = time.monotonic()
        wanted.update(own[: executor.concurrency])
    if wanted:
        send(wanted)


def _is_behind(executor: ExecutorState, new_rows: int) -> bool:
    """All its processes were just woken, and earlier rows still wait for each. More wakes would slow it."""
    if time.monotonic() - _all_woken_at.get(executor.id, -math.inf) < _STILL_AWAKE:
        with suppress(DatabaseError):
            beyond = new_rows + executor.concurrency
            return bool(sql.run(sql.BACKLOG_BEYOND, prepare=False, executor=executor.id, rows=beyond))
    return False


def wake(executor: ExecutorState, count: int = 1) -> None:
    transaction.on_commit(partial(send, {executor_queue(executor.uuid): min(count, executor.concurrency)}))


def send(queues: Mapping[str, int]) -> bool:
    """False if the broker did not take them. The executor then wakes itself at a later ping."""
    return _sender.send(queues)


def warm_up() -> None:
    """Pay now for what the first wake would: imports, the app's set-up and a connection."""
    if _sender.app:
        app = _sender.app()
        app.finalize()
        _ = app.amqp.router, app.amqp.send_task_message, app.backend, app.AsyncResult, app.timezone
        _sender.send({})


def use_app(app: Callable[[], Celery]) -> None:
    """Say how to get the Celery app that sends. It is asked for at the first wake."""
    global _sender
    _sender = _Sender(app)


class _Sender:
    def __init__(self, app: Callable[[], Celery] | None) -> None:
        self.app = app
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._producer: Producer | None = None
        self._quiet_until = 0.0

    def send(self, queues: Mapping[str, int]) -> bool:
        with self._lock:
            if self.app is None or time.monotonic() < self._quiet_until:
                return False
            # A connection that idled through a restart of the broker fails once.
            for last_try in (False, True) if self._producer else (True,):
                began = time.monotonic()
                try:
                    self._publish(self.app(), queues)
                    return True
                except Exception as error:
                    self._disconnect()
                    if last_try or time.monotonic() - began >= _SEND_TIMEOUT:
                        log.warning("wake.not_sent", extra={"error": f"{type(error).__name__}: {error}"})
                        break
            self._quiet_until = time.monotonic() + _QUIET_SPELL
            return False

    def _publish(self, app: Celery, queues: Mapping[str, int]) -> None:
        if self._producer is None:
            options = {"max_retries": 0, **dict.fromkeys(_TIMEOUTS, _SEND_TIMEOUT)}
            self._connection = app.connection_for_write(
                connect_timeout=_SEND_TIMEOUT, heartbeat=0, transport_options=options
            )
            self._producer = Producer(self._connection.default_channel, auto_declare=False)
        for queue, count in queues.items():
            for _ in range(count):
                app.send_task(
                    TASK,
                    producer=self._producer,
                    retry=False,
                    ignore_result=True,
                    serializer="json",
                    chosen_queue=queue,
                )

    def _disconnect(self) -> None:
        connection, self._connection, self._producer = self._connection, None, None
        if connection:
            with suppress(Exception):
                connection.collect(socket_timeout=0.1)


def _start_afresh() -> None:
    global _sender
    _inherited.append(_sender)  # Collecting it would close the socket that the parent still uses.
    _sender = _Sender(_sender.app)


_sender = _Sender(None)
_inherited: list[_Sender] = []
os.register_at_fork(after_in_child=_start_afresh)

"""Messages that tell an executor to look in the database. They carry nothing, so losing one loses nothing."""

import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from django.db import transaction

from executors.models import executor_queue
from executors.roster import ExecutorState

# Celery and kombu are imported at the first wake, which a command that only reads never sends.
if TYPE_CHECKING:
    from celery import Celery
    from kombu import Connection, Producer, Queue

    from orchestration.scheduling.routing import Route

log = logging.getLogger(__name__)

TASK = "agenda.wake"
# A frozen broker may hold a sender up for about this long.
_SEND_TIMEOUT = 1
_QUIET_SPELL = 2.0
_TIMEOUTS = ("socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout")
# With a project's `task_send_sent_event`, Flower would list each wake as a task that never starts.
_NO_EVENTS = SimpleNamespace(publish=lambda *args, **options: None)


class Wake(NamedTuple):
    executor_id: int
    queue: str
    messages: int


def queue_named(name: str) -> "Queue":
    from kombu import Exchange, Queue

    return Queue(name, Exchange(name), routing_key=name)


def route_wake(
    name: str, args: object, kwargs: object, options: dict[str, Any], **_: object
) -> dict[str, Any] | None:
    """The Celery router: a wake goes to the queue of the tag, or of the executor, that routing chose."""
    if name != TASK or "chosen_queue" not in options:
        return None
    # Not by name: Celery would add that queue to those which this process consumes.
    return {"queue": queue_named(options.pop("chosen_queue"))}


def wake_for(routes: Iterable["Route"]) -> None:
    """Once the transaction commits, wake the executor of each of these new rows."""
    queues = defaultdict(list)
    for route in routes:
        if route.executor:
            queues[route.executor].append(route.queue)
    for executor, own in queues.items():
        wake(executor, len(own), own[0])


def wake(executor: ExecutorState, rows: int = 1, queue: str = "") -> None:
    # On version 0.1.0 a message wakes one process.
    count = 1 if executor.processes else min(rows, executor.concurrency)
    transaction.on_commit(lambda: _deliver(Wake(executor.id, queue or executor_queue(executor.uuid), count)))


def deliver_with(deliver: Callable[[Wake], None]) -> Callable[[Wake], None]:
    """For a worker, which needs no broker to wake itself, and must not wait for one to wake others.

    Gives the way that it replaces.
    """
    global _deliver
    replaced, _deliver = _deliver, deliver
    return replaced


def _send_now(wake: Wake) -> None:
    queues = {wake.queue: wake.messages}
    if not _sender.has_failed:
        send(queues)
    elif _sender.may_try_again():  # A broker that is frozen holds up the firing once, and not at each try.
        threading.Thread(target=send, args=[queues], name="wakes", daemon=True).start()


def send(queues: Mapping[str, int]) -> bool:
    """False if the broker did not take them. The executor then finds the rows by its own timer."""
    return _sender.send(queues)


def warm_up() -> None:
    """Pay now for what the first wake would: imports, the app's set-up and a connection."""
    if _sender.app:
        app = _sender.app()
        app.finalize()
        _ = app.amqp.router, app.amqp.send_task_message, app.backend, app.AsyncResult, app.timezone
        _sender.send({})


def use_app(app: Callable[[], "Celery"]) -> None:
    """Say how to get the Celery app that sends. It is asked for at the first wake."""
    global _sender
    _sender = _Sender(app)


class _Sender:
    def __init__(self, app: Callable[[], "Celery"] | None) -> None:
        self.app = app
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._producer: Producer | None = None
        self._quiet_until = 0.0
        self.has_failed = False

    def may_try_again(self) -> bool:
        return time.monotonic() >= self._quiet_until and not self._lock.locked()

    def send(self, queues: Mapping[str, int]) -> bool:
        with self._lock:
            if self.app is None or time.monotonic() < self._quiet_until:
                return False
            # A connection that idled through a restart of the broker fails once.
            for last_try in (False, True) if self._producer else (True,):
                began = time.monotonic()
                try:
                    self._publish(self.app(), queues)
                    self.has_failed = False
                    return True
                except Exception as error:
                    self._disconnect()
                    if last_try or time.monotonic() - began >= _SEND_TIMEOUT:
                        log.warning("wake.not_sent", extra={"error": f"{type(error).__name__}: {error}"})
                        break
            self._quiet_until, self.has_failed = time.monotonic() + _QUIET_SPELL, True
            return False

    def _publish(self, app: "Celery", queues: Mapping[str, int]) -> None:
        if self._producer is None:
            from kombu import Producer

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
                    event_dispatcher=_NO_EVENTS,
                )

    def _disconnect(self) -> None:
        connection, self._connection, self._producer = self._connection, None, None
        if connection:
            with suppress(Exception):
                connection.collect(socket_timeout=0.1)


def _start_afresh() -> None:
    global _sender, _deliver
    _deliver = _send_now
    _inherited.append(_sender)  # Collecting it would close the socket that the parent still uses.
    _sender = _Sender(_sender.app)


_sender = _Sender(None)
_deliver: Callable[[Wake], None] = _send_now
_inherited: list[_Sender] = []
os.register_at_fork(after_in_child=_start_afresh)

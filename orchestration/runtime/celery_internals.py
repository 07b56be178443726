"""What the worker needs of Celery beyond its documented interface. The tests try each on the real library."""

import logging
import os
from collections.abc import Callable, Collection
from typing import Any

from celery import Celery
from celery.concurrency import prefork
from celery.worker import state
from kombu import Queue

log = logging.getLogger(__name__)


def initialize_pool_process(app: Celery, hostname: str) -> None:
    """As in a process of Celery's own pool. It sends `worker_process_init`, and dies with its parent."""
    prefork.process_initializer(app, hostname)


def finalize_pool_process() -> None:
    """Sends `worker_process_shutdown`."""
    prefork.process_destructor(os.getpid(), 0)


def handled_by_the_consumer(handle: Callable[[], None]) -> Callable[..., Callable[..., None]]:
    """A task's `Strategy`: each message calls `handle` in the main process, and takes no pool process."""

    def strategy(task: object, app: Celery, consumer: Any, **_: object) -> Callable[..., None]:
        def on_message(message: Any, *_: object) -> None:
            handle()
            message.ack_log_error(log, consumer.connection_errors)

        return on_message

    return strategy


def has_reserved_tasks() -> bool:
    """Ordinary tasks have been taken from the broker, and may have used up the consumer's prefetch."""
    return bool(state.reserved_requests)


def has_running_tasks() -> bool:
    return bool(state.active_requests)


def ask_worker_to_stop(status: int) -> None:
    state.should_stop = status  # type: ignore[assignment]


def raise_if_stopping() -> None:
    state.maybe_shutdown()


class ConsumerControl:
    """A worker's consumer while it is connected. Use it only on the consumer's own thread."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer

    def call_repeatedly(self, interval: float, step: Callable[[], None]) -> Callable[[], None]:
        """On the consumer's thread. Gives the way to cancel it."""

        def if_connected() -> None:
            if self._consumer.task_consumer is not None:
                step()

        timer = self._consumer.timer.call_repeatedly(interval, self._consumer.call_soon, (if_connected,))
        cancel: Callable[[], None] = timer.cancel
        return cancel

    def change_queues(self, add: Collection[Queue], cancel: Collection[str]) -> None:
        tasks = self._consumer.task_consumer
        for name in cancel:
            tasks.cancel_by_queue(name)
        for queue in add:
            tasks.add_queue(queue)
        tasks.consume()

    def cancel_all_queues(self) -> None:
        tasks = self._consumer.task_consumer
        for queue in list(tasks.queues):
            tasks.cancel_by_queue(queue.name)

    @property
    def can_reconnect(self) -> bool:
        """Celery's event loop, as on Redis and RabbitMQ, acts on the error. Its other loop only logs it."""
        return self._consumer.hub is not None

    def reconnect(self, why: str) -> None:
        raise self._consumer.connection.connection_errors[0](why)

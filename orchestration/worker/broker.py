"""The worker's side of the broker: the wakes that it sends, its queues, and whether messages arrive."""

import logging
import threading
import time
from collections.abc import Callable

from executors.models import executor_queue
from executors.presence import OwnBoot
from orchestration import wakes
from orchestration.runtime import celery_internals
from orchestration.runtime.celery_internals import ConsumerControl

log = logging.getLogger(__name__)

PULSE_EVERY = 0.5
# After this long without a wake, the worker sends itself one, to see whether its connection still delivers.
TEST_AFTER = 10.0
# Counted in pulses and not in seconds, so that a process that was frozen first reads what has arrived.
_DEAF_AFTER_PULSES = 10


class BrokerMonitor:
    """`pulse`, `received` and `disconnected` run on the consumer's thread, and `send` on one of its own."""

    def __init__(self, boot: OwnBoot, wake_dispatcher: Callable[[], None]) -> None:
        self._boot = boot
        self._wake_dispatcher = wake_dispatcher
        self.tag_queues: frozenset[str] = frozenset()
        self.consumed: frozenset[str] = frozenset()
        self.draining = False
        self.notify_sender: Callable[[], None] = lambda: None
        self.on_queues_changed: Callable[[], None] = lambda: None
        self._connected = self._testable = False
        self._lock = threading.Lock()
        self._unsent: dict[str, int] = {}
        self._quiet_since = time.monotonic()
        self._received = 0
        # While a test is under way: the count of wakes from before it was sent, and the pulses since.
        self._test: int | None = None
        self._pulses = 0

    def deliver(self, wake: wakes.Wake) -> None:
        """Any thread may call it, and is never held up by the broker."""
        if wake.executor_id == self._boot.executor_id:
            self._wake_dispatcher()
            return
        with self._lock:
            self._unsent[wake.queue] = max(wake.messages, self._unsent.get(wake.queue, 0))
        self.notify_sender()

    def send(self) -> None:
        with self._lock:
            unsent, self._unsent = self._unsent, {}
        if unsent:
            wakes.send(unsent)
        if self._testable and self._test is None and time.monotonic() > self._quiet_since + TEST_AFTER:
            received, self._quiet_since = self._received, time.monotonic()
            if wakes.send({executor_queue(self._boot.uuid): 1}):
                self._pulses, self._test = 0, received

    def received(self) -> None:
        self._received += 1
        self._quiet_since = time.monotonic()
        self._wake_dispatcher()

    def disconnected(self) -> None:
        if self._connected and not self.draining:
            log.warning("broker.lost")
        self._connected = self._testable = False
        self.consumed, self._test = frozenset(), None

    def pulse(self, consumer: ConsumerControl) -> None:
        if not self._connected:
            self._connected = True
            if not self.draining:  # Celery runs its timers once more as it shuts down.
                log.info("broker.consuming")
        self._testable = consumer.can_reconnect and not (
            self.draining or celery_internals.has_reserved_tasks()
        )
        if self.draining:  # A project's ordinary tasks should go to the other workers too.
            consumer.cancel_all_queues()
        elif (wanted := self.tag_queues) != self.consumed:
            consumer.change_queues(
                [wakes.queue_named(name) for name in wanted - self.consumed], self.consumed - wanted
            )
            self.consumed = wanted
            self.on_queues_changed()
        if self._is_deaf():
            consumer.reconnect("wakes are sent, but none arrives")

    def _is_deaf(self) -> bool:
        """A connection can die without a word, and leave the consumer waiting on it for ever."""
        if self._test is None:
            return False
        self._pulses += 1
        waiting = self._testable and self._received == self._test
        if not waiting or self._pulses > _DEAF_AFTER_PULSES:
            self._test = None
        return waiting and self._test is None

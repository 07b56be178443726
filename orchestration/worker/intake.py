"""The worker's side of the broker: which queues it consumes, and whether it really can."""

import logging
import time
from collections.abc import Callable
from typing import Any

from celery.worker import state
from django.conf import settings

from health.dependencies import dependency_name, probe_for_url
from orchestration.wakes import queue_named

log = logging.getLogger(__name__)

PULSE_EVERY = 0.25
PROBE_EVERY = 1.5
# With no pulse, or no answer to a probe, for this long, the executor stops attracting work.
_PATIENCE = 4.0
_DEAF_AFTER = 5.0


class Intake:
    """`connected`, `disconnected` and `pulse` run on the consumer's thread, which alone may touch it."""

    def __init__(self, draining: Callable[[], bool], on_change: Callable[[], None]) -> None:
        self.tag_queues: frozenset[str] = frozenset()
        self.consumed: frozenset[str] = frozenset()
        self._draining = draining
        self._on_change = on_change
        self._probe = probe_for_url(dependency_name(settings.AGENDA.broker_url), settings.AGENDA.broker_url)
        self._pulsed_at = self._answered_at = -_PATIENCE
        self._was_consuming = False
        self._expecting: tuple[float, int] | None = None

    def is_consuming(self) -> bool:
        return time.monotonic() - min(self._pulsed_at, self._answered_at) < _PATIENCE

    def disconnected(self) -> None:
        self._pulsed_at, self.consumed, self._expecting = -_PATIENCE, frozenset(), None
        self.notice_change()

    def pulse(self, consumer: Any) -> None:
        if consumer.task_consumer is None:
            return
        self._consume_exactly(consumer.task_consumer)
        self._pulsed_at = time.monotonic()
        self.notice_change()
        if self._is_deaf():
            self._expecting = None
            raise consumer.connection.connection_errors[0]("wakes are sent, but none arrives")

    def probe(self) -> None:
        """The pulse shows a broker that has gone, but not one that is frozen."""
        try:
            check = self._probe.run()
        except Exception as error:
            log.debug("broker.probe_failed", extra={"error": str(error)})
        else:
            if not (check and check.status == "down"):
                self._answered_at = time.monotonic()

    def expect_a_message(self) -> None:
        self._expecting = self._expecting or (time.monotonic(), _received())

    def notice_change(self) -> None:
        if (consuming := self.is_consuming()) != self._was_consuming:
            self._was_consuming = consuming
            if not self._draining():
                log.log(
                    logging.INFO if consuming else logging.WARNING,
                    "broker.consuming" if consuming else "broker.lost",
                )
            self._on_change()

    def _consume_exactly(self, tasks: Any) -> None:
        if self._draining():  # A project's ordinary tasks should go to the other workers too.
            for queue in list(tasks.queues):
                tasks.cancel_by_queue(queue.name)
            return
        wanted = self.tag_queues
        if wanted == self.consumed:
            return
        for name in self.consumed - wanted:
            tasks.cancel_by_queue(name)
        for name in wanted - self.consumed:
            tasks.add_queue(queue_named(name))
        tasks.consume()
        self.consumed = wanted
        self._on_change()

    def _is_deaf(self) -> bool:
        """A connection can die without a word, and leave the consumer waiting on it for ever."""
        if expecting := self._expecting:
            if _received() != expecting[1] or state.reserved_requests or self._draining():
                self._expecting = None
            else:
                return time.monotonic() - expecting[0] > _DEAF_AFTER
        return False


def _received() -> int:
    return state.all_total_count[0]

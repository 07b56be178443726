"""The loop step that empties the outbox. Each send has a thread, which never touches the database."""

import threading
import time
from collections import deque
from collections.abc import Callable

from executors.clock import database_now
from orchestration.alerts import outbox
from orchestration.alerts.destinations import Send, sender_for
from orchestration.alerts.outbox import LeasedMessage, Queue

MOST_AT_ONCE = 64
_PRUNE_EVERY = 300.0


class Sender:
    def __init__(self, on_answer: Callable[[], None] = lambda: None) -> None:
        self._on_answer = on_answer
        self._busy: set[Queue] = set()
        self._answers: deque[tuple[LeasedMessage, str]] = deque()
        self._prune_at = 0.0

    def step(self) -> None:
        now = database_now()
        while self._answers:
            # Taken off only once it is stored, so that an outage of the database repeats no message.
            outbox.settle(*self._answers[0], now)
            self._busy.discard(self._answers.popleft()[0].queue)
        for queue in outbox.due_queues(now, MOST_AT_ONCE - len(self._busy), self._busy):
            if leased := outbox.claim(queue, now):
                send = sender_for(leased.company, leased.destination)
                threading.Thread(target=self._send, args=(send, leased), name="alert", daemon=True).start()
                self._busy.add(queue)
        if time.monotonic() >= self._prune_at and outbox.prune(now) < outbox.BATCH:
            self._prune_at = time.monotonic() + _PRUNE_EVERY

    def _send(self, send: Send, leased: LeasedMessage) -> None:
        self._answers.append((leased, send(leased.message)))
        self._on_answer()

"""A thread of the main process that takes the short way for the whole pool.

Processes that ask while a statement is under way are answered together by the next. So the busier the
worker is, the more runs share a commit, and a process that asks alone waits for nobody.
"""

import selectors
import socket
from contextlib import suppress

from django.db import Error as DatabaseError

from executors.presence import OwnBoot
from orchestration.runtime import instrumentation, sql
from orchestration.runtime.loop import drop_connection
from orchestration.short_way import Answer, Ask, ShortWay, together
from orchestration.states import SUCCESS
from orchestration.worker import line


class Usher:
    """Make it before the pool forks."""

    def __init__(self, boot: OwnBoot) -> None:
        self._boot = boot
        self._short_way = ShortWay(boot)
        # Each process hands in a line of its own here, which dies with it.
        self._door, self._outside = socket.socketpair(type=socket.SOCK_DGRAM)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._door, selectors.EVENT_READ)

    def open_line(self) -> line.Line:
        """In a pool process."""
        return line.Line(self._boot, self._outside)

    def step(self) -> None:
        askers = self._listen()
        try:
            for asks in together(askers):
                sql.keep_plans()
                answered = list(zip(asks, self._short_way.answer(asks), strict=True))
                for ask, answer in answered:
                    self._tell(askers.pop(ask), answer)
                for ask, answer in answered:
                    if ask.ended and answer.stored:
                        instrumentation.finished(ask.ended, SUCCESS)
                    if answer.run:
                        instrumentation.started(answer.run)
        except Exception as error:
            drop_connection()
            for end in askers.values():
                self._tell(end, error)
            if not isinstance(error, DatabaseError):  # Those who asked report that, and try again.
                raise

    def _listen(self) -> dict[Ask, socket.socket]:
        askers = {}
        for key, _ in self._selector.select(line.PATIENCE):
            if key.fileobj is self._door:
                with suppress(OSError):  # The process finds its line closed, and says so.
                    end = line.accept(self._door)
                    self._selector.register(end, selectors.EVENT_READ, end)
                continue
            try:
                askers[line.hear(key.data)] = key.data
            except OSError:
                self._dismiss(key.data)
        return askers

    def _tell(self, end: socket.socket, answer: Answer | Exception) -> None:
        try:
            line.tell(end, answer)
        except OSError:  # The steward finds the row that no seat holds.
            self._dismiss(end)

    def _dismiss(self, end: socket.socket) -> None:
        self._selector.unregister(end)
        line.hang_up(end)

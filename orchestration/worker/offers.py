"""Lets one pool process run several quick jobs in a row, since waking a process costs more than such a job.

Every run that is offered has an idle process kept for it, and gets that one within milliseconds if the run
before it is not quick. The process reports a run's end before it takes the ticket for the next. So once an
offer is withdrawn, the process has at most one run, as at any other time.
"""

import os
import time
from collections.abc import Sequence
from typing import Any

from orchestration.worker import messages
from orchestration.worker.pool import Pool

_FEWEST_RUNS, _MOST_RUNS = 4, 32
# An offer is withdrawn when no run has ended for this long, and at the latest after the second time.
_QUICK, _LASTS = 0.001, 0.005
_CORES = len(os.sched_getaffinity(0))


class Offer:
    """Hold the lock of `Runners` from making it until it is withdrawn, so that no stop meets an open one."""

    def __init__(self, pool: Pool, starts: Sequence[messages.Start]) -> None:
        self.runner = runner = pool.take()
        # What the process has reported meanwhile, and whether its channel has failed.
        self.received: list[Any] = []
        self.is_broken = False
        self._starts = starts
        self._until = time.monotonic() + _LASTS
        assert runner.tickets is not None
        self._tickets = runner.tickets
        self._tickets.add(len(starts) - 1)
        runner.has_offer = True
        pool.send(runner, messages.Offer(starts))

    def wait_while_quick(self) -> None:
        while self._receive(_QUICK) and time.monotonic() < self._until:
            if self.received and isinstance(self.received[-1], messages.OfferClosed):
                return

    def withdraw(self) -> tuple[Sequence[messages.Start], Sequence[messages.Start]]:
        """Gives the runs that the process has taken, and the others."""
        taken = len(self._starts) - self._tickets.take_all()
        while self._receive(0):
            pass
        return self._starts[:taken], self._starts[taken:]

    def _receive(self, timeout: float) -> bool:
        if self.is_broken or not self.runner.channel.has_news(timeout):
            return False
        try:
            self.received += self.runner.channel.receive()
        except Exception:  # It has gone, or a job has written into its socket.
            self.is_broken = True
        return not self.is_broken


def make(pool: Pool, starts: Sequence[messages.Start]) -> tuple[list[Offer], Sequence[messages.Start]]:
    """At most one offer for each core. Also gives the runs that are in none."""
    count = min(_CORES, len(starts) // _FEWEST_RUNS)
    if not count or pool.idle < len(starts):
        return [], starts
    offered, others = starts[: count * _MOST_RUNS], starts[count * _MOST_RUNS :]
    return [Offer(pool, offered[first::count]) for first in range(count)], others

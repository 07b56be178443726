"""The main process's record of a run, from its claim until its result is stored, and of its runner."""

import math
import signal
import time
from collections.abc import Set
from dataclasses import dataclass, field

import psutil

from health.tracing import OpenSpan
from orchestration.completion.finishing import Result
from orchestration.running import process_tree
from orchestration.running.output import Report
from orchestration.running.run import Run
from orchestration.states import Outcome, Status
from orchestration.worker.channel import Channel
from orchestration.worker.tickets import Tickets


@dataclass(eq=False)
class Runner:
    """A process that runs are handed to: the event loop, or one of the pool. Times are monotonic."""

    channel: Channel
    # Its place in the pool, or None for the event loop.
    index: int | None
    # None until it is ready.
    process: psutil.Process | None = None
    made_at: float = field(default_factory=time.monotonic)
    heard_at: float = field(default_factory=time.monotonic)
    # When a run was last claimed for it. Another process may have taken that run, from an offer.
    needed_at: float = 0
    # It takes no further run, and is killed if it has not exited by then.
    kill_at: float = math.inf
    # Its channel has closed.
    lost: bool = False
    # Only a process of the pool has them.
    tickets: Tickets | None = None
    # It may still take a ticket, so it is not idle even between two runs.
    has_offer: bool = False

    @property
    def in_pool(self) -> bool:
        return self.index is not None

    @property
    def is_usable(self) -> bool:
        return self.process is not None and self.kill_at == math.inf and not self.lost

    def signal(self, number: int = signal.SIGKILL) -> None:
        process_tree.send([self.process] if self.process else [], number)


@dataclass
class Stopping:
    """A run that is being ended from outside. It is over only when none of its processes is left."""

    outcome: Outcome
    ordered_at: float
    # When SIGKILL follows SIGTERM.
    force_at: float
    # Its `stop_grace` begins again once its processes have been searched for.
    awaits_first_look: bool = False
    # The event loop has received the order.
    acknowledged: bool = False
    # Its processes as last seen, and whether they have had their SIGTERM.
    processes: set[psutil.Process] = field(default_factory=set)
    terminated: bool = False
    killed_at: float = math.inf
    # How often in a row none was found, since its runner released it.
    empty_looks: int = 0
    # What has outlasted SIGKILL, in words, and whether the row says so yet.
    unkillable: str = ""
    explained: bool = False


@dataclass(eq=False)
class ActiveRun:
    key: int
    run: Run
    runner: Runner
    timeout: float | None
    # Of a command or a request. A pool process has the span of its own run.
    span: OpenSpan | None = None
    session: int | None = None
    # One try of a `wait_for` check. It takes no place, and its row is not RUNNING.
    is_check: bool = False
    # Set when its row no longer waits for it.
    is_unwanted: bool = False

    # What its own code came to, and when.
    outcome: Outcome | None = None
    ended_at: float = math.inf
    # Its runner has nothing of it any more.
    released: bool = False
    stopping: Stopping | None = None
    # Set when all of it is over.
    result: Result | None = None

    # For the dispatcher.
    unstored: Report | None = None
    wanted_secrets: list[Set[str]] = field(default_factory=list)
    # After an error, when to try again.
    store_at: float = 0

    @property
    def ended_by_itself(self) -> bool:
        """Also if a stop was ordered while the news of its end was on the way."""
        if self.outcome is None or self.outcome.status == Status.INTERRUPTED:
            return False
        return self.stopping is None or self.ended_at < self.stopping.ordered_at

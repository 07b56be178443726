"""Hands runs to the runners, and follows what they report until each run is over.

It never uses the database. The dispatcher's thread starts runs and collects what there is to store, a thread
of its own receives from the runners, and the watchdog's stops runs. All of them hold `lock`.
"""

import logging
import math
import selectors
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

from executors.limits import Limits
from health.tracing import open_span
from orchestration.claiming.backlog import Room
from orchestration.completion.finishing import Result
from orchestration.running.run import Run
from orchestration.states import ISOLATED, SUCCESS, Outcome, Reason, Status
from orchestration.worker import messages, offers
from orchestration.worker.active_run import ActiveRun, Runner, Stopping
from orchestration.worker.lease import Lease
from orchestration.worker.pool import Pool

log = logging.getLogger(__name__)

# The most runs that the event loop has been handed and has not begun. More would be RUNNING in a queue.
MOST_BEGINNING = 64
_MAINTAIN_EVERY = 0.5
_DIED = Outcome(Status.UNABLE_TO_DETERMINE, Reason.PROCESS_DIED)


class Runners:
    def __init__(
        self, pool: Pool, limits: Limits, lease: Lease, task_time_limits: Mapping[str, float]
    ) -> None:
        self.lock = threading.RLock()
        self.pool = pool
        self.active: dict[int, ActiveRun] = {}
        # Called when the dispatcher has something to do, and when the watchdog has.
        self.notify_dispatcher: Callable[[], None] = lambda: None
        self.notify_watchdog: Callable[[], None] = lambda: None
        self.notify_wait_watcher: Callable[[], None] = lambda: None
        # The keys of the checks that have ended, until the watchdog has killed what they left behind.
        self.ended_checks: set[int] = set()
        self._limits = limits
        self._lease = lease
        self._task_time_limits = task_time_limits
        self._keys = count(1)
        self._in_pool = self._checks = 0
        # The runs of this executor's finishing boots, and those of them that take a process.
        self._others = self._others_in_pool = 0
        self._maintain_at = 0.0
        self._beginning: set[ActiveRun] = set()
        # Those with output, a result or a question for the dispatcher, oldest first.
        self._with_news: dict[ActiveRun, None] = {}

    # For the dispatcher

    def reserve_room(self, freed: Sequence[Run] = ()) -> Room:
        """A run keeps its place until its result is stored, so the limits hold for the RUNNING rows too.

        `freed` are runs whose results the caller's transaction has stored. The idle processes that are
        counted here stay until the next `start`.
        """
        with self.lock:
            taken = len(self.active) - self._checks + self._others - len(freed)
            in_pool = self._in_pool + self._others_in_pool - sum(run.needs_a_process for run in freed)
            total = max(self._limits.concurrency - taken, 0)
            for_python = max(min(self._limits.processes - in_pool, total), 0)
            pool = self.pool.reserved = min(self.pool.idle, for_python)
            loop = min(MOST_BEGINNING - len(self._beginning), total) if self.pool.event_loop.is_usable else 0
            return Room(total, pool, loop, min(self.pool.possible_growth(), for_python - pool))

    def leave_room_for(self, runs: int, in_pool: int) -> bool:
        """Those of other boots. True if they are fewer than before."""
        fewer, self._others, self._others_in_pool = runs < self._others, runs, in_pool
        return fewer

    def start(self, runs: Sequence[Run], begin_by: float, meanwhile: Callable[[], None]) -> None:
        """`meanwhile` is brief work, to be done while pool processes take what they are offered."""
        starts = [messages.Start(next(self._keys), run, begin_by) for run in runs]
        with self.lock:
            if starts and not self.active:
                self.notify_watchdog()
            for start in starts:
                if not start.run.needs_a_process:
                    self._start_in_event_loop(start)
            for_the_pool = [one for one in starts if one.run.needs_a_process]
            self.pool.end_reservation(len(for_the_pool))
            offered, others = offers.make(self.pool, for_the_pool)
            self._start_in_pool(others)
            try:
                if offered:
                    meanwhile()
                for offer in offered:
                    offer.wait_while_quick()
            finally:
                for offer in offered:
                    self._settle(offer)

    def _start_in_event_loop(self, start: messages.Start) -> None:
        active, run = self._follow(start, self.pool.event_loop), start.run
        self._beginning.add(active)
        active.span = open_span("agenda.run", parent=run.traceparent, attributes=run.span_attributes)
        self._send(active, start._replace(run=run._replace(traceparent=active.span.traceparent)))

    def _start_in_pool(self, starts: Sequence[messages.Start]) -> None:
        for start in starts:
            self._send(self._follow(start, self.pool.take()), start)

    def _settle(self, offer: offers.Offer) -> None:
        taken, others = offer.withdraw()
        self._start_in_pool(others)
        for start in taken:
            self._follow(start, offer.runner)
        for message in offer.received:
            self._handle(offer.runner, message)
        if offer.is_broken:
            self._lose(offer.runner)

    def _follow(self, start: messages.Start, runner: Runner) -> ActiveRun:
        key, run, _ = start
        own_limit = self._task_time_limits.get(run.target) if run.kind == "task" else None
        timeout = min(run.timeout, own_limit) if run.timeout and own_limit else run.timeout or own_limit
        active = self.active[key] = ActiveRun(key, run, runner, timeout)
        if runner.in_pool:
            self._in_pool += 1
            active.session = runner.process.pid if runner.process else None
        return active

    def _send(self, active: ActiveRun, start: messages.Start) -> None:
        if active.runner.is_usable:
            self.pool.send(active.runner, start)
        else:  # It has died since the claim began.
            self._orphan(active)

    def take_news(self) -> list[ActiveRun]:
        with self.lock:
            news, self._with_news = list(self._with_news), {}
        return news

    def has_news(self, active: ActiveRun) -> None:
        if active.is_check:
            self.notify_wait_watcher()
            return
        with self.lock:
            self._with_news[active] = None
        self.notify_dispatcher()

    def forget(self, active: ActiveRun) -> None:
        """Its result is stored."""
        with self.lock:
            del self.active[active.key]
            self._with_news.pop(active, None)
            self._in_pool -= active.run.needs_a_process

    def silent_for(self) -> float:
        """For how long the event loop has been unable to begin runs. A stuck thread may hold the lock."""
        if not self.pool.event_loop.is_usable:
            return time.monotonic() - self.pool.event_loop_lost_at
        oldest = min((active.run.claimed_at for active in self._beginning.copy()), default=time.monotonic())
        return time.monotonic() - max(oldest, self.pool.event_loop.heard_at)

    # For the watcher of waits

    def start_check(self, run: Run) -> ActiveRun | None:
        """None while there is no event loop. Once it has a `result`, it is forgotten here."""
        with self.lock:
            if not (runner := self.pool.event_loop).is_usable:
                return None
            active = ActiveRun(next(self._keys), run, runner, run.timeout, is_check=True)
            self.active[active.key] = active
            self._checks += 1
            self.pool.send(runner, messages.Start(active.key, run, math.inf))
        self.notify_watchdog()
        return active

    # The receiving thread

    def receive(self) -> None:
        """One step: wait a moment for what the runners report, and act on it."""
        ready = self.pool.wait(_MAINTAIN_EVERY)
        with self.lock:
            for runner, events in ready:
                if events & selectors.EVENT_WRITE:
                    self.pool.flush(runner)
                if events & selectors.EVENT_READ:
                    self._receive_from(runner)
        if time.monotonic() >= self._maintain_at:
            self._maintain_at = time.monotonic() + _MAINTAIN_EVERY
            self.pool.replace_fork_server_if_dead()
            with self.lock:
                for runner in self.pool.maintain():
                    self._lose(runner)

    def _receive_from(self, runner: Runner) -> None:
        try:  # The dispatcher may have read it since, in settling an offer.
            received = runner.channel.receive(wait=False)
        except Exception:  # It has gone, or a job has written into its socket.
            self._lose(runner)
            return
        for message in received:
            self._handle(runner, message)

    def _handle(self, runner: Runner, message: Any) -> None:
        runner.heard_at = time.monotonic()
        if isinstance(message, messages.Ready):
            self.pool.ready(runner, message.pid)
            self.notify_dispatcher()
        elif isinstance(message, messages.OfferClosed):
            runner.has_offer = False
            self.pool.give_back(runner)
            self.notify_dispatcher()
        elif isinstance(message, messages.Fault):
            log.error("event_loop.failed", extra={"error": message.error})
        elif (active := self.active.get(message.key)) and not active.released:
            self._handle_for(active, message)

    def _handle_for(self, active: ActiveRun, message: Any) -> None:
        match message:
            case messages.Ended():
                active.outcome, active.ended_at = message.outcome, message.at
                if message.retiring or (active.stopping and active.runner.in_pool):
                    self.pool.retire(active.runner)
                if message.released:
                    self._release(active)
            case messages.Released():
                self._release(active)
            case messages.Began():
                active.session = message.session
                self._has_begun(active)
            case messages.Printed():
                active.unstored = (
                    active.unstored.followed_by(message.report) if active.unstored else message.report
                )
                self.has_news(active)
            case messages.NeedsSecrets():
                active.wanted_secrets.append(message.names)
                self.has_news(active)
            case messages.Stopping() if active.stopping:
                active.stopping.acknowledged = True

    def _has_begun(self, active: ActiveRun) -> None:
        if active in self._beginning:
            self._beginning.remove(active)
            # Not for each one, so that the next claim is worth a transaction.
            if len(self._beginning) in (MOST_BEGINNING // 2, 0):
                self.notify_dispatcher()

    def _release(self, active: ActiveRun) -> None:
        active.released = True
        self._has_begun(active)
        self.pool.give_back(active.runner)
        if active.outcome and active.ended_by_itself:
            self.conclude(active, active.outcome, active.ended_at)
            return
        # The watchdog concludes it, once none of its processes is left.
        now = time.monotonic()
        active.stopping = active.stopping or Stopping(active.outcome or _DIED, ordered_at=0, force_at=now)
        self.notify_watchdog()

    def _lose(self, runner: Runner) -> None:
        """It has exited or died."""
        self.pool.remove(runner)
        for active in list(self.active.values()):
            if active.runner is runner and not active.released:
                self._orphan(active)

    def _orphan(self, active: ActiveRun) -> None:
        if (
            active.outcome is None
            and active.stopping is None
            and active.run.guarded
            and self._lease.has_ended
        ):
            active.outcome = ISOLATED  # The runner has enforced the lease on itself.
        self._release(active)

    def conclude(self, active: ActiveRun, outcome: Outcome, at: float) -> None:
        """All of the run is over."""
        active.result = Result(active.run, outcome, at)
        if active.span:
            active.span.end(None if outcome.status == SUCCESS.status else outcome.reason.value)
        if active.is_check:
            self.ended_checks.add(active.key)
            del self.active[active.key]
            self._checks -= 1
        self.has_news(active)

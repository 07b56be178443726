"""One boot of one executor: it registers, runs its loops, and leaves in good order."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable

from celery import Celery
from django.conf import settings

from executors import presence
from executors.errors import Refused
from orchestration import wakes
from orchestration.running import tasks
from orchestration.runtime.loop import Loop, LoopGroup
from orchestration.states import Outcome, Reason, Status
from orchestration.worker import broker, inheritance, open_files
from orchestration.worker.dispatcher import Dispatcher
from orchestration.worker.finishing_boots import FinishingBoots
from orchestration.worker.fork_server import PoolSetup
from orchestration.worker.housekeeper import Housekeeper
from orchestration.worker.lease import Lease
from orchestration.worker.lifeline import Lifeline
from orchestration.worker.pinger import Pinger
from orchestration.worker.pool import Pool
from orchestration.worker.reconciler import Reconciler
from orchestration.worker.registration import Registration
from orchestration.worker.runners import Runners
from orchestration.worker.waits.watcher import WaitWatcher
from orchestration.worker.watchdog import Watchdog

log = logging.getLogger(__name__)

# Beyond `stop_grace`, what interrupted runs get to store their results.
_LAST_RESULTS_TIMEOUT = 3.0
# A dispatcher or an event loop that gets nothing done for this long makes the executor unavailable.
_STALL_TIMEOUT = 5.0
# Also lets a health request that came just before the hand-over be answered.
_LOOK_EVERY = 1.0


class Worker:
    """Making one registers the boot. One on `standby` registers when it starts working."""

    def __init__(
        self,
        app: Celery,
        registration: Registration,
        *,
        standby: bool,
        is_replaced: Callable[[], bool],
        stop_at_once: Callable[[int], None],
    ) -> None:
        """`is_replaced` says whether a reload has named a successor. `stop_at_once` takes the exit status."""
        self._app = app
        self._registration = registration
        self._limits = registration.limits
        self._is_replaced = is_replaced
        self._stop_at_once = stop_at_once
        self._standby = standby
        self.boot = registration.rehearse() if standby else registration.register()
        self.ready = self.draining = self.is_finishing = self._started = False
        # Once it is on its way out for good, a ping that is refused is no news.
        self._has_left = False

    def start_runners(self, hostname: str, first_index: int) -> None:
        """`first_index` is the size of Celery's own pool."""
        config, boot, lock = settings.AGENDA, self.boot, self._registration.lock
        # How long before it could be declared offline a cut-off executor begins to stop its guarded runs.
        self._lease = lease = Lease.create(
            margin=min(config.stop_grace + 1, (config.offline_after - config.ping_interval) / 3)
        )
        self._lifeline, inherited = Lifeline(boot.id, lock.descriptor), inheritance.of_commands()
        self._folder = inherited.folder
        self._allow_open_files()
        runner_settings = inheritance.of_runners(boot, self._limits)
        setup = PoolSetup(self._app, hostname, lease, runner_settings, (lock.descriptor,))
        time_limits = {
            name: limit for name, task in self._app.tasks.items() if (limit := tasks.time_limit(task))
        }
        pool = Pool(setup, inherited, self._limits.processes, first_index)
        self._runners = runners = Runners(pool, self._limits, lease, time_limits)
        Loop("runners", runners.receive, 0, uses_database=False).start()

    def wait_for_runners(self) -> None:
        _wait_while(lambda: not self._pool_is_ready(), math.inf)

    def start_working(self, on_ready: Callable[[], None]) -> None:
        config, boot, runners, lease = settings.AGENDA, self.boot, self._runners, self._lease
        if self._standby:  # As consuming: the executor stays online, and keeps its primary roles.
            self._registration.register(consuming=True)
        self._watchdog = Watchdog(boot.id, runners, lease, self._lifeline)
        reconciler = Reconciler(boot, runners, self._watchdog)
        finishing = FinishingBoots(self._registration.lock, runners)
        self._dispatcher = Dispatcher(boot, runners, lease, reconciler, finishing)
        self.broker = broker.BrokerMonitor(boot, self._dispatcher.wake)
        self._pinger = Pinger(
            boot, lease, self._state, on_change=self._look_around, on_refused=self._on_ping_refused
        )
        self._waits = WaitWatcher(boot, runners, self._folder, self._dispatcher.wake)
        self._housekeeper = Housekeeper(boot, self._pinger, self.broker, self._waits)
        self._dispatcher.on_waits_begun = self._waits.note_begun
        runners.notify_wait_watcher = self._waits.poke

        self._ping_loop = Loop("ping", self._pinger.step, config.ping_interval)
        dispatching = Loop("dispatcher", self._dispatcher.step, 0)
        watching = Loop("watchdog", self._watchdog.step, 0, uses_database=False)
        sending = Loop("wakes", self.broker.send, broker.TEST_AFTER / 2, uses_database=False)
        runners.notify_dispatcher, runners.notify_watchdog = dispatching.poke, watching.poke
        self.broker.notify_sender, self.broker.on_queues_changed = sending.poke, self._housekeeper.hurry
        wakes.deliver_with(self.broker.deliver)
        self._loops: list[Loop | LoopGroup] = [self._ping_loop, dispatching, self._housekeeper.loops, sending]
        for loop in (watching, *self._loops):
            loop.start()
        self._started = True
        threading.Thread(target=self._become_ready, args=[on_ready], name="starting", daemon=True).start()

    def begin_finishing(self) -> None:
        """Leave the executor to a newer boot. Returns once this one has stopped claiming and housekeeping."""
        self.is_finishing = self._pinger.finishing = True
        self.begin_draining()
        self._housekeeper.loops.stop()
        self._ping_loop.poke()
        _wait_while(
            lambda: self._dispatcher.is_claiming or self._housekeeper.loops.is_running, _STALL_TIMEOUT
        )
        log.info("worker.finishing", extra={"runs": len(self._runners.active)})

    def finish_runs(self, unless: threading.Event) -> None:
        """Returns when its last run has ended, however long that takes, or when `unless` is set."""
        while not unless.wait(_LOOK_EVERY) and self._is_busy():
            pass

    def begin_draining(self) -> None:
        """Take no more work. A signal handler may call it."""
        self.draining = self._dispatcher.draining = self.broker.draining = True
        self._waits.stop()
        self._watchdog.stops_checks = True

    def drain(self, hurry: threading.Event) -> None:
        """Hand over what waits. Returns when no run is left to wait for."""
        config, began = settings.AGENDA, time.monotonic()
        self.begin_draining()
        self._ping_loop.poke()
        while self._is_busy() and time.monotonic() < began + config.drain_grace and not hurry.wait(0.05):
            pass
        self._watchdog.stop_all = Outcome(Status.INTERRUPTED, Reason.SHUTDOWN)
        _wait_while(self._is_busy, config.stop_grace + _LAST_RESULTS_TIMEOUT)
        hurry.wait(began + config.readyz_drain_delay_sec - time.monotonic())

    def leave(self, *, spare_background_children: bool) -> None:
        """Sign off if the database answers in time. If not, the next boot or the others close its runs."""
        self._has_left = True
        if spare_background_children:
            self._lifeline.dismiss()
        for loop in self._loops:
            loop.stop()
        with self._runners.lock:
            self._runners.pool.retire_all()
        signing_off = threading.Thread(target=Loop("sign-off", self._sign_off, 0).turn, daemon=True)
        signing_off.start()
        _wait_while(lambda: signing_off.is_alive() or bool(self._runners.pool.runners), _LAST_RESULTS_TIMEOUT)

    def _become_ready(self, on_ready: Callable[[], None]) -> None:
        while not (self._housekeeper.have_begun and self._pool_is_ready()):
            time.sleep(0.05)
        self.ready = True
        on_ready()

    def _is_busy(self) -> bool:
        return self._dispatcher.is_claiming or bool(self._runners.active or self._runners.ended_checks)

    def _pool_is_ready(self) -> bool:
        with self._runners.lock:
            return self._runners.pool.is_ready

    def stall(self) -> str | None:
        """Why it starts nothing although it could, if that is so. It never waits."""
        if not self._started:
            return None
        return self._total_stall() or (
            "new processes for Python jobs do not start" if self._runners.pool.cannot_grow else None
        )

    def _total_stall(self) -> str | None:
        # While the database was away, the dispatcher could not work, through no fault of this executor's.
        stalled_for = min(
            time.monotonic() - self._dispatcher.worked_at, self._pinger.watched_for.total_seconds()
        )
        if stalled_for >= _STALL_TIMEOUT:
            return "the dispatcher is stuck or keeps failing"
        if self._runners.silent_for() >= _STALL_TIMEOUT:
            return "the event loop begins no commands or requests"
        return None

    def _state(self) -> tuple[bool, bool]:
        """Whether it is taking work, and whether it is draining."""
        # With nobody to give way to, it goes on with the kinds of job that it can start.
        stall = self.stall() if settings.AGENDA.ha_enabled else self._total_stall()
        return not stall, self.draining

    def _on_ping_refused(self, was_finishing: bool) -> None:
        if self._has_left:
            return
        if not self._registration.is_forgotten(self.boot):
            hint = "Another worker has started with this executor's UUID, or the executor was removed."
        elif self._is_replaced():
            return  # The database has forgotten its runs too, so nothing waits for them.
        else:
            try:
                self._register_again()
                return
            except Refused as refusal:
                hint = str(refusal)
        # A process that was frozen may hear of its successor from the database first.
        if was_finishing or not self._is_replaced():
            log.error("executor.superseded", extra={"hint": hint, "next": "stopping"})
            self._has_left = True
            self._stop_at_once(os.EX_CONFIG)

    def _register_again(self) -> None:
        hint = "The database has gone back to before this worker started, as after a failover to a replica."
        log.warning("executor.forgotten", extra={"hint": hint, "next": "registering again"})
        if self._registration.register_again().executor_id == self.boot.executor_id:
            self._ping_loop.poke()
        else:  # The executor's own row was forgotten too, and every thread here knows it by the old id.
            self._has_left = True
            self._stop_at_once(os.EX_TEMPFAIL)

    def _look_around(self) -> None:
        self._housekeeper.hurry()
        self._dispatcher.wake()

    def _sign_off(self) -> None:
        if not self._is_busy():
            presence.sign_off(self.boot, replaced=self.is_finishing)
            log.info(
                "worker.finished" if self.is_finishing else "executor.stopped",
                extra={"executor": self.boot.name},
            )

    def _allow_open_files(self) -> None:
        open_files.allow_open_files(2 * self._limits.processes)  # A channel and tickets.
        if not open_files.fits_the_hard_limit(self._limits.concurrency):
            hint = (
                "Runs beyond it will fail to start. Raise the hard limit on open files, or lower concurrency."
            )
            log.warning(
                "worker.too_few_open_files", extra={"concurrency": self._limits.concurrency, "hint": hint}
            )


def _wait_while(condition: Callable[[], bool], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while condition() and time.monotonic() < deadline:
        time.sleep(0.02)

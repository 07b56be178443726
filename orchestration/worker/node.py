"""One boot of one executor: it registers, runs its loops, and leaves in good order."""

import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from uuid import uuid4

from billiard.process import current_process
from celery import Celery
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

from executors import presence
from executors.boot_lock import BootLock
from executors.errors import Refused
from executors.limits import Limits
from executors.presence import OwnBoot
from orchestration import wakes
from orchestration.claiming import Claimer
from orchestration.housekeeping import recovery
from orchestration.running.lifeline import Lifeline
from orchestration.runtime.forks import no_fork
from orchestration.runtime.loop import Loop, drop_connection
from orchestration.states import Reason
from orchestration.worker import intake, steward, watchdog
from orchestration.worker.backstop import hold_to_the_lease
from orchestration.worker.board import Board
from orchestration.worker.duties import Duties
from orchestration.worker.pinger import Pinger
from orchestration.worker.shift import Shifts
from orchestration.worker.usher import Usher
from triggers import handlers

log = logging.getLogger(__name__)

# Beyond `stop_grace`, what interrupted runs get to store their results.
_LAST_WORDS = 3.0


class Node:
    """Made in the main process, before the pool forks. Waits for the database; raises Refused for a clone."""

    def __init__(self, app: Celery, processes: int, on_superseded: Callable[[], None]) -> None:
        config = settings.AGENDA
        if config.executor_uuid is None:
            raise Refused(
                "With HA on, a worker needs its own fixed executor_uuid (AGENDA_EXECUTOR_UUID), "
                f"such as {uuid4()}. If this server has run alone, use the one in "
                f"{config.home / 'executor_uuid'}."
            )
        self._app = app
        self._handlers = {
            "python": sorted(handlers.registered()),
            "task": sorted(
                name for name in app.tasks if name != wakes.TASK and not name.startswith("celery.")
            ),
        }
        self._lock = BootLock(config.home, config.executor_uuid)
        self.boot = boot = self._register(processes)
        self.board = board = Board(processes)
        board.notices.lease = 0 if config.ha_enabled else math.inf

        self.intake = intake.Intake(lambda: self.draining, self._report_at_once)
        self._watchdog = watchdog.Watchdog(boot.id, board)
        self._steward = steward.Steward(boot, board, self._watchdog)
        pinger = Pinger(
            boot,
            board,
            consuming=self.intake.is_consuming,
            on_change=self._do_duties_at_once,
            on_superseded=on_superseded,
        )
        self._duties = Duties(boot, board, pinger, self.intake)
        self._ping_loop = Loop("ping", pinger.step, config.ping_interval)
        self._duty_loop = Loop("duties", self._duties.step, config.ping_interval)
        self._loops = [
            self._ping_loop,
            self._duty_loop,
            Loop("steward", self._steward.step, steward.LOOK_EVERY),
            Loop("watchdog", self._watchdog.step, watchdog.LOOK_EVERY, uses_database=False),
            Loop("broker", self.intake.probe, intake.PROBE_EVERY, uses_database=False),
            Loop("intake", self.intake.notice_change, 0.5, uses_database=False),
        ]
        self._usher = Usher(boot) if connection.vendor == "postgresql" else None
        if self._usher:
            self._loops.append(Loop("usher", self._usher.step, 0))

    @property
    def ready(self) -> bool:
        return self._duties.has_synced and self._duties.has_stood_for_primary

    @property
    def draining(self) -> bool:
        return bool(self.board.notices.draining)

    def start(self) -> None:
        for loop in self._loops:
            loop.start()

    def take_seat(self) -> Shifts:
        """In a new pool process. In a session of its own, a signal to the worker's group spares its job."""
        os.setsid()
        # Celery ignores it, and a command would inherit that.
        signal.signal(signal.SIGINT, lambda number, frame: None)
        self._lifeline = Lifeline(self.boot.id, self._lock.descriptor)
        seat = self.board.seats[current_process().index]  # type: ignore[attr-defined]
        if settings.AGENDA.ha_enabled:
            backstop = partial(hold_to_the_lease, self.boot.id, self.board, seat)
            Loop("backstop", backstop, watchdog.LOOK_EVERY, uses_database=False).start()
        known = {kind: set(names) for kind, names in self._handlers.items()}
        claimer = Claimer(self.boot, known, self._usher.open_line().ask if self._usher else None)
        return Shifts(self._app, self.boot, self.board, seat, claimer)

    def drain(self, hurry: threading.Event) -> None:
        """Take no more work, and hand over what waits. Returns when no run is left to wait for."""
        config, began = settings.AGENDA, time.monotonic()
        self.board.notices.draining = True
        self._report_at_once()
        while (
            any(self.board.busy()) and time.monotonic() < began + config.drain_grace and not hurry.wait(0.05)
        ):
            pass
        self._watchdog.stop_all = Reason.SHUTDOWN
        deadline = time.monotonic() + config.stop_grace + _LAST_WORDS
        while any(self.board.busy()) and time.monotonic() < deadline:
            time.sleep(0.05)
        hurry.wait(began + config.readyz_drain_delay_sec - time.monotonic())

    def leave(self) -> None:
        """Sign off if the database answers in time. If not, the next boot or the others close its runs."""
        for loop in self._loops:
            loop.stop()
        last_step = Loop("sign-off", self._sign_off, 0)
        thread = threading.Thread(target=last_step.turn, daemon=True)
        thread.start()
        thread.join(_LAST_WORDS)

    def _sign_off(self) -> None:
        if not self._steward.look():
            presence.sign_off(self.boot)
            log.info("executor.stopped", extra={"executor": self.boot.name})

    def _register(self, processes: int) -> OwnBoot:
        boot_id, dead_boot, uuid = uuid4(), self._lock.dead_boot(), settings.AGENDA.executor_uuid
        assert uuid is not None
        for attempt in count():
            try:
                with no_fork():
                    boot = presence.register(
                        uuid,
                        boot_id,
                        dead_boot=dead_boot,
                        maybe_a_copy=self._lock.survived_a_power_on(),
                        limits=Limits(processes, processes),
                        handlers=self._handlers,
                    )
                    # Only now: a clone that is refused must have changed nothing.
                    if dead_boot:
                        recovery.close_runs_of(dead_boot)
                break
            except DatabaseError as error:
                if attempt % 20 == 0:
                    hint = "Waiting for the database. If it is new, run `agenda migrate`."
                    log.warning(
                        "database.waiting", extra={"error": str(error).partition("\n")[0], "hint": hint}
                    )
                drop_connection()
                time.sleep(0.5)
        connection.close()
        self._lock.record(boot_id)
        log.info(
            "executor.registered", extra={"executor": boot.name, "uuid": str(uuid), "processes": processes}
        )
        return boot

    def _report_at_once(self) -> None:
        self._ping_loop.poke()
        self._duty_loop.poke()

    def _do_duties_at_once(self) -> None:
        self._duties.hurry()
        self._duty_loop.poke()

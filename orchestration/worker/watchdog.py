"""Stops runs, politely and then by force. It never touches the database, so nothing can hold it up."""

import logging
import signal
import time
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

import psutil
from django.conf import settings

from orchestration.running import process_tree
from orchestration.runtime.pacing import Pace
from orchestration.states import ISOLATED, Outcome, Reason, Status
from orchestration.worker import messages
from orchestration.worker.active_run import ActiveRun, Stopping
from orchestration.worker.lease import Lease
from orchestration.worker.lifeline import Lifeline
from orchestration.worker.pool import EXIT_MARGIN
from orchestration.worker.pool_process import STOP_SIGNAL
from orchestration.worker.runners import Runners
from triggers.schedules import format_duration

log = logging.getLogger(__name__)

LOOK_EVERY = 0.1
_IDLE_LOOK_EVERY = 1.0
# Killing the event loop costs all its runs, so it gets this much longer to answer a stop.
_EVENT_LOOP_TIMEOUT = 10.0
# A process that has outlasted SIGKILL by this much is reported.
_UNKILLABLE_AFTER = 2.0
_UNWANTED = Outcome(Status.INTERRUPTED, Reason.SHUTDOWN)


class Watchdog:
    def __init__(self, boot_id: UUID, runners: Runners, lease: Lease, lifeline: Lifeline) -> None:
        self._boot_id = boot_id
        self._runners = runners
        self._lease = lease
        self._lifeline = lifeline
        # Set to stop every run.
        self.stop_all: Outcome | None = None
        self.stops_checks = False
        self._look_at_unkillable_at = 0.0
        self._sweeping = Pace(factor=50, longest_rest=5)

    def step(self) -> float:
        with self._runners.lock:
            live = [active for active in self._runners.active.values() if not active.result]
            for active in live:
                if why := self._reason_to_stop(active):
                    self.stop(active, why)
            self._lifeline.note_sessions(
                self._runners.pool.sessions | {active.session for active in live if active.session}
            )
            # Noted before the processes are read: one that is not released may still start another.
            stopping = {active: active.released for active in live if active.stopping}
            for active in live:
                self._kill_runner_if_overdue(active)
        self._lifeline.restart_if_dead()
        self._sweep_after_checks()
        if stopping and self._is_worth_a_look(stopping):
            snapshot = process_tree.Snapshot(self._boot_id)
            for active, released in stopping.items():
                self._end_processes(active, snapshot, released=released)
            if any(
                active.stopping and active.stopping.empty_looks for active in stopping if not active.result
            ):
                return 0
        return LOOK_EVERY if self._runners.active or self._runners.ended_checks else _IDLE_LOOK_EVERY

    def stop(self, active: ActiveRun, outcome: Outcome) -> None:
        """Any thread may call it. The first order stands, and one for a run that has ended is void."""
        with self._runners.lock:
            if active.stopping or active.outcome or active.released:
                return
            if active.is_check:
                log.debug("check.stopping", extra={"execution": active.run.id})
            else:
                fields = {"execution": active.run.id, "reason": outcome.reason.value}
                log.info("execution.stopping", extra=fields)
            now = time.monotonic()
            force_at = now + settings.AGENDA.stop_grace
            active.stopping = Stopping(outcome, ordered_at=now, force_at=force_at, awaits_first_look=True)
            self._runners.pool.send(active.runner, messages.Stop(active.key, outcome.reason))
            if active.runner.in_pool:
                active.runner.signal(STOP_SIGNAL)
        self._runners.notify_watchdog()

    def _reason_to_stop(self, active: ActiveRun) -> Outcome | None:
        if active.run.guarded and self._lease.has_ended:
            return ISOLATED
        if active.timeout and time.monotonic() > active.run.claimed_at + active.timeout:
            values = {"timeout": format_duration(timedelta(seconds=active.timeout))}
            return Outcome(Status.INTERRUPTED, Reason.TIMEOUT, values)
        if active.is_check and (active.is_unwanted or self.stops_checks):
            return _UNWANTED
        return self.stop_all

    def _sweep_after_checks(self) -> None:
        """Unlike a command's, a check's background children do not live on: each try would add to them."""
        with self._runners.lock:
            keys = set(self._runners.ended_checks)
        if keys and (self._sweeping.is_rested or self.stops_checks):
            with self._sweeping.timed():
                marks = [process_tree.mark(self._boot_id, key) for key in keys]
                process_tree.kill(self._boot_id, marks, (), LOOK_EVERY)
            with self._runners.lock:
                self._runners.ended_checks -= keys

    def _kill_runner_if_overdue(self, active: ActiveRun) -> None:
        runner, stopping = active.runner, active.stopping
        if active.released or not (runner.in_pool or (stopping and not stopping.acknowledged)):
            return
        kill_at = runner.kill_at
        if stopping:
            kill_at = min(
                kill_at, stopping.force_at + (EXIT_MARGIN if runner.in_pool else _EVENT_LOOP_TIMEOUT)
            )
        if active.run.guarded:  # It must be gone before the others give it up.
            # But one that was only just told, as after a freeze of the whole machine, may still answer.
            answer_by = stopping.ordered_at + EXIT_MARGIN if stopping and not runner.in_pool else 0
            kill_at = min(kill_at, max(self._lease.kill_runner_at, answer_by))
        if time.monotonic() >= kill_at and runner.kill_at:
            log.warning("execution.killed", extra={"execution": active.run.id})
            runner.kill_at = 0
            runner.signal()

    def _is_worth_a_look(self, stopping: dict[ActiveRun, bool]) -> bool:
        """Reading every process is costly, and what cannot be killed may stay for hours."""
        now = time.monotonic()
        if now < self._look_at_unkillable_at and all(a.stopping and a.stopping.unkillable for a in stopping):
            return False
        self._look_at_unkillable_at = now + _IDLE_LOOK_EVERY
        return True

    def _end_processes(self, active: ActiveRun, snapshot: process_tree.Snapshot, *, released: bool) -> None:
        stopping, runner, now = active.stopping, active.runner, time.monotonic()
        assert stopping is not None
        if active.ended_by_itself:
            return
        mark, sessions = (
            process_tree.mark(self._boot_id, active.key),
            [active.session] if active.session else [],
        )
        found = snapshot.find(
            [mark], sessions, stopping.processes, spare=None if runner.lost else runner.process
        )
        stopping.processes = found
        # On a busy machine the search may outlast the grace, and SIGKILL would come with no SIGTERM first.
        if stopping.awaits_first_look:
            stopping.awaits_first_look, stopping.force_at = False, now + settings.AGENDA.stop_grace
        force_at = (
            min(stopping.force_at, self._lease.kill_processes_at) if active.run.guarded else stopping.force_at
        )
        if now >= force_at:
            process_tree.send(found, signal.SIGKILL)
            stopping.killed_at = min(stopping.killed_at, now)
            if found and now > stopping.killed_at + _UNKILLABLE_AFTER and not stopping.unkillable:
                self._report_unkillable(active, stopping)
        elif not stopping.terminated:  # Once: what a trap starts in order to clean up is left to finish.
            process_tree.send(found, signal.SIGTERM)
            stopping.terminated = bool(found)
        # Twice, since a process that forks and exits while the list is being read hides its child from it.
        stopping.empty_looks = stopping.empty_looks + 1 if released and not found else 0
        if stopping.empty_looks == 2:
            outcome = stopping.outcome._replace(
                exit_code=active.outcome.exit_code if active.outcome else None
            )
            with self._runners.lock:
                self._runners.conclude(active, outcome, now)

    def _report_unkillable(self, active: ActiveRun, stopping: Stopping) -> None:
        names = []
        for process in sorted(stopping.processes, key=lambda process: process.pid)[:10]:
            with suppress(psutil.Error):
                names.append(f"{process.name()} ({process.pid})")
        if names:
            stopping.unkillable = ", ".join(names)
            hint = "The run stays RUNNING, with its gates shut, until they end. End them as root."
            log.error(
                "execution.unkillable",
                extra={"execution": active.run.id, "processes": stopping.unkillable, "hint": hint},
            )
            self._runners.has_news(active)

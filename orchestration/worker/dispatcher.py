"""The one thread of an executor that claims runs, starts them and completes them."""

import time
from collections.abc import Callable, Sequence

from django.conf import settings

from executors.presence import OwnBoot
from orchestration.claiming import semaphore_queue
from orchestration.claiming.claimer import Claimer
from orchestration.completion import finishing
from orchestration.completion.finishing import Result
from orchestration.running.run import Run
from orchestration.runtime import instrumentation, sql
from orchestration.states import Status
from orchestration.worker.finishing_boots import FinishingBoots
from orchestration.worker.lease import Lease
from orchestration.worker.reconciler import Reconciler
from orchestration.worker.recorder import Recorder
from orchestration.worker.runners import Runners


class Dispatcher:
    """A wake makes it prompt, and its own timer makes it sure: it needs no broker to find work."""

    def __init__(
        self, boot: OwnBoot, runners: Runners, lease: Lease, reconciler: Reconciler, earlier: FinishingBoots
    ) -> None:
        self._finishing = earlier
        self._runners = runners
        self._lease = lease
        self._reconciler = reconciler
        self._claimer = Claimer(boot)
        self._recorder = Recorder(runners)
        self._woken = False
        self._completed: list[Result] = []
        # The ids of the runs whose places were offered in the transaction that stored their results.
        self._handed_over: set[int] = set()
        # Told the ids of the rows that have begun their `wait_for`.
        self.on_waits_begun: Callable[[list[int]], None] = lambda ids: None
        self._freed_semaphores: set[int] = set()
        self.draining = self.is_claiming = False
        # When a step last went through without an error, by the monotonic clock.
        self.worked_at = time.monotonic()

    def wake(self) -> None:
        """There may be new rows. Any thread may call it."""
        self._woken = True
        self._runners.notify_dispatcher()

    def step(self) -> float:
        """The busier the worker is, the more runs share each of these transactions."""
        sql.plan_this_session()
        try:
            self.is_claiming = True
            self._complete()
            lease_at_the_claim = self._lease.until
            claimed = self._claim()
            self._start(claimed or [], lease_at_the_claim)
        finally:
            self.is_claiming = False
            self._log_completed()
        self._reconciler.step_if_due()
        surveyed = self._may_claim() and self._claimer.backlog.survey_if_due()
        if self._freed_semaphores and not claimed:
            self._offer_semaphores_to_others()
        self.worked_at = time.monotonic()
        if claimed is not None or surveyed:
            return 0
        waits = [self._recorder.seconds_to_next_try(), self._reconciler.seconds_to_next_look()]
        if self._may_claim():
            waits += [self._claimer.backlog.seconds_to_next_look(), self._finishing.seconds_to_next_look()]
        return min(waits)

    def _complete(self) -> None:
        self._handed_over.clear()
        for result in self._recorder.store(self._report_successes):
            if result.run.id not in self._handed_over:
                self._claimer.released(result.run)
                self._note_completed(result)

    def _report_successes(self, results: Sequence[Result]) -> list[Result]:
        """If rows wait for what those runs held, one commit stores the results and starts the next runs."""
        successes = [result for result in results if result.outcome.status == Status.SUCCESS]
        if not (self._may_claim() and self._claimer.is_waiting_for([one.run for one in successes])):
            return finishing.report_successes(successes)
        lease_at_the_claim = self._lease.until
        try:
            with sql.planned():
                stored = finishing.report_successes(successes)
                freed = [result.run for result in stored]
                for run in freed:
                    self._claimer.released(run)
                runs = self._claimer.claim_freed_places(self._runners.reserve_room(freed)) if freed else []
        except Exception:  # The recorder then stores each result by itself.
            self._reconciler.look_soon()  # It may have been committed after all.
            raise
        for result in stored:
            self._handed_over.add(result.run.id)
            self._note_completed(result)
        self._start(runs, lease_at_the_claim)
        return stored

    def _note_completed(self, result: Result) -> None:
        self._completed.append(result)
        self._freed_semaphores.update(result.run.held)

    def _log_completed(self) -> None:
        """Only once the next runs have been handed out, so that the runners do not wait for it."""
        completed, self._completed = self._completed, []
        instrumentation.finished(completed)

    def _may_claim(self) -> bool:
        return not (self.draining or self._lease.has_ended)

    def _claim(self) -> list[Run] | None:
        if not self._may_claim():
            return None
        if self._finishing.look_if_due() or self._woken:
            self._woken = False
            self._claimer.backlog.woken()
        self._claimer.backlog.note_the_time()
        try:
            runs = self._claimer.claim(self._runners.reserve_room())
        except Exception:
            self._reconciler.look_soon()  # The claim may have been committed after all.
            raise
        with self._runners.lock:
            self._runners.pool.grow(self._claimer.processes_wanted)
        if began := self._claimer.began_waiting:
            self._claimer.began_waiting = []
            self.on_waits_begun(began)
        return runs

    def _start(self, runs: Sequence[Run], lease_at_the_claim: float) -> None:
        if runs and time.monotonic() > lease_at_the_claim:
            # This process or the database was frozen for so long that others may have given the runs up.
            lease_at_the_claim = self._lease.until
            runs = self._reconciler.still_running(runs)
        self._runners.start(runs, begin_by=lease_at_the_claim, meanwhile=self._log_completed)
        for run in runs:
            self._freed_semaphores.difference_update(run.held)
        instrumentation.started(runs)

    def _offer_semaphores_to_others(self) -> None:
        freed, self._freed_semaphores = self._freed_semaphores, set()
        if settings.AGENDA.ha_enabled:
            semaphore_queue.wake_waiters(freed)

"""What a pool process does when it is woken: claim, run, store the result, and claim again."""

import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from celery import Celery
from django.db import Error as DatabaseError

from executors.models import executor_queue
from executors.presence import OwnBoot
from orchestration import semaphores, wakes
from orchestration.claiming import Claimer
from orchestration.completion import finishing
from orchestration.running.recording import Recorder
from orchestration.running.run import Ended, Run
from orchestration.runtime import instrumentation
from orchestration.runtime.loop import drop_connection
from orchestration.states import SUCCESS, Outcome
from orchestration.worker.board import CLAIMING, IDLE, Board, Seat
from orchestration.worker.runner import Runner

log = logging.getLogger(__name__)

# After this long the process goes back to Celery, so that a project's ordinary tasks get their turn.
TIME_BUDGET = 2.0


class Shifts:
    def __init__(self, app: Celery, boot: OwnBoot, board: Board, seat: Seat, claimer: Claimer) -> None:
        self._boot = boot
        self._board = board
        self._seat = seat
        self._claimer = claimer
        self._runner = Runner(app, boot, board, seat)
        self._recorder = Recorder()
        seat.holds, seat.running, seat.pid = IDLE, 0, os.getpid()

    def work(self) -> None:
        self._runner.listen()
        # Celery's handler would raise SystemExit inside the job, which would pass for the job's own failure.
        celerys_handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            self._work()
        finally:
            self._seat.holds = IDLE
            signal.signal(signal.SIGTERM, celerys_handler)

    def _work(self) -> None:
        deadline = time.monotonic() + TIME_BUDGET
        self._claimer.reopen()
        run = self._claim()
        while run:
            self._seat.holds = run.id
            run = self._see_through(run, deadline)
        if time.monotonic() > deadline:
            self._seat.holds = IDLE
            wakes.send({executor_queue(self._boot.uuid): 1})

    def _see_through(self, run: Run, deadline: float) -> Run | None:
        """Run it and store its result. Returns the next run, if the shift goes on."""
        recording = self._recorder.begin(run.id)
        began = time.monotonic()
        outcome = self._runner.run(run, recording)
        ended_at = time.monotonic()
        self._recorder.recording = None
        if not recording.is_blank:
            self._until_stored(run.id, lambda: recording.store(last=True))
        claim_next = ended_at < deadline and not self._board.notices.draining
        return self._store(run.ended(ended_at - began, outcome.exit_code), outcome, ended_at, claim_next)

    def _store(self, ended: Ended, outcome: Outcome, ended_at: float, claim_next: bool) -> Run | None:
        stored, following = False, None
        if outcome.status is SUCCESS.status and time.monotonic() - ended_at < 0.1:
            self._begin_claim()
            try:
                answer = self._claimer.ask(ended, claim=claim_next)
                stored = answer.stored
                following = self._claimer.follow(answer)
            except DatabaseError:
                drop_connection()
                if stored:
                    following = self._claim()
        if not stored:
            self._seat.holds = ended.id
            instrumentation.finished(ended, outcome)
            self._until_stored(
                ended.id,
                lambda: finishing.report(
                    ended.id, self._boot.id, outcome, seconds_ago=time.monotonic() - ended_at
                ),
            )
            self._claimer.reopen(ended)
            following = self._claim() if claim_next else None
        # A place that this process has taken again is no news to anyone.
        if ended.held and (freed := set(ended.held).difference(following.held if following else ())):
            self._if_possible(lambda: semaphores.wake_waiters(freed))
        return following

    def _claim(self) -> Run | None:
        # Twice, since a connection that idled through a restart of the database fails once.
        for _ in range(2):
            self._begin_claim()
            if self._board.notices.draining:
                break
            try:
                return self._claimer.claim()
            except DatabaseError as error:
                # If the claim was committed after all, the steward finds a row that no seat holds.
                log.warning("claim.failed", extra={"error": str(error).partition("\n")[0]})
                drop_connection()
        return None

    def _begin_claim(self) -> None:
        self._seat.claims += 1
        self._seat.holds = CLAIMING

    def _until_stored(self, execution_id: int, store: Callable[[], object]) -> None:
        for attempt in count():
            try:
                store()
                return
            except DatabaseError as error:
                if attempt % 60 == 1:
                    fields = {
                        "execution": execution_id,
                        "error": str(error).partition("\n")[0],
                        "next": "trying again",
                    }
                    log.error("result.not_stored", extra=fields)
                drop_connection()
                time.sleep(min(attempt * 0.1, 0.5))

    def _if_possible(self, step: Callable[[], None]) -> None:
        with suppress(DatabaseError):
            step()
            return
        drop_connection()

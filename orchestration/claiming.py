"""Takes this executor's next waiting execution through its gates."""

import json
import os
import time
from collections.abc import Callable, Collection, Mapping

from django.db import IntegrityError

from executors.locking import locking
from executors.presence import OwnBoot
from orchestration import gates, semaphores, transitions
from orchestration.completion import chains
from orchestration.gates import Candidate, Sibling, Wait
from orchestration.models import Execution
from orchestration.running.run import Ended, Run
from orchestration.runtime import instrumentation, sql
from orchestration.short_way import Answer, Ask, search
from orchestration.states import SUCCESS, Outcome, Reason, Status
from triggers.models import Overlap

_RUN_COLUMNS = len(Run._fields) - 1
# How long a gate that was found shut is taken to stay so, unless this process opens it.
_SHUT_FOR = 0.5
_LONGEST_LINE = 2000


class Claimer:
    """One process's claims. `handlers` has the names that it can run, for the kinds that need one.

    Without a `short_way`, as on SQLite, every claim is a transaction through the gates.
    """

    def __init__(
        self,
        boot: OwnBoot,
        handlers: Mapping[str, Collection[str]],
        short_way: Callable[[Ask], Answer] | None,
    ) -> None:
        self._boot = boot
        self._handlers = handlers
        self._short_way = short_way
        self._last_company = 0
        self._shut: dict[str, float] = {}

    def claim(self) -> Run | None:
        """The next run, already RUNNING; or None when nothing can start now."""
        return self.follow(self.ask(None))

    def ask(self, ended: Ended | None, *, claim: bool = True) -> Answer:
        """Store a plain success, and start the next run if no gate concerns it."""
        if self._shut:
            now = time.monotonic()
            self._shut = {gate: until for gate, until in self._shut.items() if until > now}
        if ended:
            self.reopen(ended)
        if self._short_way:
            return self._short_way(Ask(os.getpid(), ended, claim, frozenset(self._shut)))
        if ended:
            if not transitions.succeed(ended, self._boot):
                return Answer(False)
            instrumentation.finished(ended, SUCCESS)
        return Answer(True, None, self._last_company + 1 if claim else None)

    def follow(self, answer: Answer) -> Run | None:
        """The run that the answer gave, or the one that it left to the gates."""
        if answer.run or answer.company is None:
            return answer.run
        self._last_company = answer.company - 1
        return self._claim_through_gates()

    def reopen(self, ended: Ended | None = None) -> None:
        """Look again at what waits for the gates that a run held, or for any."""
        if ended is None:
            self._shut.clear()
        elif self._shut:
            for gate in (gates.job_gate(ended.job_id), *map(gates.semaphore_gate, ended.held)):
                self._shut.pop(gate, None)

    def _claim_through_gates(self) -> Run | None:
        while True:
            try:
                with locking(settings=sql.KEPT_PLANS):
                    candidate = self._lock_candidate()
                    run = self._admit(candidate) if candidate else None
            except IntegrityError:  # The index held non-overlap. The next look sees who won.
                continue
            if run:
                instrumentation.started(run)
            if run or not candidate:
                return run

    def _lock_candidate(self) -> Candidate | None:
        wanted = search(self._boot, self._last_company, self._shut)
        for row in sql.run(sql.LOCK_CANDIDATE, **wanted):
            cause, gate, overlap, when_full, overdue, needed, siblings, successes = row[_RUN_COLUMNS:]
            run = Run(*row[:_RUN_COLUMNS])
            self._last_company = run.company_id
            held = tuple(sorted(json.loads(needed or "[]")))
            return Candidate(run, cause, gate, overlap, when_full, overdue, held, siblings, successes)
        return None

    def _admit(self, candidate: Candidate) -> Run | None:
        verdict = self._refusal(candidate) or _overlap(candidate) or _semaphores(candidate)
        if isinstance(verdict, Outcome):
            transitions.turn_away([candidate.run.id], verdict)
        elif isinstance(verdict, Wait):
            self._hold(candidate, verdict)
        elif run := transitions.start(candidate.run._replace(held=candidate.semaphores), self._boot):
            if candidate.has_counted_successes:
                chains.count_afresh(run.job_id, candidate.cause)
            return run
        return None

    def _refusal(self, candidate: Candidate) -> Outcome | None:
        run = candidate.run
        if not run.kind:
            return Outcome(Status.NO_JOBINFO, Reason.JOB_DELETED)
        if candidate.overdue:
            return Outcome(Status.SKIPPED, Reason(candidate.overdue))
        if run.kind in self._handlers and run.target not in self._handlers[run.kind]:
            return Outcome(
                Status.NO_JOBINFO, Reason.NO_HANDLER, {"executor": self._boot.name, "handler": run.target}
            )
        return None

    def _hold(self, candidate: Candidate, wait: Wait) -> None:
        self._shut[wait.gate] = time.monotonic() + _SHUT_FOR
        for execution_id in wait.replacing:
            transitions.request_stop(execution_id, Reason.REPLACED, {"execution": candidate.run.id})
        if candidate.gate == wait.gate:
            return
        rows = Execution.objects.filter(pk=candidate.run.id)
        transitions.hold(rows, wait.gate, wait.reason, wait.values, asked_for=wait.asked_for)
        if wait.reason == Reason.WAITING_FOR_SEMAPHORE:
            self._hold_the_line(candidate.run, wait)

    def _hold_the_line(self, first: Run, wait: Wait) -> None:
        """Those behind it for the same semaphore would be told the same, one transaction each."""
        behind = sql.run(
            sql.LOCK_LINE,
            prepare=False,
            executor=self._boot.executor_id,
            company=first.company_id,
            due_at=first.due_at,
            semaphore=int(wait.gate.partition(":")[2]),
            limit=_LONGEST_LINE,
        )
        rows = Execution.objects.filter(pk__in=[key for (key,) in behind])
        transitions.hold(rows, wait.gate, wait.reason, wait.values, asked_for=True)


def _overlap(candidate: Candidate) -> Outcome | Wait | None:
    if candidate.overlap == Overlap.ALLOW or not candidate.has_siblings:
        return None
    rows = sql.run(sql.SIBLINGS, job=candidate.run.job_id, id=candidate.run.id)
    siblings = [
        Sibling(key, began and sql.instant(began), sql.instant(due), cause) for key, began, due, cause in rows
    ]
    return gates.overlap_verdict(candidate, siblings)


def _semaphores(candidate: Candidate) -> Outcome | Wait | None:
    if not candidate.semaphores:
        return None
    run = candidate.run
    for key, name, capacity in sql.run(sql.LOCK_SEMAPHORES, semaphores=list(candidate.semaphores)):
        # A statement of its own: the one that waited for the lock has a snapshot from before the wait.
        ahead = semaphores.queue_for(key, run.company_id, capacity, run.due_at, run.id)
        if verdict := gates.semaphore_verdict(candidate, key, name, capacity, ahead):
            return verdict
    return None

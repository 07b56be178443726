"""Takes this executor's next waiting execution through its gates."""

import json
import time
from collections.abc import Collection, Mapping
from typing import Any

from django.db import IntegrityError, connection

from executors.locking import locking
from executors.presence import Boot
from orchestration import chains, gates, semaphores, sql, transitions
from orchestration.gates import Candidate, Sibling, Wait
from orchestration.models import Execution
from orchestration.run import Run
from orchestration.states import Outcome, Reason, Status
from triggers.models import Overlap

_RUN_COLUMNS = len(Run._fields) - 1
# How long a gate that was found shut is taken to stay so, unless this process opens it.
_SHUT_FOR = 0.5
_LONGEST_LINE = 2000


class Claimer:
    """One process's claims. `handlers` has the names that it can run, for the kinds that need one."""

    def __init__(self, boot: Boot, handlers: Mapping[str, Collection[str]]) -> None:
        self._boot = boot
        self._handlers = handlers
        self._last_company = 0
        self._shut: dict[str, float] = {}
        self._has_short_way = connection.vendor == "postgresql"
        self._gated = False

    def claim(self) -> Run | None:
        """The next run, already RUNNING; or None when nothing can start now."""
        sql.keep_plans()
        return self.succeed_and_claim(None, None)[1]

    def succeed_and_claim(self, succeeded: Run | None, exit_code: int | None) -> tuple[bool, Run | None]:
        """Store a plain success on the way. If that takes more, it claims nothing and the flag is False."""
        if succeeded:
            self.reopen(succeeded)
        if self._has_short_way and not self._gated:
            try:
                step = transitions.succeed_and_start(
                    succeeded.id if succeeded else 0, exit_code, self._search()
                )
            except IntegrityError:  # Another process started the same job in this instant.
                return (False, None) if succeeded else (True, self._claim_through_gates())
            if step.run:
                self._last_company = step.run.company_id
            if step.run or not step.more_waiting:
                return step.stored or not succeeded, step.run
        elif succeeded and not transitions.succeed(succeeded, exit_code, self._boot):
            return False, None
        return True, self._claim_through_gates()

    def reopen(self, ended: Run | None = None) -> None:
        """Look again at what waits for the gates that a run held, or for any."""
        if ended is None:
            self._shut.clear()
        elif self._shut:
            for gate in (gates.job_gate(ended.job_id), *map(gates.semaphore_gate, ended.held)):
                self._shut.pop(gate, None)

    def _search(self) -> dict[str, Any]:
        return {
            "executor": self._boot.executor_id,
            "boot": self._boot.id,
            "company": self._last_company,
            "shut": list(self._shut),
        }

    def _claim_through_gates(self) -> Run | None:
        now = time.monotonic()
        self._shut = {gate: until for gate, until in self._shut.items() if until > now}
        while True:
            try:
                with locking():
                    candidate = self._lock_candidate()
                    run = self._admit(candidate) if candidate else None
            except IntegrityError:  # The index held non-overlap. The next look sees who won.
                continue
            # After a run that took a semaphore the next is likely to need one, and the short way is wasted.
            self._gated = bool(run and run.held)
            if run or not candidate:
                return run

    def _lock_candidate(self) -> Candidate | None:
        for row in sql.run(sql.LOCK_CANDIDATE, **self._search()):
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

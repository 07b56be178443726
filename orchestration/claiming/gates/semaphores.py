"""A job takes all of its semaphores or none. A company's `concurrency` is one more, which always waits."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import partial

from orchestration.claiming import semaphore_queue
from orchestration.claiming.gates.gate import Admit, Candidate, Gate, Verdict, Wait
from orchestration.claiming.semaphore_queue import Claimant, Limit, Scope
from orchestration.running.run import Run
from orchestration.runtime import live_rows, sql
from orchestration.runtime.live_rows import LIVE
from orchestration.runtime.sql import either, one_of
from orchestration.states import HELD_AND_OWED, OWED, SHARED, Outcome, Reason, Status
from triggers.models import COMPANY_LIMIT, WhenFull

_MOST_NAMED = 10

_NEEDED = f"""
(SELECT {either("jsonb_agg", "json_group_array")}(semaphore_id) FROM triggers_job_semaphores
 WHERE job_id = e.job_id)
"""
_HELD = f"SELECT held FROM {LIVE} WHERE status = 'RUNNING' AND held IS NOT NULL"
_ITS_COMPANYS_LIMIT = f"CASE WHEN j.kind <> 'steps' THEN {semaphore_queue.limit_of('e.company_id')} END"
_FULL_COMPANIES = f"""
SELECT company_id FROM {LIVE} r
WHERE status = 'RUNNING' AND executor_id IS NOT NULL AND company_id + 0 {one_of("companies")}
GROUP BY company_id
HAVING COUNT(*) >= (SELECT capacity FROM triggers_semaphore
                    WHERE company_id = r.company_id AND name = '{COMPANY_LIMIT}')
"""


def company_line(company_id: int) -> str:
    return f"{Scope.COMPANY}:{company_id}"


def lines_opened_by(run: Run) -> Iterator[str]:
    """The lines that its end may open. It does not know which of its semaphores are shared."""
    yield from (f"{scope}:{key}" for key in run.held for scope in (Scope.OWN, Scope.SHARED))
    yield company_line(run.company_id)


@dataclass
class _Queue:
    """A locked semaphore, as it was read once for a batch, and how many rows it has admitted since."""

    limit: Limit
    claimants: list[Claimant]
    admitted: int = 0

    def ahead_of(self, run: Run) -> list[Claimant]:
        return [one for one in self.claimants if one.company_id != run.company_id or one.comes_before(run)]

    def has_a_place_for(self, run: Run) -> bool:
        return len(self.ahead_of(run)) + self.admitted < self.limit.capacity

    @property
    def is_full(self) -> bool:
        return sum(one.holds for one in self.claimants) + self.admitted >= self.limit.capacity


class _Limits(Gate):
    """Starts can only shorten a queue. So one that was read for a whole batch never admits too many."""

    def needed(self, candidate: Candidate) -> list[int]:
        raise NotImplementedError

    def when_full(self, candidate: Candidate, limit: Limit, ahead: Sequence[Claimant]) -> Verdict:
        raise NotImplementedError

    def locks(self, candidate: Candidate) -> object:
        return self.needed(candidate)

    def verdict(self, candidate: Candidate) -> Verdict:
        run, notes = candidate.run, candidate.batch.notes
        if not (needed := self.needed(candidate)):
            return Admit()
        if self not in notes:
            limits = semaphore_queue.limits(needed, lock=True)
            notes[self] = [_Queue(limit, _read_queue(limit, candidate)) for limit in limits]
        queues: list[_Queue] = notes[self]
        for queue in queues:
            if not queue.has_a_place_for(run):
                return self.when_full(candidate, queue.limit, queue.ahead_of(run)[: queue.limit.capacity])
        for queue in queues:
            queue.admitted += 1
        shared = [queue for queue in queues if queue.limit.scope == Scope.SHARED]
        return Admit(
            holds=tuple(queue.limit.id for queue in queues),
            shuts=tuple(queue.limit.line for queue in queues if queue.is_full),
            # Another company may have been waiting for this one to have had its turn.
            opens=tuple(queue.limit.line for queue in shared if not queue.is_full),
            on_start=partial(_take_turns, shared, run.company_id) if shared else None,
        )


class CompanyLimitGate(_Limits):
    """It comes before the job's own semaphores, which are not asked until the company has a place."""

    nothing_to_decide = f"{_ITS_COMPANYS_LIMIT} IS NULL"
    facts = {"company_limit": _ITS_COMPANYS_LIMIT}

    def needed(self, candidate: Candidate) -> list[int]:
        return [key] if (key := candidate.facts.company_limit) else []

    def when_full(self, candidate: Candidate, limit: Limit, ahead: Sequence[Claimant]) -> Verdict:
        return Wait(limit.line, Reason.COMPANY_LIMIT, behind=_behind(candidate, limit), whole_company=True)

    def still_shut(self, lines: Set[str]) -> Set[str]:
        ids = _subjects(lines, Scope.COMPANY)
        rows = live_rows.run(_FULL_COMPANIES, companies=sql.numbers(ids)) if ids else []
        return {company_line(row.company_id) for row in rows}


class SemaphoreGate(_Limits):
    nothing_to_decide = (
        "(SELECT MAX(semaphore_id + 0) FROM triggers_job_semaphores WHERE job_id = e.job_id) IS NULL"
    )
    facts = {"semaphores": _NEEDED, "when_full": "j.when_full"}

    def needed(self, candidate: Candidate) -> list[int]:
        return sorted(json.loads(candidate.facts.semaphores or "[]"))

    def when_full(self, candidate: Candidate, limit: Limit, ahead: Sequence[Claimant]) -> Verdict:
        values = {"semaphore": limit.name}
        if candidate.facts.when_full == WhenFull.WAIT or candidate.is_never_aborted:
            return Wait(limit.line, Reason.WAITING_FOR_SEMAPHORE, values, behind=_behind(candidate, limit))
        # Nothing of another company's may be stored in this one's history.
        own = [one for one in ahead if one.company_id == candidate.run.company_id]
        holders, waiters = [one for one in own if one.holds], [one for one in own if not one.holds]
        values["holders"] = _named(holders)
        if len(own) < len(ahead):
            values["cause"] = SHARED
        elif waiters:
            values |= {"cause": HELD_AND_OWED if holders else OWED, "waiters": _named(waiters)}
        return Outcome(Status.ABORTED_RED_SEMAPHORE, Reason.SEMAPHORE_FULL, values)

    def still_shut(self, lines: Set[str]) -> Set[str]:
        if not (ids := _subjects(lines, Scope.OWN) + _subjects(lines, Scope.SHARED)):
            return set()
        holders = Counter(key for row in live_rows.run(_HELD) for key in json.loads(row.held))
        return {one.line for one in semaphore_queue.limits(ids) if holders[one.id] >= one.capacity}


def _read_queue(limit: Limit, candidate: Candidate) -> list[Claimant]:
    """A statement of its own: the one that waited for the lock has a snapshot from before the wait.

    Each start changes whose turn it is at a shared semaphore, so that is read for one row.
    """
    run = candidate.run
    batch = [one for one in candidate.batch.runs if one.company_id == run.company_id]
    return semaphore_queue.ahead(limit, [run] if limit.scope == Scope.SHARED else batch)


def _take_turns(shared: Sequence[_Queue], company_id: int) -> None:
    for queue in shared:
        semaphore_queue.take_turn(queue.limit, company_id)


def _behind(candidate: Candidate, limit: Limit) -> partial[list[int]]:
    return partial(semaphore_queue.lock_line, limit, candidate.run, candidate.boot.executor_id)


def _subjects(lines: Set[str], scope: Scope) -> list[int]:
    return [int(line.partition(":")[2]) for line in lines if line.startswith(f"{scope}:")]


def _named(claimants: Sequence[Claimant]) -> str:
    return ", ".join(f"{one.job_name} #{one.id}" for one in claimants[:_MOST_NAMED])

"""A job takes all of its semaphores or none, and their places go to the oldest waiters first."""

import json
from collections import Counter
from collections.abc import Sequence, Set
from functools import partial

from orchestration.claiming import semaphore_queue
from orchestration.claiming.gates.gate import Admit, Candidate, Gate, Verdict, Wait
from orchestration.claiming.semaphore_queue import Claimant
from orchestration.runtime import live_rows, sql
from orchestration.runtime.live_rows import LIVE
from orchestration.runtime.sql import either, one_of
from orchestration.states import HELD_AND_OWED, OWED, Outcome, Reason, Status
from triggers.models import WhenFull

_MOST_NAMED = 10

_NEEDED = f"""
(SELECT {either("jsonb_agg", "json_group_array")}(semaphore_id) FROM triggers_job_semaphores
 WHERE job_id = e.job_id)
"""
_SEMAPHORES = f"SELECT id, name, capacity FROM triggers_semaphore WHERE id {one_of('ids')} ORDER BY id"
_LOCK_SEMAPHORES = f"{_SEMAPHORES} {either('FOR NO KEY UPDATE')}"
_HELD = f"SELECT held FROM {LIVE} WHERE status = 'RUNNING' AND held IS NOT NULL"


def semaphore_line(semaphore_id: int) -> str:
    return f"semaphore:{semaphore_id}"


class SemaphoreGate(Gate):
    nothing_to_decide = (
        "(SELECT MAX(semaphore_id + 0) FROM triggers_job_semaphores WHERE job_id = e.job_id) IS NULL"
    )
    facts = {"semaphores": _NEEDED, "when_full": "j.when_full"}

    def verdict(self, candidate: Candidate) -> Verdict:
        run, needed, filled = candidate.run, json.loads(candidate.facts.semaphores or "[]"), []
        for semaphore in sql.run(_LOCK_SEMAPHORES, ids=sql.numbers(needed)) if needed else ():
            # A statement of its own: the one that waited for the lock has a snapshot from before the wait.
            ahead = semaphore_queue.ahead(semaphore.id, run.company_id, semaphore.capacity, run)
            if len(ahead) >= semaphore.capacity:
                return _when_full(candidate, semaphore.id, semaphore.name, ahead[: semaphore.capacity])
            if sum(one.holds for one in ahead) + 1 == semaphore.capacity:
                filled.append(semaphore_line(semaphore.id))
        return Admit(holds=tuple(sorted(needed)), shuts=tuple(filled))

    def locks(self, candidate: Candidate) -> object:
        return candidate.facts.semaphores

    def still_shut(self, lines: Set[str]) -> Set[str]:
        ids = [int(line.removeprefix("semaphore:")) for line in lines if line.startswith("semaphore:")]
        if not ids:
            return set()
        holders = Counter(key for row in live_rows.run(_HELD) for key in json.loads(row.held))
        semaphores = sql.run(_SEMAPHORES, ids=sql.numbers(ids))
        return {semaphore_line(one.id) for one in semaphores if holders[one.id] >= one.capacity}


def _when_full(candidate: Candidate, semaphore_id: int, name: str, ahead: Sequence[Claimant]) -> Verdict:
    if candidate.facts.when_full == WhenFull.WAIT or candidate.is_never_aborted:
        behind = partial(semaphore_queue.lock_line, semaphore_id, candidate.run, candidate.boot.executor_id)
        return Wait(
            semaphore_line(semaphore_id), Reason.WAITING_FOR_SEMAPHORE, {"semaphore": name}, behind=behind
        )
    holders, waiters = [one for one in ahead if one.holds], [one for one in ahead if not one.holds]
    values = {"semaphore": name, "holders": _named(holders)}
    if waiters:
        values |= {"cause": HELD_AND_OWED if holders else OWED, "waiters": _named(waiters)}
    return Outcome(Status.ABORTED_RED_SEMAPHORE, Reason.SEMAPHORE_FULL, values)


def _named(claimants: Sequence[Claimant]) -> str:
    return ", ".join(f"{one.job_name} #{one.id}" for one in claimants[:_MOST_NAMED])

"""What a waiting execution must pass before it starts. Plain functions: `claiming` brings the facts."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from orchestration.running.run import Run
from orchestration.states import PATIENT, Cause, Outcome, Reason, Status, Values
from triggers.models import Overlap, WhenFull

_IN_LINE = PATIENT | {Cause.CATCH_UP}
_MOST_NAMED = 10


class Candidate(NamedTuple):
    run: Run
    cause: str
    gate: str
    overlap: str
    when_full: str
    overdue: str
    semaphores: tuple[int, ...]
    has_siblings: bool
    has_counted_successes: bool


class Sibling(NamedTuple):
    """Another live execution of the same job. It is waiting if it has not started."""

    id: int
    started_at: datetime | None
    due_at: datetime
    cause: str


class Claimant(NamedTuple):
    """A holder of a semaphore, or with an executor, one that waits for it."""

    id: int
    job_id: int
    job_name: str
    executor_id: int | None


class Wait(NamedTuple):
    gate: str
    reason: Reason
    values: Values | None = None
    asked_for: bool = True
    # Executions that must be stopped to make way.
    replacing: tuple[int, ...] = ()


def job_gate(job_id: int) -> str:
    return f"job:{job_id}"


def semaphore_gate(semaphore_id: int) -> str:
    return f"semaphore:{semaphore_id}"


def overlap_verdict(candidate: Candidate, siblings: Sequence[Sibling]) -> Outcome | Wait | None:
    run = candidate.run
    place = (run.due_at, run.id)
    running = [sibling for sibling in siblings if sibling.started_at]
    older = [s for s in siblings if not s.started_at and (s.due_at, s.id) < place]
    newer = [s for s in siblings if not s.started_at and (s.due_at, s.id) > place]
    wait = Wait(
        job_gate(run.job_id), Reason.WAITING_FOR_PREVIOUS, asked_for=candidate.overlap == Overlap.QUEUE
    )

    if candidate.overlap == Overlap.QUEUE or candidate.cause in _IN_LINE:
        return wait if running or older else None
    if candidate.overlap == Overlap.REPLACE:
        if any(sibling.cause not in _IN_LINE for sibling in newer):
            return Outcome(Status.SKIPPED, Reason.SUPERSEDED)
        return wait._replace(replacing=tuple(sibling.id for sibling in running)) if running else None
    if any(_is_catching_up(sibling, candidate) for sibling in running or older):
        return wait
    if running:
        return Outcome(Status.PARALLEL_ABORTED, Reason.STILL_RUNNING, {"execution": running[0].id})
    return None


def semaphore_verdict(
    candidate: Candidate, semaphore_id: int, name: str, capacity: int, ahead: Sequence[Claimant]
) -> Outcome | Wait | None:
    """`ahead` has the holders, and the waiters that are older than the candidate."""
    if len(ahead) < capacity:
        return None
    if candidate.when_full == WhenFull.WAIT or candidate.cause in PATIENT:
        return Wait(semaphore_gate(semaphore_id), Reason.WAITING_FOR_SEMAPHORE, {"semaphore": name})
    holders = ", ".join(f"{one.job_name} #{one.id}" for one in ahead[: min(capacity, _MOST_NAMED)])
    return Outcome(
        Status.ABORTED_RED_SEMAPHORE, Reason.SEMAPHORE_FULL, {"semaphore": name, "holders": holders}
    )


def _is_catching_up(sibling: Sibling, candidate: Candidate) -> bool:
    """The job is working off slots that piled up, which is not the overrun that `forbid` is about."""
    if candidate.cause != Cause.SCHEDULE:
        return False
    if sibling.cause in (Cause.CATCH_UP, Cause.BACKFILL):
        return True
    due_at = candidate.run.due_at
    return sibling.due_at < due_at and (sibling.started_at is None or sibling.started_at > due_at)

"""A job's `overlap` policy: what a row does while another execution of its job is live."""

from collections.abc import Sequence, Set
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from orchestration.claiming.gates import one_offs
from orchestration.claiming.gates.gate import LONGEST_LINE, Admit, Candidate, Gate, Verdict, Wait
from orchestration.running.run import Run
from orchestration.runtime import live_rows, sql
from orchestration.runtime.live_rows import LIVE, LIVE_TO_LOCK
from orchestration.runtime.sql import NOW, either, one_of
from orchestration.runtime.times import instant
from orchestration.scheduling import held_rows
from orchestration.states import (
    NEVER_ABORTED,
    STILL_WAITING,
    Cause,
    Outcome,
    Reason,
    Status,
    follows_a_past_slot,
)
from triggers.models import Overlap

# Rows of these causes queue, whatever the policy. So do the followers of past slots.
_QUEUEING = NEVER_ABORTED | {Cause.CATCH_UP}

# The order keeps it on the index of live rows, and off the one that has the job's whole history. The bound
# keeps it off the one-offs that are not yet due.
_LIVE_SIBLING = f"""
(SELECT 1 FROM {LIVE} o
 WHERE o.job_id = e.job_id AND o.finished_at IS NULL AND o.due_at <= {NOW} AND o.id <> e.id
 ORDER BY o.due_at LIMIT 1)
"""

_WAITING_SIBLINGS = f"""
WHERE job_id = %(job)s AND finished_at IS NULL AND started_at IS NULL AND executor_id IS NOT NULL
  AND id <> %(id)s AND due_at <= {NOW} AND one_off_key IS NULL AND {held_rows.stands_in_overlap_line("w")}
"""

_SIBLING = "id, started_at, due_at, cause, scheduled_at"
# Those that bear on the verdict: the running ones, the oldest that waits, and the newest.
_SIBLINGS = f"""
SELECT {_SIBLING} FROM {LIVE}
WHERE job_id = %(job)s AND status = 'RUNNING'
UNION ALL
SELECT * FROM (SELECT {_SIBLING} FROM {LIVE} w {_WAITING_SIBLINGS} ORDER BY due_at, id LIMIT 1) oldest
UNION ALL
SELECT * FROM (
  SELECT {_SIBLING} FROM {LIVE} w {_WAITING_SIBLINGS} ORDER BY due_at DESC, id DESC LIMIT 1) newest
"""

# From the beginning of its `wait_for`, a row counts as the job's run, unless it has had to join this line.
_COUNTS_AS_A_RUN = f"""
w.finished_at IS NULL AND w.started_at IS NULL AND w.wait_for IS NOT NULL AND w.gate NOT LIKE 'job:%%'
AND w.due_at <= {NOW} AND w.one_off_key IS NULL AND {held_rows.stands_in_overlap_line("w")}
"""
_PAST_THIS_GATE = f"""
SELECT {_SIBLING} FROM {LIVE} w WHERE job_id = %(job)s AND {_COUNTS_AS_A_RUN} ORDER BY due_at, id LIMIT 100
"""

_LOCK_LINE = f"""
SELECT id FROM {LIVE_TO_LOCK} w {_WAITING_SIBLINGS} AND wait_for IS NULL
  AND {held_rows.may_follow_into_a_line("w")} AND (due_at, id) > (%(due_at)s, %(id)s)
  AND (%(all_queue)s OR cause {one_of("queueing", "text")} OR cause = 'chain' AND scheduled_at <> due_at)
ORDER BY due_at, id LIMIT {LONGEST_LINE} {either("FOR UPDATE SKIP LOCKED")}
"""

_RUNNING_JOBS = f"""
SELECT job_id FROM {LIVE}
WHERE status = 'RUNNING' AND "exclusive" AND job_id {one_of("jobs")}
UNION ALL
SELECT j.id FROM triggers_job j
WHERE j.id {one_of("jobs")} AND j.wait_for IS NOT NULL AND j.overlap IN ('forbid', 'queue')
  AND (SELECT 1 FROM {LIVE} w WHERE w.job_id = j.id AND {_COUNTS_AS_A_RUN} ORDER BY w.due_at LIMIT 1) = 1
"""


class Sibling(NamedTuple):
    """Another live execution of the same job. It is waiting if it has not started."""

    id: int
    started_at: datetime | None
    due_at: datetime
    cause: str
    follows_a_past_slot: bool

    @property
    def is_for_a_past_slot(self) -> bool:
        return self.cause in (Cause.CATCH_UP, Cause.BACKFILL) or self.follows_a_past_slot


def job_line(job_id: int) -> str:
    return f"job:{job_id}"


def lines_behind(run: Run) -> list[str]:
    """Those that may open when it ends."""
    return [job_line(run.job_id), one_offs.one_offs_line(run.job_id), one_offs.key_line(run.id)]


class OverlapGate(Gate):
    nothing_to_decide = f"""
    CASE WHEN e.one_off_key IS NULL THEN j.overlap = 'allow' OR {_LIVE_SIBLING} IS NULL
         ELSE {one_offs.HAS_NOTHING_IN_ITS_WAY} END
    """
    facts = {
        "is_one_off": "e.one_off_key IS NOT NULL",
        "one_offs_are_live": one_offs.ANY_IS_DUE,
        "shares_its_key": one_offs.SHARES_ITS_KEY,
        "overlap": "j.overlap",
        "has_siblings": _LIVE_SIBLING,
        "job_waits": "j.wait_for IS NOT NULL",
        "has_waited": "e.wait_for IS NOT NULL",
    }

    def verdict(self, candidate: Candidate) -> Verdict:
        may_overlap = candidate.facts.overlap == Overlap.ALLOW or not candidate.facts.has_siblings
        if candidate.facts.is_one_off:
            return one_offs.verdict(candidate, may_overlap=may_overlap)
        if may_overlap:
            return Admit()
        if candidate.facts.one_offs_are_live and one_offs.must_give_way(candidate):
            asked_for = candidate.facts.overlap == Overlap.QUEUE
            return Wait(job_line(candidate.run.job_id), Reason.WAITING_FOR_PREVIOUS, asked_for=asked_for)
        rows = live_rows.run(_SIBLINGS, job=candidate.run.job_id, id=candidate.run.id)
        siblings = list(map(_sibling, rows))
        if candidate.facts.has_waited:
            return _verdict_after_its_wait(candidate, siblings)
        if candidate.facts.job_waits:
            return _verdict_among_waits(candidate, siblings)
        return _verdict(candidate, siblings)

    def still_shut(self, lines: Set[str]) -> Set[str]:
        jobs = [int(key) for line in lines if (key := line.removeprefix("job:")).isdigit()]
        rows = live_rows.run(_RUNNING_JOBS, jobs=sql.numbers(jobs)) if jobs else []
        return {job_line(row.job_id) for row in rows} | one_offs.still_shut(lines)


def _sibling(row: Any) -> Sibling:
    due_at = instant(row.due_at)
    follows = follows_a_past_slot(row.cause, instant(row.scheduled_at), due_at)
    return Sibling(row.id, row.started_at and instant(row.started_at), due_at, row.cause, follows)


def _verdict_after_its_wait(candidate: Candidate, siblings: Sequence[Sibling]) -> Verdict:
    """It has had the job's turn all along. Only after an edit or a pause can another be running."""
    line = job_line(candidate.run.job_id)
    if any(sibling.started_at for sibling in siblings):
        return Wait(line, Reason.WAITING_FOR_PREVIOUS)
    return Admit(shuts=(line,))


def _verdict_among_waits(candidate: Candidate, siblings: Sequence[Sibling]) -> Verdict:
    """Those that have begun their `wait_for` are taken to have started when they were due."""
    rows = live_rows.run(_PAST_THIS_GATE, job=candidate.run.job_id)
    waiting = {one.id: one._replace(started_at=one.due_at) for one in map(_sibling, rows)}
    verdict = _verdict(candidate, [*(one for one in siblings if one.id not in waiting), *waiting.values()])
    if isinstance(verdict, Outcome) and verdict.values and verdict.values["execution"] in waiting:
        return verdict._replace(values={**verdict.values, "cause": STILL_WAITING})
    return verdict


def _verdict(candidate: Candidate, siblings: Sequence[Sibling]) -> Verdict:
    run, policy = candidate.run, candidate.facts.overlap
    place, line = (run.due_at, run.id), job_line(run.job_id)
    running = [sibling for sibling in siblings if sibling.started_at]
    older = [s for s in siblings if not s.started_at and (s.due_at, s.id) < place]
    newer = [s for s in siblings if not s.started_at and (s.due_at, s.id) > place]
    admit = Admit(shuts=(line,))
    wait = Wait(line, Reason.WAITING_FOR_PREVIOUS, asked_for=policy == Overlap.QUEUE)

    if policy == Overlap.QUEUE or candidate.facts.cause in _QUEUEING or candidate.is_never_aborted:
        return wait._replace(behind=partial(_lock_line, candidate)) if running or older else admit
    if policy == Overlap.REPLACE:
        if any(not (one.cause in _QUEUEING or one.follows_a_past_slot) for one in newer):
            return Outcome(Status.SKIPPED, Reason.SUPERSEDED)
        replacing = tuple(one.id for one in running if not _is_spared(one, older, candidate))
        return wait._replace(replacing=replacing) if running else admit
    if any(_is_catching_up(sibling, candidate) for sibling in running or older):
        return wait
    if running:
        return Outcome(Status.PARALLEL_ABORTED, Reason.STILL_RUNNING, {"execution": running[0].id})
    return admit


def _is_spared(running: Sibling, older: Sequence[Sibling], candidate: Candidate) -> bool:
    """`replace` lets past slots have their turn, or one new row would stop each of them as it started.

    A lone one that was running before the new row came is stopped like any other: it may never end.
    """
    waited_for_it = running.started_at is not None and running.started_at > candidate.run.due_at
    return running.is_for_a_past_slot and (waited_for_it or any(one.is_for_a_past_slot for one in older))


def _is_catching_up(sibling: Sibling, candidate: Candidate) -> bool:
    """The job is working off slots that piled up, which is not the overrun that `forbid` is about."""
    if sibling.is_for_a_past_slot:
        return candidate.facts.cause in (Cause.SCHEDULE, Cause.CHAIN)
    if candidate.facts.cause != Cause.SCHEDULE:
        return False
    due_at = candidate.run.due_at
    return sibling.due_at < due_at and (sibling.started_at is None or sibling.started_at > due_at)


def _lock_line(first: Candidate) -> list[int]:
    rows = live_rows.run(
        _LOCK_LINE,
        job=first.run.job_id,
        id=first.run.id,
        due_at=first.run.due_at,
        all_queue=first.facts.overlap == Overlap.QUEUE,
        queueing=[cause.value for cause in _QUEUEING],
    )
    return [row.id for row in rows]

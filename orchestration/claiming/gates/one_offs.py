"""What the overlap gate does where a one-off is concerned. Here every row waits, and none is aborted.

One-offs run side by side, unless they have the same key. If their job does not allow overlap, they and its
other runs take turns, in the order in which they were due. A one-off wins a tie.
"""

from collections.abc import Set
from functools import partial
from typing import Any

from orchestration.claiming.gates.gate import LONGEST_LINE, Admit, Candidate, Verdict, Wait
from orchestration.models.one_offs import DUE_IDS, HAS_A_LIVE_KEY
from orchestration.runtime import live_rows, sql
from orchestration.runtime.live_rows import LIVE, LIVE_TO_LOCK
from orchestration.runtime.sql import NOW, either, one_of
from orchestration.scheduling import held_rows
from orchestration.states import Reason

_KEY_LINE = "job:after:"

# Of any job. Where none is, the rows of a plain queue are spared two statements each.
ANY_IS_DUE = f"({DUE_IDS} LIMIT 1) IS NOT NULL"

# Another execution of `e`'s key that has not ended, and that meets `{test}`.
_OF_ITS_KEY = f"""
(SELECT o.id FROM {LIVE} o
 WHERE o.company_id = e.company_id AND o.job_name = e.job_name AND o.one_off_key = e.one_off_key
   AND {HAS_A_LIVE_KEY} AND o.id <> e.id AND {{test}} LIMIT 1)
"""
_RUNNING_WITH_ITS_KEY = f"""
SELECT {_OF_ITS_KEY.format(test="o.started_at IS NOT NULL")} AS id
FROM orchestration_execution e WHERE e.id = %(id)s
"""
_DUE_WITH_ITS_KEY = _OF_ITS_KEY.format(test="o.status <> 'SCHEDULED'")
SHARES_ITS_KEY = f"e.one_off_key > '' AND {_DUE_WITH_ITS_KEY} IS NOT NULL"

# One dispatcher claims for an executor, so only the others can be starting a row at this very moment.
# As an array they bound the index of waiting rows. A join might read this executor's rows too.
_OTHERS = "SELECT id FROM executors_executor WHERE id <> %(executor)s"
_AMONG_THE_OTHERS = either(f"= ANY(ARRAY({_OTHERS}))", f"IN ({_OTHERS})")
_WAITS_ELSEWHERE = f"w.status = 'PREPARING' AND w.executor_id {_AMONG_THE_OTHERS}"

# For a one-off `e`. None of these searches reads its job's other one-offs, of which a burst has thousands,
# except the few that are older. `+ 0` keeps the last one off the index that has every job's history.
HAS_NOTHING_IN_ITS_WAY = f"""
NOT ({SHARES_ITS_KEY})
AND (j.overlap = 'allow' OR
  (SELECT 1 FROM {LIVE} o WHERE o.job_id = e.job_id AND o.status = 'RUNNING' AND o."exclusive") IS NULL
  AND (SELECT 1 FROM {LIVE} o WHERE o.job_id = e.job_id AND o.finished_at IS NULL AND o.due_at < e.due_at
       AND o.one_off_key IS NULL ORDER BY o.due_at LIMIT 1) IS NULL
  AND e.job_id NOT IN (SELECT w.job_id FROM {LIVE} w
                       WHERE {_WAITS_ELSEWHERE} AND w.one_off_key IS NULL AND w.job_id + 0 IS NOT NULL))
"""

_OF_THE_OTHER_SORT = "(w.one_off_key IS NULL) = %(is_one_off)s"
# Waits for a claim that has one of them in hand. A row that is not visible yet will see ours, and wait.
_AWAIT_OTHER_CLAIMS = f"""
SELECT w.id FROM {LIVE_TO_LOCK} w
WHERE {_WAITS_ELSEWHERE} AND w.company_id = %(company)s AND w.job_id + 0 = %(job)s AND {_OF_THE_OTHER_SORT}
{either("FOR SHARE OF w")}
"""
_GOES_FIRST = f"""
SELECT COALESCE(
  (SELECT w.id FROM {LIVE} w
   WHERE w.job_id = %(job)s AND w.status = 'RUNNING' AND {_OF_THE_OTHER_SORT} LIMIT 1),
  (SELECT w.id FROM {LIVE} w
   WHERE w.job_id = %(job)s AND w.finished_at IS NULL AND w.due_at <= %(due_at)s AND {_OF_THE_OTHER_SORT}
     AND (w.due_at < %(due_at)s OR w.one_off_key IS NOT NULL) AND w.executor_id IS NOT NULL
     AND {held_rows.stands_in_overlap_line("w")} ORDER BY w.due_at LIMIT 1)) AS id
"""
_LOCK_LINE = f"""
SELECT id FROM {LIVE_TO_LOCK} w
WHERE job_id = %(job)s AND finished_at IS NULL AND due_at BETWEEN %(due_at)s AND {NOW}
  AND one_off_key IS NOT NULL AND started_at IS NULL AND executor_id IS NOT NULL AND gate = ''
ORDER BY due_at LIMIT {LONGEST_LINE} {either("FOR UPDATE SKIP LOCKED")}
"""
_STILL_RUNNING = f"""
SELECT id FROM orchestration_execution WHERE id {one_of("ids")} AND status || '' = 'RUNNING'
"""


def key_line(execution_id: int) -> str:
    """Of the rows that have the key of that running one-off."""
    return f"{_KEY_LINE}{execution_id}"


def one_offs_line(job_id: int) -> str:
    """Of the one-offs that wait for another run of their job."""
    return f"job:one-offs:{job_id}"


def verdict(candidate: Candidate, *, may_overlap: bool) -> Verdict:
    """For a one-off."""
    # Asked afresh, since this very transaction may have started that one.
    if candidate.facts.shares_its_key and (
        running := live_rows.run(_RUNNING_WITH_ITS_KEY, id=candidate.run.id)[0].id
    ):
        return Wait(key_line(running), Reason.WAITING_FOR_PREVIOUS)
    if not may_overlap and must_give_way(candidate):
        line = one_offs_line(candidate.run.job_id)
        return Wait(line, Reason.WAITING_FOR_PREVIOUS, behind=partial(_lock_line, candidate))
    return Admit()


def must_give_way(candidate: Candidate) -> bool:
    """A one-off to another run of its job, or such a run to a one-off."""
    run = candidate.run
    whose: dict[str, Any] = {"job": run.job_id, "is_one_off": bool(candidate.facts.is_one_off)}
    if sql.POSTGRES:
        live_rows.run(
            _AWAIT_OTHER_CLAIMS, executor=candidate.boot.executor_id, company=run.company_id, **whose
        )
    return live_rows.run(_GOES_FIRST, due_at=run.due_at, **whose)[0].id is not None


def still_shut(lines: Set[str]) -> Set[str]:
    ids = [int(line.removeprefix(_KEY_LINE)) for line in lines if line.startswith(_KEY_LINE)]
    return {key_line(row.id) for row in sql.run(_STILL_RUNNING, ids=sql.numbers(ids))} if ids else set()


def _lock_line(first: Candidate) -> list[int]:
    return [row.id for row in live_rows.run(_LOCK_LINE, job=first.run.job_id, due_at=first.run.due_at)]

"""A row waits for as long as its company is on hold, or its job or trigger is paused."""

from collections.abc import Collection, Set
from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings

from executors.clock import database_now
from orchestration.claiming.gates.gate import LONGEST_LINE, Admit, Candidate, Gate, Verdict, Wait
from orchestration.runtime import live_rows, sql
from orchestration.runtime.live_rows import LIVE_TO_LOCK
from orchestration.runtime.sql import NOW, either, one_of, table_from
from orchestration.scheduling.held_rows import HOLDERS, Holder, holder_of, is_free, line_of

_STILL_ON = {
    holder: f"""
    SELECT subjects.id FROM {table_from("subjects", id="bigint")}
    WHERE {holder.is_on.format(id="subjects.id")}
    """
    for holder in HOLDERS
}

# Also rows that stand in another line. The two searches go by the indexes of waiting and of live rows.
_LOCK_LINE = f"""
SELECT w.id FROM {LIVE_TO_LOCK} w
WHERE {{rows}} AND w.due_at >= %(due_at)s AND w.due_at <= {NOW}
  AND CASE WHEN w.gate = %(line)s THEN FALSE ELSE {line_of("w")} = %(line)s END
ORDER BY w.due_at LIMIT {LONGEST_LINE} {either("FOR UPDATE SKIP LOCKED")}
"""
_LOCK_LINE_OF_COMPANY = _LOCK_LINE.format(
    rows="w.status = 'PREPARING' AND w.executor_id = %(executor)s AND w.company_id = %(company)s"
)
_LOCK_LINE_OF_JOB = _LOCK_LINE.format(
    rows="w.job_id = %(job)s AND w.finished_at IS NULL AND w.status || '' = 'PREPARING' "
    "AND w.gate NOT LIKE 'wait:%%'"
)

_CAN_BE_LATE_AGAIN = f"""
UPDATE orchestration_execution SET late_at = %(late_at)s
WHERE id {one_of("ids")} AND late_at IS NULL AND cause IN ('schedule', 'catch_up')
  AND wait_for IS NULL AND wait_ended_at IS NULL
  AND (SELECT misfire FROM triggers_trigger WHERE id = orchestration_execution.trigger_id) <> 'run_all'
"""


class HeldGate(Gate):
    nothing_to_decide = is_free("e")
    facts = {"held_in": line_of("e")}

    def verdict(self, candidate: Candidate) -> Verdict:
        line = candidate.facts.held_in
        if (holder := holder_of(line)) is None:
            return Admit()
        behind = partial(_lock_line, candidate, holder, line)
        return Wait(line, holder.reason, asked_for=False, behind=behind, on_wait=_count_towards_lateness)

    def still_shut(self, lines: Set[str]) -> Set[str]:
        shut: set[str] = set()
        for holder, statement in _STILL_ON.items():
            if subjects := [
                {"id": int(line.partition(":")[2])} for line in lines if holder_of(line) is holder
            ]:
                shut.update(
                    f"{holder.name}:{row.id}" for row in sql.run(statement, subjects=sql.records(subjects))
                )
        return shut


def _lock_line(first: Candidate, holder: Holder, line: str) -> list[int]:
    run = first.run
    statement = _LOCK_LINE_OF_COMPANY if holder.column == "company_id" else _LOCK_LINE_OF_JOB
    whose: dict[str, Any] = {"executor": first.boot.executor_id, "company": run.company_id, "job": run.job_id}
    return [row.id for row in live_rows.run(statement, line=line, due_at=run.due_at, **whose)]


def _count_towards_lateness(execution_ids: Collection[int]) -> None:
    """A slot that had waited as its job asked could not become late. Being held counts again, from now."""
    late_at = database_now() + timedelta(seconds=settings.AGENDA.misfire_grace)
    sql.run(_CAN_BE_LATE_AGAIN, ids=sql.numbers(execution_ids), late_at=late_at)

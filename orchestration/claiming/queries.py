"""The statements that find an executor's candidates. Those that concern gates are built from their list."""

import re
from collections.abc import Sequence

from orchestration.claiming.gates.gate import Gate
from orchestration.claiming.semaphore_queue import Scope, companies_in_turn
from orchestration.running.run import POOL_KINDS
from orchestration.runtime.live_rows import LIVE, LIVE_TO_LOCK
from orchestration.runtime.sql import NOW, either, one_of

# The fields of `Run` that come from the row and its job, in its order.
RUN = """
e.id, e.company_id, (SELECT slug FROM executors_company WHERE id = e.company_id) AS company, e.job_id,
e.job_name, CAST(e.scheduled_at AS text) AS scheduled_text, CAST(e.due_at AS text) AS due_text, e.attempt,
e.retries, e.params AS own_params_json, e.retry_call, e.traceparent,
e.wait_state AS wait_state_json, j.kind, j.target,
j.options AS options_json, j.params AS job_params_json, j.timeout,
j.overlap <> 'allow' OR COALESCE(e.one_off_key, '') <> '' AS "exclusive",
e.parent_id, j.step AS step_json,
CASE WHEN e.parent_id IS NOT NULL
     THEN (SELECT wait_state FROM orchestration_execution WHERE id = e.parent_id) END AS run_wait_json
"""

_BOOT_MAY_CLAIM = f"""
EXISTS (SELECT 1 FROM executors_executor x
        WHERE x.id = %(executor)s AND x.boot_id = %(boot)s AND x.responsive_until > {NOW}
          AND NOT x.draining AND NOT x.maintenance)
"""

_ITS_KIND_HAS_ROOM = f"""
((%(pool)s AND %(loop)s)
 OR %(pool)s = COALESCE((SELECT kind IN {POOL_KINDS} FROM triggers_job WHERE id = w.job_id), FALSE))
"""
# The executor's due rows in one line. The line '' has those that no gate holds.
_WAITING = f"""
SELECT * FROM {LIVE_TO_LOCK} w
WHERE status = 'PREPARING' AND executor_id = %(executor)s AND due_at <= {NOW} AND gate = %(line)s
  AND NOT id {one_of("passed")} AND {_ITS_KIND_HAS_ROOM}
"""
_OLDEST = f"ORDER BY company_id, due_at, id LIMIT %(limit)s {either('FOR UPDATE SKIP LOCKED')}"

# Companies take turns: those after the one that was served last come first.
# The outer SELECT lets PostgreSQL leave out the columns that nothing reads, which it does not do for a UNION.
_IN_TURN = f"""
SELECT * FROM (
  SELECT * FROM ({_WAITING} AND company_id > %(company)s {_OLDEST}) later
  UNION ALL
  SELECT * FROM ({_WAITING} AND company_id <= %(company)s {_OLDEST}) earlier) in_turn
LIMIT %(limit)s
"""

# `status || ''` matches no partial index. Statistics taken between bursts show those as empty, and the
# planner would walk a whole one instead of going by the primary key. A job's kind may have been changed
# since its row was chosen.
_BY_ID = f"""
SELECT * FROM orchestration_execution w
WHERE id {one_of("ids")} AND status || '' = 'PREPARING' AND executor_id + 0 = %(executor)s AND gate = ''
  AND {_ITS_KIND_HAS_ROOM}
{either("FOR UPDATE SKIP LOCKED")}
"""

_HAS_A_PLACE = f"NOT company_id {one_of('full')}"
_WHOSE_TURN = f"""
(SELECT c.id FROM ({companies_in_turn("%(subject)s")}) c
 WHERE (SELECT 1 FROM ({_WAITING} AND company_id = c.id AND {_HAS_A_PLACE} ORDER BY due_at, id LIMIT 1) one)
       IS NOT NULL
 LIMIT 1)
"""
# Which rows of a line come first, by the beginning of its name. `subject` is the number at the end.
_HEADS = {
    "": f"{_WAITING} {_OLDEST}",
    Scope.OWN: f"{_WAITING} AND {_HAS_A_PLACE} {_OLDEST}",
    Scope.SHARED: f"{_WAITING} AND company_id = {_WHOSE_TURN} {_OLDEST}",
    Scope.COMPANY: f"{_WAITING} AND company_id = %(subject)s {_OLDEST}",
}

# Each of the executor's lines: its length, whether a row in it is due, and when the next one will be.
SURVEY = f"""
SELECT gate AS line, COUNT(*) AS waiting, MIN(due_at) <= {NOW} AS has_due, {NOW} AS now,
       MIN(CASE WHEN due_at > {NOW} THEN due_at END) AS next_due
FROM {LIVE} WHERE status = 'PREPARING' AND executor_id = %(executor)s GROUP BY gate
"""

# Most rows are no one-offs and are on time. To the gates, such a row is as if it had NULL in these columns.
# Told so, PostgreSQL drops a third of the statement's searches. It sets up each one at every claim.
_IS_USUAL = f"""
e.one_off_key IS NULL AND COALESCE(e.late_at > {NOW}, TRUE) AND COALESCE(e.expires_at > {NOW}, TRUE)
"""
_NULL_IF_USUAL = re.compile(r"\be\.(one_off_key|late_at|expires_at)\b")


class CandidateQueries:
    """Each locks rows, and gives the fields of `Run` and then what is needed to judge them."""

    def __init__(self, gates: Sequence[Gate]) -> None:
        tests = " AND ".join(f"({gate.nothing_to_decide or 'FALSE'})" for gate in gates)
        facts = ", ".join(f"({sql}) AS {name}" for gate in gates for name, sql in gate.facts.items())
        columns = f"{_IS_USUAL} AS is_usual, {{}} AS nothing_to_decide"
        self.batch = _select(columns.format(tests), _IN_TURN)
        if_usual = f"CASE WHEN {_IS_USUAL} THEN {_NULL_IF_USUAL.sub('NULL', tests)} END"
        self.usual_batch = _select(columns.format(if_usual), _IN_TURN)
        self.by_id = _select(f"e.cause, e.gate, {facts}", _BY_ID)
        self._heads = {kind: _select(f"e.cause, e.gate, {facts}", rows) for kind, rows in _HEADS.items()}

    def head_of(self, line: str) -> str:
        return self._heads.get(line.partition(":")[0], self._heads[""])


def _select(columns: str, rows: str) -> str:
    return f"""
    SELECT {RUN}, {columns} FROM ({rows}) e LEFT JOIN triggers_job j ON j.id = e.job_id
    WHERE {_BOOT_MAY_CLAIM}
    """

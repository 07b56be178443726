"""The only module that changes an execution's status.

Each transition is one UPDATE, guarded by the state and the owner that it expects. Losing the race is a
normal result, and a final state never changes.
"""

import json
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from django.db import connection
from django.db.models import BooleanField, Case, F, Q, QuerySet, Value, When
from django.db.models.expressions import RawSQL
from django.db.models.functions import Now

from executors import encoding, features, key_rings
from executors.presence import OwnBoot
from executors.secrets import encrypt
from orchestration.models import Execution
from orchestration.models.one_offs import HAS_A_LIVE_KEY, KEY_PHASE, UNPREPARED
from orchestration.running.run import Run
from orchestration.runtime import instrumentation, sql
from orchestration.runtime.sql import CLOCK, GREATEST, LEAST, NOW, either, one_of, seconds_between, table_from
from orchestration.states import (
    ABORTS,
    CALLED_OFF,
    MISSES,
    SCHEDULED,
    Cause,
    Outcome,
    Reason,
    Status,
    Values,
    WaitLine,
)

# The time in its `wait_for` does not count.
_LATENESS = seconds_between(f"{GREATEST}(due_at, COALESCE(wait_ended_at, due_at))", "started_at")

# The guards say `status || ''` so that they match no partial index. Statistics taken between bursts show
# those as empty, and the planner would walk a whole one instead of going by the primary key.
_START = f"""
UPDATE orchestration_execution
SET status = 'RUNNING', reason = '', reason_values = NULL, gate = '', started_at = {CLOCK},
    boot_id = %(boot)s, claim_token = %(token)s, held = %(held)s,
    "exclusive" = id {one_of("exclusive")} AND one_off_key IS NULL
WHERE id {one_of("ids")} AND status || '' = 'PREPARING' AND executor_id + 0 = %(executor)s
RETURNING id, CAST(started_at AS text) AS started_text, {_LATENESS} AS lateness
"""

_OUT_OF_ITS_WAIT = {"gate": "", "watcher_id": None, "reason": "", "reason_values": None, "unreported": False}

_ended = partial(sql.field_from, "ended", "orchestration_execution.id || ' ' || claim_token")
# Whether a rule of the row's job, of its company or of all wants to hear of a success that took `{seconds}`.
# It is one look at the index `alert_rule_for_successes`, which is empty unless there are such rules.
_A_RULE_ASKS = """
(SELECT 1 FROM triggers_alertrule r
 WHERE COALESCE(r.job_id, r.company_id * -1, 0)
       IN (orchestration_execution.job_id, orchestration_execution.company_id * -1, 0)
   AND r.flags_successes_after <= {seconds} LIMIT 1) IS NOT NULL
"""
# Asked once for a whole statement.
_THERE_ARE_SUCH_RULES = """
(SELECT 1 FROM triggers_alertrule WHERE flags_successes_after IS NOT NULL LIMIT 1) IS NOT NULL
"""
_ENDED_AT = sql.seconds_after("started_at", _ended("seconds", "float8"))
_SINCE_DUE = f"{GREATEST}({seconds_between('due_at', _ENDED_AT)}, 0)"
_ANY_RULE_ASKS = RawSQL(_A_RULE_ASKS.format(seconds="r.flags_successes_after"), (), BooleanField())
_SUCCEED = f"""
UPDATE orchestration_execution
SET status = 'SUCCESS', reason = 'completed', exit_code = {_ended("code", "int")},
    result = {_ended("result", "text")}, sealed_result = {_ended("sealed_result", "text")},
    unreported = {_THERE_ARE_SUCH_RULES} AND parent_id IS NULL AND {_A_RULE_ASKS.format(seconds=_SINCE_DUE)},
    finished_at = {LEAST}({_ENDED_AT}, {CLOCK})
WHERE id {one_of("ids")} AND {_ended("seconds", "float8")} IS NOT NULL AND status || '' = 'RUNNING'
  AND (SELECT 1 FROM triggers_link WHERE after_id = orchestration_execution.job_id LIMIT 1) IS NULL
RETURNING id, claim_token
"""

# The text of the job's `wait_for` is copied as it is, since SQLite compares the two as text.
_BEGIN_WAIT = f"""
UPDATE orchestration_execution
SET watcher_id = executor_id, executor_id = NULL, gate = %(line)s, late_at = NULL, unreported = %(to_report)s,
    reason = %(reason)s, reason_values = %(values)s{either("::jsonb")},
    wait_for = %(wait_for)s{either("::jsonb")}, wait_state = NULL, wait_ended_at = NULL
WHERE id = %(id)s AND status || '' = 'PREPARING'
"""

_JSON = either("::jsonb")
_WANTED = table_from("wanted", place="int", at="timestamptz", one_off_key="text", params="text")
# The one that it replaces may be due already, and stand at a gate. All that it got there is reset too.
_REPLACED = """
job_id, scheduled_at, due_at, prepared_at, params, caused_by, status, reason, reason_values, gate, late_at,
expires_at, executor_id, executor_name, tag, routing, passed_tags, all_passed_tags, wait_for, wait_state,
wait_ended_at, watcher_id, traceparent, unreported
"""
# Without a WHERE, SQLite would read the ON as a join's.
_SCHEDULE = f"""
INSERT INTO orchestration_execution (company_id, job_id, job_name, one_off_key, idempotency_key, params,
                                     caused_by, cause, status, prepared_at, scheduled_at, due_at)
SELECT %(company)s, %(job)s, %(job_name)s, one_off_key, %(idempotency_key)s, params{_JSON},
       %(caused_by)s, 'one_off', 'SCHEDULED', %(unprepared)s, COALESCE(at, {NOW}),
       CASE WHEN at > {NOW} THEN at ELSE {NOW} END
FROM {_WANTED} WHERE TRUE ORDER BY place
ON CONFLICT (company_id, job_name, one_off_key, ({KEY_PHASE})) WHERE {HAS_A_LIVE_KEY}
DO UPDATE SET ({_REPLACED}) = ({", ".join(f"excluded.{name.strip()}" for name in _REPLACED.split(","))})
RETURNING
"""

_ROUTED_COLUMNS = {
    **dict.fromkeys(("execution", "job_id", "executor_id"), "bigint"),
    **dict.fromkeys(("executor_name", "tag", "routing", "traceparent"), "text"),
    **dict.fromkeys(("passed_tags", "all_passed_tags"), "jsonb"),
    "expires_at": "timestamptz",
}
_PREPARE = f"""
UPDATE orchestration_execution
SET status = 'PREPARING', prepared_at = %(now)s,
    {", ".join(f"{name} = routed.{name}" for name in _ROUTED_COLUMNS if name != "execution")}
FROM {table_from("routed", **_ROUTED_COLUMNS)}
WHERE id {one_of("ids")} AND id = routed.execution AND status || '' = 'SCHEDULED'
"""

_NO_STEP = Q(parent__isnull=True)
_ON_NO_EXECUTOR = {
    **dict.fromkeys(("executor_id", "passed_tags", "all_passed_tags")),
    **dict.fromkeys(("executor_name", "tag", "routing"), ""),
}


def schedule(
    wanted: Sequence[Mapping[str, Any]], common: Mapping[str, Any], returning: str
) -> list[Execution]:
    """New SCHEDULED rows. One that has the same key and has not begun is made so again, and overwritten."""
    unprepared = connection.ops.adapt_datetimefield_value(UNPREPARED)
    values = {**common, "wanted": sql.records(wanted), "unprepared": unprepared}
    return list(Execution.objects.raw(_SCHEDULE + returning, values))


def prepare(routed: Sequence[Mapping[str, Any]], now: datetime) -> None:
    """SCHEDULED to PREPARING. The caller has locked the rows."""
    sql.run(
        _PREPARE, routed=sql.records(routed), ids=sql.numbers(one["execution"] for one in routed), now=now
    )


def start(runs: Sequence[Run], boot: OwnBoot, held: tuple[int, ...] = ()) -> list[Run]:
    """PREPARING to RUNNING, for locked rows that have passed their gates. `held` are semaphores' ids."""
    if not runs:
        return []
    token = secrets.randbits(63)
    rows = sql.run(
        _START,
        ids=sql.numbers(run.id for run in runs),
        exclusive=sql.numbers(run.id for run in runs if run.exclusive),
        held=json.dumps(held) if held else None,
        token=token,
        executor=boot.executor_id,
        boot=boot.id,
    )
    claims, now = {row[0]: row[1:] for row in rows}, time.monotonic()
    return [run.claimed(held, token, now, *claims[run.id]) for run in runs if run.id in claims]


def start_steps(execution_id: int, graph: Mapping[str, Any], ends_at: datetime | None) -> None:
    """A run of steps that has just become RUNNING leaves its executor: no process is behind it."""
    Execution.objects.filter(pk=execution_id).update(
        graph=graph, expires_at=ends_at, boot_id=None, claim_token=None, **_ON_NO_EXECUTOR
    )


def succeed(ended: Mapping[tuple[int, int], Mapping[str, Any]]) -> set[tuple[int, int]]:
    """RUNNING to SUCCESS, for those of the runs that no other job follows. Each goes by its id and token."""
    entries = json.dumps({f"{key} {token}": fields for (key, token), fields in ended.items()})
    return set(sql.run(_SUCCEED, ended=entries, ids=sql.numbers(key for key, _ in ended)))


def end_run(claimed: QuerySet[Execution], outcome: Outcome, at: datetime, *, retried: bool) -> bool:
    """RUNNING to SUCCESS, FAIL, INTERRUPTED or UNABLE_TO_DETERMINE."""
    running = claimed.filter(status=Status.RUNNING)
    ending = _ending(outcome, for_good=not retried) | result_columns(outcome)
    return bool(running.update(finished_at=at, **ending))


def result_columns(outcome: Outcome) -> dict[str, str]:
    if (result := outcome.result) is None:
        return {}
    if result.whole is None:
        return {"result": result.shown}
    whole = json.dumps({"result": result.whole, "secrets": result.secrets})
    return {"result": result.shown, "sealed_result": encrypt(whole, key_rings.key_to_encrypt_with())}


def note_late_result(claimed: QuerySet[Execution], outcome: Outcome) -> bool:
    given_up = claimed.filter(status=Status.UNABLE_TO_DETERMINE)
    return bool(given_up.update(late_result=[outcome.status, outcome.reason, _storable(outcome.values)]))


def reject(execution_ids: Collection[int], outcome: Outcome) -> int:
    """A row that has not begun to SKIPPED, NO_JOBINFO, FAIL or an abort. The caller has locked the rows."""
    waiting = Execution.objects.filter(pk__in=execution_ids, status__in=(Status.PREPARING, SCHEDULED))
    rows = list(waiting.values_list("id", "cause", "previous_id"))
    prepared_at = Case(When(status=SCHEDULED, then=Now()), default=F("prepared_at"))
    ending = _ending(outcome, for_good=True)
    waiting.update(prepared_at=prepared_at, finished_at=Now(), gate="", watcher_id=None, **ending)
    failed_before = [previous for _, cause, previous in rows if cause in (Cause.RETRY, Cause.RERUN)]
    if failed_before and not outcome.is_failure:
        # With its retry dropped, that failure was the last after all.
        Execution.objects.filter(pk__in=failed_before, parent=None).update(dead_letter=True, unreported=True)
    instrumentation.closed([key for key, _, _ in rows], outcome)
    return len(rows)


def hold(
    execution_ids: Collection[int], gate: str, reason: Reason, values: Values | None, *, asked_for: bool
) -> int:
    """Still PREPARING, and now says at which gate. A wait that the job asked for never makes it late."""
    never_late = {"late_at": None} if asked_for else {}
    return Execution.objects.filter(pk__in=execution_ids, status=Status.PREPARING).update(
        gate=gate, reason=reason, reason_values=values, **never_late
    )


def begin_wait(
    execution_id: int, wait_for: str, line: WaitLine, reason: Reason, values: Values | None
) -> None:
    """Still PREPARING, and now in its `wait_for`: see `scheduling.waits`. The caller has locked the row."""
    sql.run(
        _BEGIN_WAIT,
        id=execution_id,
        wait_for=wait_for,
        line=line.value,
        reason=reason.value,
        values=json.dumps(values) if values else None,
        to_report=line == WaitLine.APPROVAL,
    )


def explain_wait(execution_id: int, state: Values, reason: Reason, values: Values | None) -> None:
    """Still in its `wait_for`, and now says what was last found. The caller has locked the row."""
    Execution.objects.filter(pk=execution_id).update(
        wait_state=_storable(state), reason=reason, reason_values=_storable(values)
    )


def end_wait(execution_id: int, state: Values, now: datetime, **route: Any) -> None:
    """What it waited for has come, and it goes on to its other gates. The caller has locked the row."""
    ended = _storable({**state, "ended_at": now.isoformat()})
    Execution.objects.filter(pk=execution_id).update(
        wait_state=ended, wait_ended_at=now, late_at=None, **_OUT_OF_ITS_WAIT, **route
    )


def leave_wait(execution_ids: Collection[int], **route: Any) -> None:
    """Its next claim begins the wait afresh, as its job then says. The caller has locked the rows."""
    Execution.objects.filter(pk__in=execution_ids).update(wait_state=None, **_OUT_OF_ITS_WAIT, **route)


def explain_running(claimed: QuerySet[Execution], reason: Reason, values: Values) -> bool:
    """Still RUNNING, and now says why."""
    return bool(claimed.filter(status=Status.RUNNING).update(reason=reason, reason_values=values))


def request_stop(execution_id: int, reason: Reason, values: Values) -> bool:
    """Still RUNNING, until its executor has carried this out. The first request stands."""
    running = Execution.objects.filter(pk=execution_id, status=Status.RUNNING, stop_request__isnull=True)
    return bool(running.update(stop_request=[reason, values]))


def replace(execution_ids: Collection[int], by: int) -> int:
    """Those that run are asked to stop. Those that wait are skipped, and counted."""
    values = {"execution": by}
    others = [key for key in execution_ids if not request_stop(key, Reason.REPLACED, values)]
    waiting = Execution.objects.filter(pk__in=others, status=Status.PREPARING)
    locked = list(waiting.select_for_update(skip_locked=True).values_list("id", flat=True))
    return reject(locked, Outcome(Status.SKIPPED, Reason.REPLACED, values)) if locked else 0


def _ending(outcome: Outcome, *, for_good: bool) -> dict[str, Any]:
    to_report = for_good and (outcome.is_failure or outcome.reason in MISSES)
    reported: Any = Value(to_report)
    if outcome.status in ABORTS:
        # A Beat of version 0.1.0 would report an abort as a failure. A rule for aborts sets the floor.
        reported = features.in_use(1)
    elif outcome.status == Status.SUCCESS or outcome.reason in CALLED_OFF:
        reported = _ANY_RULE_ASKS
    return {
        "status": outcome.status,
        "reason": outcome.reason,
        "reason_values": _storable(outcome.values),
        "exit_code": outcome.exit_code,
        # The whole run is the dead letter and the alert. It has yet to learn of any end of a step.
        "dead_letter": _NO_STEP if for_good and outcome.is_failure else False,
        "unreported": Case(When(_NO_STEP, then=reported), default=Value(for_good)),
    }


def _storable(values: Values | None) -> Values | None:
    return values and {name: _storable_value(value) for name, value in values.items()}


def _storable_value(value: object) -> object:
    if isinstance(value, dict):
        return _storable(value)
    return encoding.storable(value, in_json=True) if isinstance(value, str) else value

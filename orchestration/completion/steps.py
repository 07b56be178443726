"""Carries a run of steps forward: makes the rows of those whose turn has come, and ends the run.

Whoever ends a step then locks its run, and only then reads the other steps. So of two that end together, the
second sees both. A step's row is always locked before its run's: with the run locked, nothing here waits
for a step.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from executors.clock import database_now
from executors.errors import phrase
from executors.models import Company
from orchestration import transitions
from orchestration.completion import closing, step_graph
from orchestration.completion.step_graph import Graph, Node, Skip
from orchestration.models import Execution
from orchestration.running.run import Run
from orchestration.runtime import instrumentation, sql
from orchestration.scheduling.step_drafts import StepDrafts
from orchestration.states import LIVE, SUCCESS, Cause, Outcome, Reason, Status, error_values
from triggers.catalog import step_rows
from triggers.schedules import format_duration

_RESUMING = (Cause.REPLAY, Cause.RETRY)
_BY_A_PERSON = (Reason.STOPPED, Reason.CANCELLED, Reason.REJECTED)
_STEPS = f"""
SELECT id, parent_id, step, status, reason, stop_request FROM orchestration_execution
WHERE parent_id {sql.one_of("parents")} AND parent_id IS NOT NULL ORDER BY parent_id, step, attempt
"""


def begin(run: Run) -> None:
    """In the transaction that has made it RUNNING."""
    nodes = [
        step_graph.node_of(key, step)
        for key, step in step_rows.current([run.job_id]).values_list("id", "step")
        if step
    ]
    if not nodes:
        error = error_values(phrase("the job was edited or deleted just as this run began."))
        closing.close(Execution.objects.get(pk=run.id), Outcome(Status.FAIL, Reason.COULD_NOT_START, error))
        return
    if run.attempt > 1:
        nodes = step_graph.resumed(nodes, _earlier_successes(Execution.objects.get(pk=run.id)))
    ends_at = run.database_time(run.claimed_at + run.timeout) if run.timeout else None
    transitions.start_steps(run.id, Graph(steps=nodes, params=run.params, timeout=run.timeout), ends_at)
    advance([run.id])


def advance(parent_ids: Collection[int]) -> None:
    """Call in a transaction. It goes by the rows as they are, so a call too many does nothing."""
    if not parent_ids:
        return
    locked = Execution.objects.filter(pk__in=parent_ids).order_by("id").select_for_update()
    parents = [parent for parent in locked if parent.status == Status.RUNNING]
    attempts = last_attempts([parent.pk for parent in parents])
    now, over = database_now(), []
    new = StepDrafts(now)
    for parent in parents:
        rows = attempts[parent.pk]
        if outcome := _advance(parent, rows, new, now):
            over.append((parent, outcome, rows))
    if lacking := new.insert():  # Their job was deleted, so they have ended already.
        advance(lacking)
    if not over:
        return
    slugs = dict(
        Company.objects.filter(pk__in=[one.company_id for one, _, _ in over]).values_list("id", "slug")
    )
    for parent, outcome, rows in over:
        closing.close(parent, outcome, retry=all(map(_may_run_again, rows.values())))
        seconds = (now - (parent.started_at or now)).total_seconds()
        instrumentation.run_of_steps_ended(
            parent.pk, parent.job_name, slugs[parent.company_id], outcome, seconds
        )


def last_attempts(parent_ids: Collection[int]) -> defaultdict[int, dict[str, Any]]:
    """By run and then by step."""
    found: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for row in sql.run(_STEPS, parents=sql.numbers(parent_ids)):
        found[row.parent_id][row.step] = row
    return found


def _advance(parent: Execution, rows: Mapping[str, Any], new: StepDrafts, now: datetime) -> Outcome | None:
    """Gives the run's outcome, once it has one."""
    nodes: list[Node] = (parent.graph or {})["steps"]
    ended = {name: row.status == Status.SUCCESS for name, row in rows.items() if row.status not in LIVE}
    ready, skipped, is_over = step_graph.progress(nodes, ended)
    failed = [rows[name] for name, succeeded in ended.items() if not succeeded and name not in skipped]
    stop = _stop_of(parent, now)
    if is_over and not failed:  # All is done, so a stop comes too late.
        stop = None
    if stop:
        why = (
            Skip(Reason.RUN_TIMED_OUT, stop.values)
            if stop.reason == Reason.TIMEOUT
            else Skip(Reason.RUN_STOPPED)
        )
        ready, skipped = [], {node["name"]: why for node in nodes if "kept" not in node}
        is_over = _end_live_steps([row for row in rows.values() if row.status in LIVE], why)
    for node in ready:
        if node["name"] not in rows:
            new.to_run(parent, node["name"], node["job"])
    for node in nodes:
        if node["name"] in skipped and node["name"] not in rows:
            new.skipped(parent, node["name"], node["job"], *skipped[node["name"]])
    if not is_over:
        return None
    return stop or (_failure(failed) if failed else SUCCESS)


def _stop_of(parent: Execution, now: datetime) -> Outcome | None:
    if parent.stop_request:
        reason, values = parent.stop_request
        return Outcome(Status.INTERRUPTED, Reason(reason), values)
    if parent.expires_at and parent.expires_at <= now:
        timeout = format_duration(timedelta(seconds=(parent.graph or {})["timeout"]))
        return Outcome(Status.INTERRUPTED, Reason.TIMEOUT, {"timeout": timeout})
    return None


def _end_live_steps(live: Sequence[Any], why: Skip) -> bool:
    """True if none is left. One that is locked, as by its claim, is met again at housekeeping's next look."""
    untold = Execution.objects.filter(pk__in=[row.id for row in live if not row.stop_request])
    free = dict(untold.select_for_update(skip_locked=True).values_list("id", "status"))
    for key, status in free.items():
        if status == Status.RUNNING:
            transitions.request_stop(key, why.reason, why.values or {})
    waiting = [key for key, status in free.items() if status == Status.PREPARING]
    return transitions.reject(waiting, Outcome(Status.SKIPPED, *why)) == len(live)


def _failure(failed: Iterable[Any]) -> Outcome:
    first = Execution.objects.filter(pk__in=[row.id for row in failed]).earliest("finished_at", "id")
    values = {
        "step": first.step,
        "execution": first.pk,
        "step_reason": first.reason,
        "step_values": first.reason_values,
    }
    return Outcome(Status.FAIL, Reason.STEP_FAILED, values)


def _may_run_again(step: Any) -> bool:
    """The job's own `retries` repeat neither what may have done its work, nor what a person refused."""
    return step.status != Status.UNABLE_TO_DETERMINE and step.reason not in _BY_A_PERSON


def _earlier_successes(attempt: Execution) -> dict[str, int]:
    """Of the last attempt that began, if this one resumes it."""
    while attempt.cause in _RESUMING and (
        earlier := Execution.objects.filter(pk=attempt.previous_id or 0).first()
    ):
        if earlier.status == Status.SUCCESS:
            break
        if earlier.graph:
            return step_graph.successes(earlier.graph["steps"], last_attempts([earlier.pk])[earlier.pk])
        attempt = earlier
    return {}

"""Executions that no tick makes: run now, further attempts, chains and backfill. Call in a transaction."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from executors.roster import Roster
from orchestration import wakes
from orchestration.models import Execution
from orchestration.scheduling import drafts
from orchestration.scheduling.routing import Route, route
from orchestration.states import Cause, Reason, Status
from triggers.models import Job, Trigger


def route_of(job: Job, trigger: Trigger | None, now: datetime) -> Route:
    tags = (trigger.tags if trigger else None) or job.tags
    return route(
        Roster.load(now, [job.company_id]), job.company_id, tags, job.fallback_to_primary, job.handler
    )


def prepare(
    job: Job, cause: Cause, now: datetime, *, slot: datetime | None = None, **fields: Any
) -> Execution:
    """An execution with no trigger. Unless it is given a slot it has one of its own, which is now."""
    chosen = route_of(job, None, now)
    [execution] = _insert([_attempt(job, chosen, cause, now, scheduled_at=slot or now, **fields)], chosen)
    return execution


def prepare_next_attempt(
    previous: Execution,
    job: Job,
    cause: Cause,
    now: datetime,
    *,
    delay: float = 0,
    caused_by: str = "",
    retry_call: str | None = None,
) -> Execution:
    """Routed afresh. The caller has locked `previous`, which has no next attempt."""
    chosen = route_of(job, Trigger.objects.filter(pk=previous.trigger_id or 0).first(), now)
    automatic = cause in (Cause.RETRY, Cause.RERUN)
    execution = _attempt(
        job,
        chosen,
        cause,
        now,
        scheduled_at=previous.scheduled_at,
        delay=delay,
        parent_trace=previous.traceparent if automatic else "",
        trigger_id=previous.trigger_id,
        **_as_a_step(previous),
        params=previous.params,
        one_off_key=previous.one_off_key,
        retry_call=retry_call,
        wait_state=_kept_of_its_wait(previous, automatic=automatic),
        previous=previous,
        attempt=previous.attempt + 1,
        retries=previous.retries + 1 if automatic else 0,
        caused_by=caused_by,
        reason=Reason.WAITING_TO_RETRY if delay else "",
    )
    return _insert([execution], chosen)[0]


def prepare_backfill(
    slots: Sequence[tuple[Trigger, datetime, Execution | None]], now: datetime, caused_by: str
) -> list[Execution]:
    """Each slot comes with its latest attempt, if it has had one. They start in this order, by their ids."""
    routes = {trigger: route_of(trigger.job, trigger, now) for trigger in {slot[0] for slot in slots}}
    executions = [
        _attempt(
            trigger.job,
            routes[trigger],
            Cause.BACKFILL,
            now,
            scheduled_at=slot,
            trigger_id=trigger.pk,
            params=trigger.params or None,
            previous=latest,
            attempt=latest.attempt + 1 if latest else 1,
            caused_by=caused_by,
        )
        for trigger, slot, latest in slots
    ]
    wakes.wake_for(routes[trigger] for trigger, _, _ in slots)
    return Execution.objects.bulk_create(executions, batch_size=500)


def _kept_of_its_wait(previous: Execution, *, automatic: bool) -> dict[str, Any] | None:
    """An approval is for an execution with its retries. A file or a check is looked at again."""
    state = previous.wait_state or {}
    if "decision" in state:
        return state if automatic else None
    # But not by a run of steps that resumes: a step that has succeeded may have moved the file.
    resumes = previous.status != Status.SUCCESS and (previous.graph or "kept" in state)
    return {"kept": previous.wait_for, **state} if state and resumes else None


def _as_a_step(previous: Execution) -> dict[str, Any]:
    """Its name stays, since the job's row has another once it is retired."""
    own = {"parent_id": previous.parent_id, "step": previous.step, "job_name": previous.job_name}
    return own if previous.parent_id else {}


def _attempt(
    job: Job,
    chosen: Route,
    cause: Cause,
    now: datetime,
    *,
    scheduled_at: datetime,
    delay: float = 0,
    parent_trace: str = "",
    **fields: Any,
) -> Execution:
    row = drafts.draft(
        job.company_id, job.pk, job.shown_name, None, scheduled_at, now + timedelta(seconds=delay), now
    )
    return Execution(
        **drafts.to_run(row | {"cause": cause.value} | fields, chosen, job.start_deadline, parent_trace)
    )


def _insert(executions: Sequence[Execution], chosen: Route) -> list[Execution]:
    # Also for one that is not due yet, so that its executor sets its timer.
    wakes.wake_for([chosen] * len(executions))
    return Execution.objects.bulk_create(executions, batch_size=500)

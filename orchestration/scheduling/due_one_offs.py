"""Makes the one-offs that are due ordinary waiting rows. Any number of Beats may do so at once."""

import logging
import time
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

from django.db import DatabaseError

from executors.errors import Refused
from executors.locking import locking
from executors.roster import Roster
from orchestration import transitions, wakes
from orchestration.runtime import sql
from orchestration.runtime.sql import either, one_of
from orchestration.runtime.times import instant
from orchestration.scheduling import drafts, one_offs
from orchestration.scheduling.queries import ONE_OFFS_TO_COME
from orchestration.scheduling.routing import Route, route
from orchestration.states import Cause, Outcome, Reason, Routing, Status
from triggers.catalog import handler_rows
from triggers.models import Job, Kind

log = logging.getLogger(__name__)

BATCH = 500
_FAIR_TURN_EVERY = 0.2
_REST_AFTER_A_FAILURE = 2.0
_EVER = datetime.min.replace(tzinfo=UTC)

# A row that its caller is moving or cancelling is passed over until that transaction ends.
_LOCK_DUE = f"""
SELECT id, company_id, job_id, job_name, due_at FROM {ONE_OFFS_TO_COME}
  AND due_at BETWEEN %(since)s AND %(now)s AND NOT company_id {one_of("passed")}
ORDER BY due_at LIMIT %(limit)s {either("FOR UPDATE SKIP LOCKED")}
"""


class OneOffFirer:
    """Beat's side. It shares a thread with the triggers, so a failure here must not hold those up."""

    def __init__(self) -> None:
        self._fair_turn_at = self._try_again_at = 0.0

    def fire(self, now: datetime, since: datetime) -> bool:
        """One batch. False if nothing could be taken."""
        if time.monotonic() < self._try_again_at:
            return False
        try:
            prepared = prepare_due(now, since=since)
            if prepared.total() == BATCH and time.monotonic() >= self._fair_turn_at:
                # The companies behind a burst get a turn, although theirs are due later.
                served = [company for company, count in prepared.items() if count >= BATCH // 10]
                prepare_due(now, since=since, passed=served)
                self._fair_turn_at = time.monotonic() + _FAIR_TURN_EVERY
        except (Refused, DatabaseError) as error:
            log.error("one_offs.not_prepared", extra={"error": f"{type(error).__name__}: {error}"})
            self._try_again_at = time.monotonic() + _REST_AFTER_A_FAILURE
            return False
        return bool(prepared)


def prepare_due(now: datetime, *, since: datetime = _EVER, passed: Collection[int] = ()) -> Counter[int]:
    """Routes one batch of those due by `now`. Returns how many of each company it took."""
    with locking(settings=sql.KEPT_PLANS):
        rows = sql.run(_LOCK_DUE, since=since, now=now, limit=BATCH, passed=sql.numbers(passed))
        if not rows:
            return Counter()
        one_offs.require_feature()
        roster = Roster.load(now, {row.company_id for row in rows})
        jobs = _jobs_of([row for row in rows if row.company_id in roster.companies])

        @cache
        def route_of(job: Job | None) -> Route:
            if job is None:
                return Route(Routing.NOWHERE)
            return route(roster, job.company_id, job.tags, job.fallback_to_primary, job.handler)

        routes = [route_of(jobs.get(row.id)) for row in rows]
        transitions.prepare(
            [_prepared(row, jobs.get(row.id), chosen) for row, chosen in zip(rows, routes, strict=True)], now
        )
        if gone := [row.id for row in rows if row.id not in jobs]:
            transitions.reject(gone, Outcome(Status.NO_JOBINFO, Reason.JOB_DELETED))
        wakes.wake_for(routes)
    return Counter(row.company_id for row in rows)


def _prepared(row: Any, job: Job | None, chosen: Route) -> dict[str, Any]:
    own = {
        "execution": row.id,
        "job_id": job.pk if job else row.job_id,
        "job_name": row.job_name,
        "cause": Cause.ONE_OFF.value,
        "due_at": instant(row.due_at),
        "expires_at": None,
    }
    return drafts.to_run(own, chosen, job.start_deadline if job else None)


def _jobs_of(rows: Sequence[Any]) -> dict[int, Job]:
    """By execution: its job or, if that was deleted, the one that now has its name.

    One of a bare handler runs as the job of that name, if one has been saved for that handler meanwhile.
    """
    by_id = Job.with_steps.in_bulk({row.job_id for row in rows if row.job_id})
    jobs = {row.id: by_id[row.job_id] for row in rows if row.job_id in by_id}
    if not (rest := [row for row in rows if row.id not in jobs]):
        return jobs
    companies = {row.company_id for row in rest}
    named = Job.objects.filter(company_id__in=companies, name__in={row.job_name for row in rest})
    by_name = {(job.company_id, job.name): job for job in named}
    for row in rest:
        job = by_name.get((row.company_id, row.job_name))
        if job and (row.job_id or (job.kind, job.target) == (Kind.PYTHON, row.job_name)):
            jobs[row.id] = job
    if bare := [row for row in rest if row.id not in jobs and not row.job_id]:
        hidden = handler_rows.jobs_for({(row.company_id, row.job_name) for row in bare})
        jobs |= {row.id: hidden[row.company_id, row.job_name] for row in bare}
    return jobs

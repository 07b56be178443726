"""One-offs: executions that a program asks for, at a time of its choosing.

Each is stored as SCHEDULED, which no search for waiting rows meets, until `due_one_offs` routes it. Nothing
here locks more than the rows of the keys that it is given, since it runs in the caller's own transaction.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, QuerySet

from executors import features
from executors.errors import Refused, phrase
from orchestration import transitions
from orchestration.models import Execution
from orchestration.models.one_offs import HAS_A_LIVE_KEY, as_filter
from orchestration.runtime.sql import NOW, either
from orchestration.states import SCHEDULED, Outcome, Reason, Status
from triggers.models import Job

_FEATURE_LEVEL = 1
_BATCH = 5000

_REPORTS = either(
    "json_agg(json_build_array(companies, handlers))::text",
    "json_group_array(json_array(json(companies), json(handlers)))",
)
# One statement for all that scheduling must know. It gives a row, with no id, even if there is no such job.
_LOOK_UP = f"""
SELECT j.*,
  EXISTS (SELECT 1 FROM executors_company WHERE id = %(company)s AND deleted_at IS NULL) AS company_exists,
  CASE WHEN %(with_reports)s AND j.id IS NULL THEN (SELECT {_REPORTS} FROM executors_executor) END AS reports,
  EXISTS (SELECT 1 FROM executors_featurefloor WHERE level >= {_FEATURE_LEVEL}) AS floor_is_set,
  EXISTS (SELECT 1 FROM executors_executor x WHERE x.alive_until > {NOW}
          AND NOT EXISTS (SELECT 1 FROM executors_boot WHERE id = x.boot_id)) AS first_release_runs
FROM (SELECT 1) one LEFT JOIN triggers_job j
  ON j.company_id = %(company)s AND j.name = %(name)s AND j.parent_id IS NULL AND NOT j.for_handler
"""


class Wanted(NamedTuple):
    """A one-off to write. With no `at` it is due at once."""

    params: dict[str, Any] | None
    at: datetime | None
    key: str = ""


class Target(NamedTuple):
    """What one-offs run: a saved job, or else the handler `name`."""

    company_id: int
    name: str
    job: Job | None
    # Each executor's `companies` and `handlers`, if they were asked for and there is no such job.
    reports: list[tuple[list[str], dict[str, Any]]]
    # These two are for `require_feature`.
    floor_is_set: bool
    first_release_runs: bool


def look_up(company_id: int, name: str, *, with_reports: bool) -> Target | None:
    """Its `job` is the saved one of exactly that name, if there is one. None if the company is gone."""
    values = {"company": company_id, "name": name, "with_reports": with_reports}
    row: Any = Job.with_steps.raw(_LOOK_UP, values)[0]
    if not row.company_exists:
        return None
    job, reports = row if row.pk else None, json.loads(row.reports or "[]")
    return Target(company_id, name, job, reports, row.floor_is_set, row.first_release_runs)


def require_feature() -> None:
    features.require(_FEATURE_LEVEL, phrase("A one-off run"))


@contextmanager
def _at_the_feature_level(target: Target) -> Iterator[None]:
    """Setting the floor takes a lock. That is left until the caller commits, or others would wait for it."""
    if target.first_release_runs and not target.floor_is_set:
        require_feature()
    yield
    if not target.floor_is_set:
        transaction.on_commit(require_feature, robust=True)


def schedule(target: Target, wanted: Wanted, caused_by: str, idempotency_key: str = "") -> Execution:
    """One statement. It replaces the one-off of the same key that has not begun, and keeps its id."""
    common = _common(target, caused_by, idempotency_key)
    with _at_the_feature_level(target):
        return transitions.schedule([_record(wanted, 0)], common, returning="*")[0]


def schedule_many(target: Target, wanted: Sequence[Wanted], caused_by: str) -> list[int]:
    """The id of each, in the same order. Of those with one key the last stands. Call in a transaction."""
    last = {one.key: one for one in wanted if one.key}
    # Two callers lock their keys in the same order, or each could wait for the other.
    rows = [*(last[key] for key in sorted(last)), *(one for one in wanted if not one.key)]
    common, stored = _common(target, caused_by, ""), []
    with _at_the_feature_level(target):
        for start in range(0, len(rows), _BATCH):
            records = [_record(one, place) for place, one in enumerate(rows[start : start + _BATCH])]
            written = transitions.schedule(records, common, returning="id, one_off_key")
            stored += [(row.pk, row.one_off_key) for row in written]
    by_key = {key: execution_id for execution_id, key in stored}
    keyless = iter(sorted(execution_id for execution_id, key in stored if not key))
    return [by_key[one.key] if one.key else next(keyless) for one in wanted]


def cancel(company_id: int, name: str, key: str, by: str) -> list[int]:
    """Skips what waits under that key, a retry too, and gives the ids. Call in a transaction."""
    waiting = with_key(company_id, name, key).filter(started_at__isnull=True)
    # A row that a claim holds is waited for, and then left out if it has started.
    ids = list(waiting.order_by("id").select_for_update().values_list("id", flat=True))
    if ids:
        transitions.reject(ids, Outcome(Status.SKIPPED, Reason.CANCELLED, {"by": by}))
    return ids


def with_key(company_id: int, name: str, key: str) -> QuerySet[Execution]:
    """Those that have not ended."""
    rows = Execution.objects.filter(as_filter(HAS_A_LIVE_KEY))
    return rows.filter(company_id=company_id, job_name=name, one_off_key=key)


def to_come(company_id: int) -> QuerySet[Execution]:
    return Execution.objects.filter(company_id=company_id, status=SCHEDULED)


def awaited_jobs(company_id: int) -> QuerySet[Job]:
    """Those that have a one-off which has not begun."""
    waiting = Execution.objects.filter(one_off_key__isnull=False, finished_at__isnull=True, started_at=None)
    return Job.objects.filter(Exists(waiting.filter(job=OuterRef("pk"))), company_id=company_id)


def follow_rename(job: Job, name: str) -> None:
    """A key is known by its job's name, so that it stays the same key when a handler gets a saved job."""
    live = Execution.objects.filter(job=job, one_off_key__isnull=False, finished_at__isnull=True)
    try:
        with transaction.atomic():
            live.update(job_name=name)
    except IntegrityError:
        raise Refused(
            phrase("One-off runs of {name!r} are waiting with the same keys. Cancel them first.", name=name)
        ) from None


def _common(target: Target, caused_by: str, idempotency_key: str) -> dict[str, Any]:
    return {
        "company": target.company_id,
        "job": target.job and target.job.pk,
        "job_name": target.name,
        "caused_by": caused_by,
        "idempotency_key": idempotency_key,
    }


def _record(wanted: Wanted, place: int) -> dict[str, Any]:
    params = json.dumps(wanted.params) if wanted.params else None
    return {"place": place, "at": wanted.at, "one_off_key": wanted.key, "params": params}

"""Deletes a company: first it is held until its runs end, then marked, and then removed in short batches.

The mark, `Company.deleted_at`, is the point of no return. From then on anybody may carry the removal on, and
Beat does, so one that is interrupted still ends.
"""

import logging
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db.models import CASCADE, ManyToOneRel, Q, QuerySet

from executors.errors import Refused, phrase
from executors.locking import locking
from executors.models import Company
from executors.offers import OWNERS
from orchestration.models import Declaration, Execution, OutputChunk, WatchedSlot
from orchestration.states import Status
from triggers import catalog
from triggers.models import AlertRule, Job, Link, Trigger

log = logging.getLogger(__name__)

BATCH = 500
# A whole run of steps has no process, and cannot end while its next steps are held.
_HAS_A_PROCESS = Q(status=Status.RUNNING, graph__isnull=True)


def refuse_if_code_names(company: Company, now: datetime) -> None:
    """A `@job` with a schedule makes the company that it names, so that would be back within seconds."""
    declared = Declaration.objects.filter(company=company, executor__alive_until__gt=now)
    for job, server, handlers in declared.values_list("name", "executor__name", "executor__handlers"):
        if handlers.get(OWNERS, {}).get(job) == company.slug:
            raise Refused(
                phrase(
                    "The code on {server} declares the job {job!r} for {company}, and would make the company "
                    "again. Remove that @job first.",
                    server=server,
                    job=job,
                    company=company.slug,
                )
            )


def runs_left(company: Company) -> int:
    return Execution.objects.filter(_HAS_A_PROCESS, company=company).count()


def mark_if_idle(company: Company, now: datetime) -> bool:
    """Call in a transaction, with the company on hold since an earlier one. False while it has runs."""
    catalog.lock(company.pk)
    # A claim that began just before the hold has its rows locked. This waits for it.
    waiting = Execution.objects.filter(company=company, status=Status.PREPARING, gate="")
    list(waiting.order_by("id").select_for_update().values_list("id"))
    return not runs_left(company) and bool(Company.objects.filter(pk=company.pk).update(deleted_at=now))


def remove_for(company_id: int, seconds: float) -> bool:
    """Removes batches of a marked company for about that long, and at least one. True once it is gone."""
    ends_at = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if remove_batch(company_id):
            return True
        if (now := time.monotonic()) >= ends_at:
            return False
        # SQLite has one writer at a time and no queue of them, so the others get in only during a pause.
        time.sleep(min(now - began, 1))


def carry_on() -> float | None:
    """Beat's loop step: one batch of the company that was marked first."""
    marked = Company.objects.filter(deleted_at__isnull=False).order_by("deleted_at").first()
    if marked is None:
        return None
    remove_batch(marked.pk)
    return 0.1


def remove_batch(company_id: int) -> bool:
    """One short transaction. True once the company is gone."""
    with locking():
        catalog.lock_names(company_id, "removal")
        company = Company.objects.filter(pk=company_id).first()
        if company is None:
            return True
        assert company.deleted_at, "Only a company that is marked may be removed."
        if any(map(_delete_some, _sources_of_work(company))) or _delete_some_history(company):
            return False
        if any(map(_delete_some, _the_rest(company))):
            return False
        # Each change by a person adds an audit entry. So one that is under way ends before this, or fails.
        list(Company.objects.filter(pk=company_id).select_for_update().values_list("id"))
        if _delete_some_history(company):
            return False
        company.delete()
    log.info("company.removed", extra={"company": company.slug})
    return True


def _sources_of_work(company: Company) -> Iterator[QuerySet[Any]]:
    """They go first, so that nothing is fired or reported while the rest goes."""
    yield Trigger.objects.filter(job__company=company)
    yield AlertRule.objects.filter(company=company)
    yield Link.objects.filter(job__company=company)


def _the_rest(company: Company) -> Iterator[QuerySet[Any]]:
    """Any model whose key to `Company` cascades is found here without being named."""
    jobs = Job.with_steps.filter(company=company)
    yield WatchedSlot.objects.filter(job_id__in=jobs.values("id"))
    yield jobs.filter(parent__isnull=False)
    yield jobs
    for relation in Company._meta.get_fields(include_hidden=True):
        # That leaves out the hold, which is one to one. It stays to the end, and goes with the company's row.
        if isinstance(relation, ManyToOneRel) and relation.one_to_many and relation.on_delete is CASCADE:
            yield QuerySet(relation.field.model).filter(**{relation.field.name: company})


def _delete_some(rows: QuerySet[Any]) -> bool:
    keys = list(rows.order_by().values_list("pk", flat=True)[:BATCH])
    if keys:
        rows.filter(pk__in=keys).delete()
    return bool(keys)


def _delete_some_history(company: Company) -> bool:
    """False once there is none. A row that is locked or still running is left for a later batch."""
    # In the order of the company's index, or the planner may read all history to find that there is none.
    rows = Execution.objects.filter(company=company).order_by("prepared_at", "id")
    free = rows.exclude(_HAS_A_PROCESS).select_for_update(skip_locked=True)
    ids = list(free.values_list("id", flat=True)[:BATCH])
    if not ids:
        return bool(rows.values_list("id")[:1])
    output = OutputChunk.objects.filter(execution_id__in=ids)
    if not (_delete_some(output) and output.exists()):
        Execution.objects.filter(pk__in=ids).delete()
    return True

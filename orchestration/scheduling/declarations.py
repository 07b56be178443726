"""Keeps the jobs that code declares in step with the executors that are running that code."""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef

from executors import companies
from executors.clock import database_now
from executors.errors import Refused
from executors.locking import locking
from executors.models import Executor
from executors.presence import OwnBoot
from orchestration.models import AuditEntry, Declaration
from orchestration.runtime import sql
from orchestration.scheduling import edits
from triggers import catalog, handlers
from triggers.catalog.batches import batches
from triggers.models import Job, Trigger
from triggers.specs import Document
from triggers.specs.surprises import surprises

log = logging.getLogger(__name__)


# A company's id and a job's name.
_Key = tuple[int, str]


def sync(boot: OwnBoot, *, watched_for: timedelta) -> None:
    for write in pending_writes(boot, watched_for=watched_for):
        write()


def pending_writes(boot: OwnBoot, *, watched_for: timedelta) -> list[Callable[[], None]]:
    """Reports what this executor declares, and gives the writes that the jobs then need, in short pieces.

    Jobs for all companies can need thousands, so the caller may do other work between them.
    """
    now = database_now()
    _warn_of_surprises(boot)
    _report(boot, now)
    # Read before the declarations: a job that another executor registers meanwhile must not look an orphan.
    registered = {
        (company_id, name): job_id
        for company_id, name, job_id in Trigger.objects.filter(
            declared_in_code=True, job__company__deleted_at=None
        )
        .order_by()
        .values_list("job__company_id", "job__name", "job_id")
    }
    declared = Declaration.objects.filter(company__deleted_at=None).order_by("declared_at", "id")
    if not settings.AGENDA.ha_enabled:
        declared = declared.filter(executor=boot.executor_id)
    rows = list(declared.defer("definition"))
    executors = Executor.objects.only("pinged_at", "alive_until").in_bulk({row.executor_id for row in rows})
    newest, standing = {}, set()
    for row in (row for row in rows if row.executor_id in executors):
        key, executor = (row.company_id, row.name), executors[row.executor_id]
        threshold = _threshold(executor)
        if executor.pk == boot.executor_id or now < executor.pinged_at + threshold:
            newest[key] = row
        elif watched_for < threshold:
            # Its silence may be the database's fault. That keeps a job as it is, but brings none back.
            standing.add(key)
            if row.in_force and key in registered:
                newest[key] = row
    by_company = defaultdict(list)
    for key, row in newest.items():
        if not row.in_force or key not in registered:
            by_company[row.company_id].append(row.id)
    orphans = registered.keys() - newest.keys() - standing
    return [
        *(partial(_register_all, ids) for ids in by_company.values()),
        *(partial(_remove_orphan, registered[key], now) for key in sorted(orphans)),
    ]


@cache
def _warn_of_surprises(boot: OwnBoot) -> None:
    """Once for each boot. Only the process that has the code knows how its values were typed."""
    for handler in handlers.registered().values():
        for found in surprises(handler.spec, settings.AGENDA.timezone) if handler.spec else ():
            log.warning("declaration.surprising", extra={"job": handler.name, "hint": found.message})
        if handler.spec and handler.spec.params and not handler.parameters.is_decorated:
            for message in handler.parameters.misspelt(handler.spec.params):
                log.warning("declaration.surprising", extra={"job": handler.name, "hint": message})


def _report(boot: OwnBoot, now: datetime) -> None:
    own = Declaration.objects.filter(executor_id=boot.executor_id)
    stored = {(row.company_id, row.name): row for row in own}
    changed = [
        Declaration(
            executor_id=boot.executor_id,
            company_id=key[0],
            name=key[1],
            definition=definition,
            declared_at=now,
        )
        for key, definition in _declared_here().items()
        if (row := stored.pop(key, None)) is None or row.definition != definition
    ]
    Declaration.objects.bulk_create(
        changed,
        batch_size=500,
        update_conflicts=True,
        unique_fields=["executor", "company", "name"],
        update_fields=["definition", "declared_at", "in_force"],
    )
    for ids in batches(row.pk for row in stored.values()):
        own.filter(pk__in=ids).delete()


def _declared_here() -> dict[_Key, dict[str, Any]]:
    served, declared = settings.AGENDA.companies, {}
    for handler in handlers.registered().values():
        slug = handler.company or companies.DEFAULT
        if handler.definition and not handler.all_companies and (not served or slug in served):
            try:
                declared[companies.ensure(slug)[0].pk, handler.name] = handler.definition
            except Refused as error:
                log.error("declaration.refused", extra={"job": handler.name, "error": str(error)})
    # Only now, since the loop above may have made a company.
    if for_all := [handler for handler in handlers.registered().values() if handler.all_companies]:
        rows = companies.every().filter(slug__in=served) if served else companies.every()
        for key in rows.values_list("id", flat=True):
            declared |= {(key, one.name): one.definition for one in for_all if one.definition}
    return declared


def _threshold(executor: Executor) -> timedelta:
    """A clean stop is given the time that silence would be, so that a restart loses no slot."""
    return (executor.alive_until - executor.pinged_at) or timedelta(seconds=settings.AGENDA.offline_after)


def _register_all(declaration_ids: list[int]) -> None:
    """Those of one company: together, which is far quicker, unless one of them is refused."""
    rows = list(Declaration.objects.filter(pk__in=declaration_ids).select_related("company").order_by("id"))
    if rows[1:]:
        with suppress(Refused):
            _register(rows)
            return
    for row in rows:
        try:
            _register([row])
        except Refused as error:
            fields = {"job": row.name, "company": row.company.slug, "error": str(error)}
            log.error("declaration.refused", extra=fields)


def _register(rows: list[Declaration]) -> None:
    company = rows[0].company
    rivals = Declaration.objects.filter(company=company, name__in=[row.name for row in rows])
    document = Document.parse({"jobs": [row.definition for row in rows]})
    # Elections share this thread, so it does not wait for a long apply. The next sync tries again.
    with locking(settings=sql.BRIEF_LOCK_WAITS):
        catalog.lock_jobs(company.pk, [name for job in document.jobs for name in (job.name, *job.after)])
        applied = edits.apply(company, document, database_now(), declared_in_code=True)
        _audit(company.pk, applied.changes)
        # Whoever wrote last says so, and a later sync sets right a write that came out of turn.
        rivals.update(in_force=False)
        for declared_at in {row.declared_at for row in rows}:
            ids = [row.pk for row in rows if row.declared_at == declared_at]
            rivals.filter(pk__in=ids, declared_at=declared_at).update(in_force=True)
    for change in applied.changes:
        log.info("declaration.registered", extra={"job": change.name, "company": company.slug})


def _remove_orphan(job_id: int, found_at: datetime) -> None:
    again = Declaration.objects.filter(
        company=OuterRef("company"), name=OuterRef("name"), declared_at__gt=found_at
    )
    if job := Job.objects.filter(~Exists(again), pk=job_id, company__deleted_at=None).first():
        with locking(settings=sql.BRIEF_LOCK_WAITS):
            _retire(job)
        log.info("declaration.orphan_removed", extra={"job": job.name})


def _retire(job: Job) -> None:
    catalog.lock_jobs(job.company_id, [job.name])
    before = catalog.definitions_of(Job.objects.filter(pk=job.pk)).get(job.name)
    edits.retire_declared(job, database_now())
    after = catalog.definitions_of(Job.objects.filter(pk=job.pk)).get(job.name)
    if before != after:
        change = catalog.Change(
            "updated" if after else "deleted", "job", job.name, before=before, after=after
        )
        _audit(job.company_id, [change])


def _audit(company_id: int, changes: list[catalog.Change]) -> None:
    AuditEntry.objects.bulk_create(
        AuditEntry(
            company_id=company_id,
            actor="@job",
            via="code",
            action=f"{change.kind}.{change.action}",
            subject=change.name,
            details={"keys": change.keys} if change.keys else {},
            before=change.before,
            after=change.after,
        )
        for change in changes
    )

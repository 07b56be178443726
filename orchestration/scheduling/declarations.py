"""Keeps the jobs that code declares in step with the executors that are running that code."""

import logging
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from django.conf import settings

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
from triggers.models import Job, Trigger
from triggers.specs import Document
from triggers.specs.surprises import surprises

log = logging.getLogger(__name__)


def sync(boot: OwnBoot, *, watched_for: timedelta) -> None:
    now = database_now()
    _warn_of_surprises(boot)
    _report(boot, now)
    # Read before the declarations: a job that another executor registers meanwhile must not look an orphan.
    registered = {
        (company_id, name): job_id
        for company_id, name, job_id in Trigger.objects.filter(declared_in_code=True)
        .order_by()
        .values_list("job__company_id", "job__name", "job_id")
    }
    newest, standing = {}, set()
    declared = Declaration.objects.select_related("executor", "company").order_by("declared_at", "id")
    for declaration in declared if settings.AGENDA.ha_enabled else declared.filter(executor=boot.executor_id):
        key, threshold = (declaration.company_id, declaration.name), _threshold(declaration.executor)
        if declaration.executor_id == boot.executor_id or now < declaration.executor.pinged_at + threshold:
            newest[key] = declaration
        elif watched_for < threshold:
            # Its silence may be the database's fault. That keeps a job as it is, but brings none back.
            standing.add(key)
            if declaration.in_force and key in registered:
                newest[key] = declaration
    for key, declaration in newest.items():
        if not declaration.in_force or key not in registered:
            _register(declaration)
    orphans = registered.keys() - newest.keys() - standing
    for job in Job.objects.filter(pk__in=[registered[key] for key in orphans]):
        with locking(settings=sql.BRIEF_LOCK_WAITS):
            _retire(job)
        log.info("declaration.orphan_removed", extra={"job": job.name})


@cache
def _warn_of_surprises(boot: OwnBoot) -> None:
    """Once for each boot. Only the process that has the code knows how its values were typed."""
    for handler in handlers.registered().values():
        for found in surprises(handler.spec, settings.AGENDA.timezone) if handler.spec else ():
            log.warning("declaration.surprising", extra={"job": handler.name, "hint": found.message})


def _report(boot: OwnBoot, now: datetime) -> None:
    own = Declaration.objects.filter(executor_id=boot.executor_id)
    stored = {(row.company_id, row.name): row for row in own}
    for key, definition in _declared_here().items():
        row = stored.pop(key, None)
        if row is None or row.definition != definition:
            fields = {"definition": definition, "declared_at": now, "in_force": False}
            own.update_or_create(
                executor_id=boot.executor_id, company_id=key[0], name=key[1], defaults=fields
            )
    if stored:
        own.filter(pk__in=[row.pk for row in stored.values()]).delete()


def _declared_here() -> dict[tuple[int, str], dict[str, Any]]:
    served, declared = settings.AGENDA.companies, {}
    for handler in handlers.registered().values():
        slug = handler.company or companies.DEFAULT
        if handler.definition and (not served or slug in served):
            try:
                declared[companies.ensure(slug)[0].pk, handler.name] = handler.definition
            except Refused as error:
                log.error("declaration.refused", extra={"job": handler.name, "error": str(error)})
    return declared


def _threshold(executor: Executor) -> timedelta:
    """A clean stop is given the time that silence would be, so that a restart loses no slot."""
    return (executor.alive_until - executor.pinged_at) or timedelta(seconds=settings.AGENDA.offline_after)


def _register(declaration: Declaration) -> None:
    rivals = Declaration.objects.filter(company=declaration.company, name=declaration.name)
    try:
        document = Document.parse({"jobs": [declaration.definition]})
        # Elections share this thread, so it does not wait for a long apply. The next sync tries again.
        with locking(settings=sql.BRIEF_LOCK_WAITS):
            catalog.lock_jobs(declaration.company_id, [declaration.name, *document.jobs[0].after])
            now = database_now()
            applied = edits.apply(declaration.company, document, now, declared_in_code=True)
            for change in applied.changes:
                _audit(declaration.company_id, change)
            # Whoever wrote last says so, and a later sync sets right a write that came out of turn.
            rivals.exclude(pk=declaration.pk).update(in_force=False)
            rivals.filter(pk=declaration.pk, declared_at=declaration.declared_at).update(in_force=True)
    except Refused as error:
        log.error("declaration.refused", extra={"job": declaration.name, "error": str(error)})
    else:
        if applied.changes:
            log.info("declaration.registered", extra={"job": declaration.name})


def _retire(job: Job) -> None:
    catalog.lock_jobs(job.company_id, [job.name])
    before = catalog.definitions_of(Job.objects.filter(pk=job.pk)).get(job.name)
    edits.retire_declared(job, database_now())
    after = catalog.definitions_of(Job.objects.filter(pk=job.pk)).get(job.name)
    if before != after:
        change = catalog.Change(
            "updated" if after else "deleted", "job", job.name, before=before, after=after
        )
        _audit(job.company_id, change)


def _audit(company_id: int, change: catalog.Change) -> None:
    AuditEntry.objects.create(
        company_id=company_id,
        actor="@job",
        via="code",
        action=f"{change.kind}.{change.action}",
        subject=change.name,
        details={"keys": change.keys} if change.keys else {},
        before=change.before,
        after=change.after,
    )

"""Making a company's definitions what a document says: all of it, or nothing."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime

from django.conf import settings
from django.db import transaction

from executors.errors import phrase
from executors.models import Company
from triggers.catalog import stored_companies
from triggers.catalog.alerts import AlertEditor
from triggers.catalog.batches import batches
from triggers.catalog.calendars import save_calendars
from triggers.catalog.groups import save_groups
from triggers.catalog.job_edits import JobBatch
from triggers.catalog.links import Chains
from triggers.catalog.names import job_names
from triggers.catalog.outcomes import Applied, Faults
from triggers.catalog.pruning import held_by_code, remove_the_rest
from triggers.catalog.references import References, where_to_define
from triggers.catalog.semaphore_cycles import refuse_cycles
from triggers.catalog.semaphores import add_semaphores, set_limits
from triggers.catalog.stored_companies import StoredCompany
from triggers.catalog.tags import bind_tags
from triggers.specs import Document

# Called with the number of jobs done, and the number in all.
Progress = Callable[[int, int], None]


@transaction.atomic
def apply(
    company: Company,
    document: Document,
    now: datetime,
    *,
    prune: bool = False,
    awaited: Collection[str] = (),
    declared_in_code: bool = False,
    url_secrets: Mapping[str, str] | None = None,
    made_by: Mapping[str, str] | None = None,
    stored: StoredCompany | None = None,
    on_progress: Progress | None = None,
) -> Applied:
    """Raises Invalid. Unless it prunes, it reads only the jobs that the document names.

    The caller has locked the company or, for a document of nothing but jobs, them and those that they follow.
    `awaited` names the jobs that one-offs are waiting for, which are not pruned.
    `url_secrets` says which secrets certain alert URLs are to be moved into.
    `made_by` has the template's name for each job that comes from one.
    `stored` is from `stored_companies.read_ahead`.
    """
    applied, chains = Applied(), Chains(company)
    stored = stored or stored_companies.read([company])[0]
    references = _save_what_jobs_refer_to(stored, document, now, prune, applied)
    alerts = AlertEditor(company, now, references.faults, applied, url_secrets)
    if document.alerts is not None or prune:
        alerts.edit_company(stored.alerts, document.alerts or ())
    if document.members is not None or prune:
        applied.changes.extend(save_groups(company.pk, document.members or ()))
    for batch in batches(enumerate(document.jobs)):
        jobs = JobBatch(company, now, declared_in_code, made_by or {}, references, chains, alerts)
        jobs.apply(batch, stored.jobs_named([spec.name for _, spec in batch]), applied)
        if on_progress:
            on_progress(batch[-1][0] + 1, len(document.jobs))
    references.faults.refuse()
    chains.save()
    if prune:
        remove_the_rest(company, document, now, applied, awaited)
    refuse_cycles(company, document, references.faults, across_companies=bool(references.shared_in_use))
    set_limits(references.semaphores, document.semaphores, applied)
    if settings.AGENDA.ha_enabled:
        applied.warnings.extend(
            phrase("The tag {tag!r} is not bound to an executor, so routing passes over it.", tag=tag)
            for tag in references.unbound_tags
        )
    return applied


def _save_what_jobs_refer_to(
    stored: StoredCompany, document: Document, now: datetime, prune: bool, applied: Applied
) -> References:
    company, faults = stored.company, Faults()
    tags = bind_tags(stored, document.tags, faults, applied)
    semaphores = add_semaphores(stored, document.semaphores, faults, applied)
    calendars = save_calendars(stored, document.calendars, now, applied)
    jobs = company.jobs.all()
    if prune:
        semaphores = {
            name: row for name, row in semaphores.items() if name in document.semaphores or not row.company_id
        }
        calendars = {name: calendars[name] for name in document.calendars}
        jobs = held_by_code(company)
    followed = {name for job in document.jobs for name in job.after}
    names = job_names(
        jobs, followed, [job.name for job in document.jobs], where_to_define("jobs", pruning=prune)
    )
    return References(faults, semaphores, calendars, tags, names, prune)

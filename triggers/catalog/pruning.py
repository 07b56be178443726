"""Deleting what a document leaves out."""

from collections.abc import Collection
from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet

from executors.models import Company
from health.phrases import phrase
from triggers.catalog.exporting import definitions_of
from triggers.catalog.outcomes import Applied, Change
from triggers.catalog.removal import delete_jobs
from triggers.models import Job, Trigger
from triggers.specs import Document


def held_by_code(company: Company) -> QuerySet[Job]:
    declared = Trigger.objects.filter(declared_in_code=True).values("job_id")
    return company.jobs.filter(Q(declared_in_code=True) | Q(id__in=declared))


def remove_the_rest(
    company: Company, document: Document, now: datetime, applied: Applied, awaited: Collection[str]
) -> None:
    """What is declared in code or `awaited` stays, and so do the semaphores and calendars that it uses."""
    kept = {job.name for job in document.jobs}
    for name, only_in_code in held_by_code(company).values_list("name", "declared_in_code"):
        if name not in kept and not only_in_code:
            applied.warnings.append(
                phrase("The job {name!r} was not pruned: code declares a schedule for it.", name=name)
            )
        kept.add(name)
    for name in sorted(set(awaited) - kept):
        applied.warnings.append(
            phrase("The job {name!r} was not pruned: it has one-off runs that are waiting.", name=name)
        )
        kept.add(name)
    doomed = [job for job in company.jobs.order_by("name").iterator() if job.name not in kept]
    last = definitions_of(doomed)
    applied.overtaken.extend(delete_jobs(doomed, now))
    applied.changes.extend(Change("deleted", "job", job.name, before=last[job.name]) for job in doomed)
    uses = Job.semaphores.through.objects.filter(semaphore=OuterRef("pk"), job__retired_at=None)
    for semaphore in company.semaphores.filter(~Exists(uses)):
        if semaphore.name not in document.semaphores:
            semaphore.delete()
            applied.changes.append(
                Change("deleted", "semaphore", semaphore.name, before={"limit": semaphore.capacity})
            )
    for calendar in company.calendars.filter(triggers=None):
        if calendar.name not in document.calendars:
            calendar.delete()
            applied.changes.append(Change("deleted", "calendar", calendar.name, before=calendar.definition))

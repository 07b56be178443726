"""What applying a document reads of its company. For many companies, each query serves a few dozen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from django.db.models import Q

from executors.models import Company, Tag
from triggers.catalog.batches import BATCH
from triggers.catalog.stored import StoredJob, load
from triggers.models import AlertRule, Calendar, Job, Semaphore
from triggers.specs import Document

_MOST_COMPANIES = 100


@dataclass(slots=True)
class StoredCompany:
    """Good for one apply. `semaphores` has the shared ones too, and `alerts` are those of no one job."""

    company: Company
    tags: dict[str, Tag] = field(default_factory=dict)
    semaphores: dict[str, Semaphore] = field(default_factory=dict)
    calendars: dict[str, Calendar] = field(default_factory=dict)
    alerts: list[AlertRule] = field(default_factory=list)
    # Those that its document names, if they were read ahead.
    jobs: dict[str, StoredJob] | None = None

    def jobs_named(self, names: Sequence[str]) -> dict[str, StoredJob]:
        if self.jobs is not None:
            return self.jobs
        return {one.job.name: one for one in load(self.company.jobs.filter(name__in=names))}


def read(companies: Sequence[Company]) -> list[StoredCompany]:
    by_id = {company.pk: StoredCompany(company) for company in companies}
    theirs = Q(company__in=list(by_id))
    for tag in Tag.objects.filter(theirs):
        by_id[tag.company_id].tags[tag.name] = tag
    for semaphore in Semaphore.objects.filter(theirs | Q(company=None)):
        for user in [by_id[semaphore.company_id]] if semaphore.company_id else by_id.values():
            user.semaphores[semaphore.name] = semaphore
    for calendar in Calendar.objects.filter(theirs):
        by_id[calendar.company_id].calendars[calendar.name] = calendar
    for rule in AlertRule.objects.filter(theirs, job=None):
        by_id[rule.company_id or 0].alerts.append(rule)
    return list(by_id.values())


def read_ahead(documents: Sequence[tuple[Company, Document]]) -> Iterator[StoredCompany]:
    """One for each, in order, and not long before it is asked for. The caller has locked the companies."""
    largest = max((len(document.jobs) for _, document in documents), default=0)
    size = min(BATCH // max(largest, 1), _MOST_COMPANIES)
    if not size:
        yield from (read([company])[0] for company, _ in documents)
        return
    for first in range(0, len(documents), size):
        some = documents[first : first + size]
        names = {job.name for _, document in some for job in document.jobs}
        jobs: dict[int, dict[str, StoredJob]] = {company.pk: {} for company, _ in some}
        for one in load(Job.objects.filter(company__in=list(jobs), name__in=names)):
            jobs[one.job.company_id][one.job.name] = one
        for stored in read([company for company, _ in some]):
            stored.jobs = jobs[stored.company.pk]
            yield stored

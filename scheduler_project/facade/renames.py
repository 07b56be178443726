"""What jobs were called before, as the audit trail has it."""

from django.db.models import Q

from executors.models import Company
from orchestration.models import AuditEntry
from triggers.catalog import Names
from triggers.specs import normalised
from triggers.specs.text import is_storable

ABOUT_A_JOB = Q(action__regex="^(job|trigger|execution)[.]")


def latest_name(company: Company, job: str) -> str:
    """Of the job that has this name or, failing that, of the last one that had it."""
    if not is_storable(job):
        return job
    name = normalised(job)
    alike = company.jobs.filter(name__iexact=name).values_list("name", flat=True)
    if found := Names("job", alike).find(name):
        return found
    entries = AuditEntry.objects.filter(ABOUT_A_JOB, company=company, subject=name)
    last = entries.order_by("-id").values_list("id", flat=True).first() or 0
    for key, old, new in renames_in(company):
        if key > last and old == name:
            name = new
    return name


def renames_in(company: Company) -> list[tuple[int, str, str]]:
    """Each one's entry, old name and new name, oldest first."""
    renames = AuditEntry.objects.filter(company=company, action="job.renamed").order_by("id")
    return [
        (key, details["was"], new) for key, details, new in renames.values_list("id", "details", "subject")
    ]

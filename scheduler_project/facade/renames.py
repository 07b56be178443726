"""What jobs were called before, as the audit trail has it."""

from django.db.models import Q

from executors.models import Company
from orchestration.models import AuditEntry
from triggers.catalog import Names
from triggers.models import Job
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
    # These name the job as their execution does, also after a rename.
    entries = entries.exclude(action__startswith="execution.")
    last = entries.order_by("-id").values_list("id", flat=True).first() or 0
    for key, _, old, new in renames_in(Q(company=company)):
        if key > last and old == name:
            name = new
    return name


def later_names(companies: Q, name: str) -> set[tuple[int, str]]:
    """The company and the last name of each job that had this name, and was renamed."""
    found: set[tuple[int, str]] = set()
    for _, company, old, new in renames_in(companies):
        if old == name or (company, old) in found:
            found.discard((company, old))
            found.add((company, new))
    return found


def jobs_once_named(companies: Q, name: str) -> list[int]:
    later = later_names(companies, name)
    jobs = Job.objects.filter(companies, name__in={new for _, new in later})
    return [key for key, *now in jobs.values_list("id", "company_id", "name") if tuple(now) in later]


def was_deleted(companies: Q, name: str) -> bool:
    """Whether a job that had this name was deleted, under it or under a later one."""
    names = {name, *(new for _, new in later_names(companies, name))}
    return AuditEntry.objects.filter(companies, action="job.deleted", subject__in=names).exists()


def renames_in(companies: Q) -> list[tuple[int, int, str, str]]:
    """Each one's entry, company, old name and new name, oldest first."""
    renames = AuditEntry.objects.filter(companies, action="job.renamed").order_by("id")
    rows = renames.values_list("id", "company_id", "details", "subject")
    return [(key, company, details["was"], new) for key, company, details, new in rows]

"""A run goes on when its job is deleted. If a job of that name appears meanwhile, the run becomes its own.

The gates know a job by its id, so they would otherwise let the same work start a second time.
"""

from django.db import IntegrityError, transaction

from executors.models import Company
from orchestration.models import AuditEntry, Execution
from orchestration.runtime import sql
from orchestration.states import Status
from triggers.models import Job, Semaphore

# The order is that of the index of running rows.
_ORPHANS = """
SELECT id FROM orchestration_execution e
WHERE status = 'RUNNING' AND company_id = %(company)s
  AND NOT EXISTS (SELECT 1 FROM triggers_job WHERE id = e.job_id)
ORDER BY job_id
"""


def adopt(company: Company) -> None:
    """Call in the transaction that makes or renames the company's jobs."""
    ids = [row.id for row in sql.run(_ORPHANS, prepare=False, company=company.pk)]
    if not (runs := ids and list(Execution.objects.filter(pk__in=ids).order_by("id"))):
        return
    running = Execution.objects.filter(status=Status.RUNNING)
    since = min(run.prepared_at for run in runs)
    renames = list(
        AuditEntry.objects.filter(company=company, action="job.renamed", at__gte=since).order_by("id")
    )
    names = {run: _names_of(run, renames) for run in runs}
    named = Job.with_steps.filter(company=company, name__in=set().union(*names.values()))
    jobs = {job.name: job for job in named}
    for run in runs:
        if job := next((jobs[name] for name in reversed(names[run]) if name in jobs), None):
            row, held = running.filter(pk=run.pk), _semaphores_held(run, job)
            changes = {"job": job, "held": held} if held else {"job": job}
            try:
                with transaction.atomic():
                    row.update(**changes)
            except IntegrityError:  # The job has an exclusive run already. The overlap gate sees both.
                row.update(exclusive=False, **changes)


def _names_of(run: Execution, renames: list[AuditEntry]) -> list[str]:
    """Each name that its job has had since the run was prepared."""
    names = [run.job_name]
    for entry in renames:
        if entry.at >= run.prepared_at and entry.details.get("was") == names[-1]:
            names.append(entry.subject)
    return names


def _semaphores_held(run: Execution, job: Job) -> list[int]:
    """Semaphores that were deleted with the job have come back under other ids."""
    held = set(run.held or ())
    kept = set(Semaphore.with_hidden.filter(pk__in=held).values_list("id", flat=True))
    return sorted(held if kept == held else kept | set(job.semaphores.values_list("id", flat=True)))

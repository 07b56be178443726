"""The screens and lists of all companies, for a vendor with the same jobs in each, and a long history."""

from benchmarks import pages
from benchmarks.workloads.history import write_history

COMPANIES, JOBS_EACH = 1000, 15
SCREENS, API = "/admin/all-companies/", "/api/v1/all-companies/"

# One job has failed in a fifth of the companies, and every job in a few.
_BREAK = """
UPDATE orchestration_execution SET status = 'FAIL', reason = 'raised', dead_letter = true,
    reason_values = '{"error": "TimeoutError: the ERP did not answer"}'
WHERE id IN (SELECT max(id) FROM orchestration_execution GROUP BY job_id)
    AND (job_name = 'job-7' AND mod(company_id, 5) = 0 OR mod(company_id, 83) = 0)
"""
_NAME_ALIKE = "UPDATE triggers_job SET name = split_part(name, '@', 1)"


def all_companies(bench):
    with bench.installed(MULTI_TENANT_ENABLED="true") as agenda:
        bench.warm_up(agenda)
        ids = [agenda.add_company(f"company-{number}") for number in range(bench.size(COMPANIES))]
        # `define` tells jobs apart by their names alone.
        agenda.owners = {f"job-{number}@{key}": key for key in ids for number in range(JOBS_EACH)}
        agenda.define(agenda.owners)
        agenda.sql(_NAME_ALIKE)
        rows = write_history(agenda, len(agenda.owners))
        agenda.sql(_BREAK)
        agenda.settle("orchestration_execution", "triggers_job", "triggers_trigger", "executors_company")
        agenda.start_web()
        with pages.signed_in_with_a_token(bench, agenda, "--superuser") as client:
            pages.time_paths(bench, "all-companies", agenda, client, paths(agenda.site.name), rows)


def paths(executor):
    """Among the filters are some that nothing matches, which are the ones that tempt a scan."""
    filters = [
        *("", "job=job-7", "job=job-7&status=FAIL", "job=job-7&status=INTERRUPTED"),
        *(f"status={status}" for status in ("SUCCESS", "FAIL", "RUNNING", "PREPARING", "INTERRUPTED")),
        *(f"executor={name}" for name in (executor, "retired")),
    ]
    screens = [
        *("", "grid/", "grid/?after=500", "grid/?job=job-7&broken=1", "grid/?company=77", "jobs/", "audit/"),
        *("history/dead-letters/", "history/dead-letters/?job=job-7", "history/?status=went_wrong"),
        *(f"history/?{query}" for query in filters),
    ]
    lists = ["grid", "jobs", "dead-letters", "approvals", "audit", "hold"]
    lists += [f"executions?{query}" for query in filters]
    return [*(SCREENS + path for path in screens), *(API + path for path in lists)]

"""Many jobs, all due at the same instant."""

from benchmarks.bench import LARGE_BURST, SMALL_BURST
from benchmarks.volley import all_at_once

SEMAPHORE_LIMITS = (1, 4)


def burst(bench, kind):
    for workers in bench.worker_counts(kind):
        with bench.installed(kind, workers) as system:
            bench.warm_up(system)
            # The small one first, so that the jobs of the large one do not weigh on it.
            for size in bench.sizes or (SMALL_BURST, LARGE_BURST):
                bench.repeat(f"burst-{size}", system, all_at_once(size))


def semaphore(bench):
    jobs = all_at_once(bench.size(SMALL_BURST))
    with bench.installed() as agenda:
        agenda.define(jobs)
        agenda.sql("UPDATE triggers_job SET when_full = 'wait'")
        agenda.sql(
            f"INSERT INTO triggers_semaphore (company_id, name, capacity) VALUES ({agenda.company}, 'one', 1)"
        )
        agenda.sql(
            "INSERT INTO triggers_job_semaphores (job_id, semaphore_id) "
            "SELECT j.id, s.id FROM triggers_job j, triggers_semaphore s"
        )
        agenda.settle("triggers_semaphore", "triggers_job_semaphores")
        bench.warm_up(agenda)
        for limit in SEMAPHORE_LIMITS:
            agenda.sql(f"UPDATE triggers_semaphore SET capacity = {limit}")
            bench.repeat(f"semaphore-{limit}", agenda, jobs)

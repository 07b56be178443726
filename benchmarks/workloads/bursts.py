"""Many jobs, all due at the same instant."""

from benchmarks import meter
from benchmarks.bench import LARGE_BURST, SMALL_BURST
from benchmarks.volley import all_at_once, fire

SEMAPHORE_LIMITS = (1, 4)
_TUNING_BURST = 2000


def tuning(bench, kinds):
    """Finds each peer's best pool, for the workloads whose jobs do nothing."""
    for kind in kinds:
        for pool in kind.pools:
            with bench.installed(kind, pool) as system:
                bench.warm_up(system)
                jobs = all_at_once(bench.size(_TUNING_BURST))
                bench.record(f"tuning {pool}", system, [fire(system, jobs, bench.cap).figures()])


def burst(bench, kinds):
    def measure(system):
        bench.warm_up(system)
        for size in bench.sizes or (SMALL_BURST, LARGE_BURST):
            figures = fire(system, all_at_once(size), bench.cap).figures()
            yield f"burst-{size}", {**figures, "memory": meter.memory(*system.processes.values())}

    with bench.all_installed(kinds) as systems:
        bench.by_turns(systems, measure)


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
        for limit in SEMAPHORE_LIMITS:
            agenda.sql(f"UPDATE triggers_semaphore SET capacity = {limit}")
            bench.beside_plain(f"semaphore-{limit}", agenda, jobs)

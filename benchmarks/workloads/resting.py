"""What a whole `agenda up` takes while nothing is due."""

import time

from benchmarks import meter, visitors
from benchmarks.systems import AgendaUp
from benchmarks.volley import all_at_once

_JOBS = 20
_SETTLE_SECONDS = 5
# Spans one sync.
_SECONDS_A_RUN = 15


def resting(bench):
    with bench.installed(AgendaUp) as agenda:
        agenda.define(all_at_once(_JOBS))
        agenda.start()
        rest(bench, agenda, "resting")


def rest(bench, agenda, case):
    visitors.view_a_few_pages(agenda)
    agenda.settle(*agenda.tables)
    time.sleep(_SETTLE_SECONDS)
    runs = []
    for _ in range(bench.runs):
        before = meter.Usage.of(agenda)
        time.sleep(_SECONDS_A_RUN)
        used = meter.Usage.of(agenda) - before
        runs.append(
            {
                "own_cores": used.own_cpu / used.seconds,
                "database_cores": used.database_cpu / used.seconds,
                "memory": meter.memory(*agenda.processes.values()),
                "connections": meter.connections(agenda),
                "foreign_cores": used.foreign_cores,
            }
        )
        bench.record(case, agenda, runs)

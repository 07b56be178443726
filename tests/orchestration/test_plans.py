"""The claim's cost must not depend on what PostgreSQL's statistics happen to say."""

import os

import pytest
from django.db import connection

from executors.clock import database_now
from orchestration import sql
from orchestration.models import Execution
from tests.support.engine import job
from triggers.models import Job

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's planner")


@pytest.mark.parametrize(("prepared", "mode"), [(True, "force_generic_plan"), (False, "auto")])
def test_plans_are_kept_only_where_the_session_is_ours(committing_engine, configure, prepared, mode):
    configure(prepared_statements=prepared)
    connection.close()
    committing_engine.claim()
    assert sql.run("SHOW plan_cache_mode", prepare=False) == [(mode,)]
    connection.close()


def test_a_claim_reads_few_rows_of_a_backlog_that_the_statistics_do_not_know(engine):
    engine.apply(*(job(f"j{n}") for n in range(500)))
    now, executor = database_now(), engine.boot.executor_id
    times = {"scheduled_at": now, "due_at": now, "prepared_at": now}
    rows = [
        {"company_id": j.company_id, "job": j, "executor_id": executor, **times} for j in Job.objects.all()
    ]
    Execution.objects.bulk_create(Execution(status="SUCCESS", finished_at=now, **row) for row in rows * 4)
    sql.run("ANALYZE", prepare=False)
    Execution.objects.bulk_create(Execution(**row) for row in rows)
    search = {
        **engine.claimer()._search(),
        "succeeded": engine.claim().id,
        "exit_code": 0,
        "pid": os.getpid(),
    }

    [([explained],)] = sql.run(
        f"EXPLAIN (ANALYZE, FORMAT JSON) {sql.SUCCEED_AND_START}", prepare=False, **search
    )

    def rows_read(node):
        own = (node["Actual Rows"] + node.get("Rows Removed by Filter", 0)) * node["Actual Loops"]
        return own + sum(map(rows_read, node.get("Plans", ())))

    assert Execution.objects.filter(status="RUNNING").count() == 1
    assert rows_read(explained["Plan"]) < 100

"""A claim's cost must not depend on what PostgreSQL's statistics said when its plan was made."""

from collections import Counter
from datetime import timedelta

import pytest
from django.db import connection

from executors.clock import database_now
from orchestration.alerts import pending, troubles
from orchestration.claiming import semaphore_queue
from orchestration.claiming.claimer import Claimer
from orchestration.housekeeping import activity, expiry
from orchestration.models import Execution
from orchestration.runtime import live_rows, sql
from tests.support.engine import ONE_PLACE, job
from triggers.models import Job, Semaphore

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's planner")

JOBS = 100
OURS = "relnamespace = 'public'::regnamespace"


def test_a_claim_leaves_the_planner_as_it_was_for_the_job(committing_engine):
    committing_engine.apply(job("a", semaphores=["s"]), semaphores={"s": 1})
    committing_engine.run("a")
    assert committing_engine.claim().held
    assert sql.run("SHOW enable_seqscan", prepare=False) == [("on",)]


def test_a_look_at_a_quiet_cluster_reads_no_history(engine):
    drop_dead_rows()
    engine.apply(*(job(f"j{n}") for n in range(JOBS)))
    add_rows(engine, list(Job.objects.all()) * 30, ended=False)
    Execution.objects.update(unreported=True, late_at=database_now())
    execute("ANALYZE", "TRUNCATE orchestration_execution")
    add_rows(engine, list(Job.objects.all()) * 30, ended=True)

    before = rows_read()
    assert not any(activity.look()[1:])
    expiry.excuse_waits(database_now())
    assert not pending.look(database_now(), full_check=True).has_work
    assert not troubles.take_flagged()
    read = rows_read() - before
    assert read.total() < 60, str(read)


def test_a_success_reads_none_of_the_other_jobs_alert_rules(engine):
    plan_as_a_dispatcher()
    drop_dead_rows()
    asks = {"to": "ops@example.com", "events": "succeeded"}
    engine.apply(job("plain"), *(job(f"j{n}", alerts=asks) for n in range(JOBS)))
    engine.run("plain")
    run = engine.claim()
    before = rows_read()
    engine.finish(run)
    read = rows_read() - before
    assert read
    assert sum(count for name, count in read.items() if "alert" in name) <= 1, str(read)


def test_a_semaphores_queue_is_never_compiled(committing_engine, monkeypatch):
    run = sql.run
    monkeypatch.setattr(sql, "run", lambda *_, **__: [run("SHOW jit", prepare=False)[0] * 6])
    assert semaphore_queue.ahead(semaphore_queue.Limit(1, 1, "s", 1)) == [("off",) * 6]


def test_the_search_for_overdue_rows_is_never_compiled(committing_engine, monkeypatch):
    seen = []
    monkeypatch.setattr(
        live_rows, "run", lambda *_, **__: seen.extend(sql.run("SHOW jit", prepare=False)) or []
    )
    expiry.skip_overdue()
    assert seen == [("off",)]


@pytest.mark.parametrize("planned_on", ["nothing", "an empty table", "history", "a burst"])
@pytest.mark.parametrize("way", ["in a batch", "one by one", "from a line"])
def test_a_claim_and_its_result_read_few_rows(engine, planned_on, way):
    plan_as_a_dispatcher()
    drop_dead_rows()
    gated = {} if way == "in a batch" else {"semaphores": ["s"], "when_full": "wait"}
    engine.apply(*(job(f"j{n}", **gated) for n in range(JOBS)), semaphores={"s": 1})
    jobs, claimer = list(Job.objects.order_by("id")), Claimer(engine.boot)
    line = semaphore_queue.limits([Semaphore.objects.get().pk])[0].line

    def line_up():
        if way == "from a line":
            Execution.objects.filter(status="PREPARING").update(gate=line)
            claimer.backlog.held_in(line)
            claimer.backlog.reopen([line])

    def run_one():
        while not (runs := claimer.claim(ONE_PLACE)):
            assert runs is not None
        engine.finish(runs[0])
        claimer.released(runs[0])

    if planned_on in ("history", "a burst"):
        add_rows(engine, jobs, ended=planned_on == "history")
    if planned_on != "nothing":
        execute("ANALYZE")
    add_rows(engine, jobs[:2], ended=False)
    line_up()
    run_one()
    add_rows(engine, jobs[:5] * JOBS, ended=True)
    add_rows(engine, jobs[2:], ended=False)
    line_up()
    if way == "from a line":  # Or the search for new rows would read past the whole line, once for each wake.
        claimer.backlog.pool.may_have_rows = claimer.backlog.loop.may_have_rows = False
        run_one()  # Steps over the index entries that marking the line left behind.

    before = rows_read()
    run_one()
    read = rows_read() - before
    assert read.total() < 60, str(read)


def add_rows(engine, jobs, *, ended):
    now = database_now() - timedelta(hours=ended)
    shared = {"scheduled_at": now, "due_at": now, "prepared_at": now, "executor_id": engine.boot.executor_id}
    shared |= {"status": "SUCCESS", "finished_at": now} if ended else {}
    waiting = (
        set() if ended else set(Execution.objects.filter(finished_at=None).values_list("job", flat=True))
    )
    rows = [
        {"company_id": one.company_id, "job_id": one.pk, "job_name": one.name, **shared}
        for one in jobs
        if one.pk not in waiting
    ]
    sql.insert("orchestration_execution", rows)


def drop_dead_rows():
    """Those of earlier tests would be counted as read. No job, trigger or execution is left.

    Nor are the statistics that autovacuum may have taken of them, which would choose the plans.
    """
    execute("SET CONSTRAINTS ALL IMMEDIATE", "TRUNCATE orchestration_execution, triggers_job CASCADE")
    # The other tables keep their rows, such as the executor's, but their indexes must lose the dead ones.
    kept = f"SELECT relname FROM pg_class WHERE {OURS} AND relkind = 'r' AND pg_relation_size(oid) > 0"
    execute(*(f"REINDEX TABLE {name}" for (name,) in sql.run(kept, prepare=False)))
    execute(f"DELETE FROM pg_statistic WHERE starelid IN (SELECT oid FROM pg_class WHERE {OURS})")


def rows_read():
    """By table and index, in this transaction."""
    counted = f"SELECT relname, pg_stat_get_xact_tuples_returned(oid) FROM pg_class WHERE {OURS}"
    return Counter(dict(sql.run(counted, prepare=False)))


def plan_as_a_dispatcher():
    """For the rest of this transaction. With these costs and `jit` on, each search would take seconds."""
    execute(*(f"SET LOCAL {name} = {value}" for name, value in (sql.KEPT_PLANS | {"jit": "off"}).items()))


def execute(*statements):
    for statement in statements:
        sql.run(statement, prepare=False)

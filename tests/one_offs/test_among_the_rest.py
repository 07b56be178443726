"""One-offs at the gates, in housekeeping, and to whatever counts waiting rows."""

from datetime import timedelta

import pytest
from django.db import connection

from executors.clock import database_now
from orchestration.claiming.backlog import Room
from orchestration.claiming.claimer import Claimer
from orchestration.housekeeping import activity, expiry, retention
from orchestration.models import Execution
from orchestration.runtime import live_rows
from orchestration.scheduling import due_one_offs, edits
from orchestration.scheduling.firing import Firer
from scheduler_project import Scheduler
from scheduler_project.console.scheduler import ConsoleScheduler
from tests.one_offs.conftest import known, make_due, tomorrow
from tests.orchestration.test_plans import add_rows, drop_dead_rows, execute, plan_as_a_dispatcher, rows_read
from tests.support.engine import FAILURE, claim_for, job
from tests.support.waiting import wait_until
from triggers.models import Job

PLENTY = Room(total=100, pool=100, loop=100)
on_postgres = pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's planner")


def due(engine, name, *keys):
    ids = engine.scheduler.run_many(name, [{"key": key} for key in keys])
    make_due()
    return ids


def started(engine):
    return {run.id: run for run in claim_for(engine.boot, PLENTY)}


@pytest.mark.parametrize("overlap", ["forbid", "queue", "replace"])
def test_they_run_side_by_side_and_take_turns_with_the_jobs_other_runs(engine, overlap):
    engine.apply(job("a", overlap=overlap))
    engine.run("a")
    before = engine.claim()
    ids = due(engine, "a", "x", "y", None, None)
    assert not started(engine)

    engine.finish(before)
    runs = started(engine)
    assert sorted(runs) == ids

    Execution.objects.filter(pk__in=ids).update(due_at=database_now() - timedelta(seconds=2))
    after = engine.run("a")
    engine.age(after, 1)
    [last] = due(engine, "a", "z")
    for run in runs.values():
        assert not started(engine)
        engine.finish(run)
    assert [run.id for run in engine.work()] == [after, last]
    assert {(row.status, row.stop_request) for row in engine.rows()} == {("SUCCESS", None)}


def test_with_overlap_allowed_only_the_key_excludes(engine):
    engine.apply(job("a", overlap="allow", retries={"attempts": 2, "delay": "1s"}))
    due(engine, "a", "k")
    engine.finish(engine.claim(), FAILURE)
    retry = Execution.objects.get(attempt=2).pk
    engine.age(retry, 5)
    same, other = due(engine, "a", "k", "other")
    plain = engine.run("a")

    runs = started(engine)
    assert runs.keys() == {retry, other, plain}
    assert [runs[one].guarded for one in (retry, plain)] == [True, False]
    engine.finish(runs[retry])
    assert started(engine).keys() == {same}


def test_they_wait_for_a_semaphore_and_so_do_their_steps(engine):
    gated = {"semaphores": ["s"], "when_full": "abort"}
    engine.apply(
        job("a", **gated),
        job("b", steps=[{"name": "x", "command": "true", "semaphores": ["s"]}]),
        semaphores={"s": 1},
    )
    due(engine, "a", "x", "y")
    due(engine, "b", "x", "y")
    [run] = started(engine).values()
    assert not started(engine)
    engine.finish(run)
    engine.work()
    assert [row.status for row in engine.rows()] == ["SUCCESS"] * 6


def test_a_pause_holds_them_and_no_limit_drops_them(engine, configure):
    configure(history_retention=60, misfire_grace=1)
    engine.apply(job("a", {"every": "1h", "misfire": "skip"}))
    engine.scheduler.pause("a")
    ids = [*due(engine, "a", "x", "y", "z"), engine.run("a", at=tomorrow())]
    for one in ids[:3]:
        engine.age(one, 3600)
    assert not engine.claim()
    assert engine.state(ids[0]) == ("PREPARING", "job_paused")

    expiry.trim_backlogs(limit=1)
    expiry.skip_overdue()
    retention.prune(database_now() + timedelta(days=400))
    engine.scheduler.resume("a")
    make_due(ids[3])
    assert [run.id for run in engine.work()] == ids


@pytest.mark.parametrize("already_due", [False, True])
def test_prune_keeps_a_job_for_as_long_as_one_waits(engine, already_due):
    engine.apply(job("a"), job("b"))
    ids = [engine.run(name, at=tomorrow(), key="k") for name in ("a", known)]
    make_due(*(ids if already_due else ()))

    applied = engine.scheduler.apply({"jobs": []}, prune=True)
    assert [(one.action, one.name) for one in applied.changes] == [("deleted", "b")]
    assert "'a' was not pruned" in applied.warnings[0]
    make_due(*ids)
    assert len(engine.work()) == 2
    assert [one.name for one in engine.scheduler.apply({"jobs": []}, prune=True).changes] == ["a"]


def test_a_job_whose_schedule_left_the_code_stays_for_its_one_offs(engine):
    engine.apply(job("known", python="known"), job("other"))
    Job.objects.update(declared_in_code=True)
    engine.run(known, at=tomorrow())
    for row in Job.objects.all():
        edits.retire_declared(row, database_now())
    assert [row.name for row in Job.objects.all()] == ["known"]


def test_moving_one_takes_it_out_of_its_wait(engine):
    engine.apply(job("a", wait_for={"approval": "operator"}))
    [asked] = due(engine, "a", "k")
    engine.claim()
    engine.scheduler.approve(asked)
    assert engine.scheduler.run("a", key="k").wait is None
    make_due()
    assert not engine.claim()
    assert engine.state(asked) == ("PREPARING", "waiting_for_approval")


def test_beat_sleeps_until_the_next_one_and_then_routes_it(engine):
    firer = Firer()
    asked = engine.run(known, at=database_now() + timedelta(seconds=0.09))
    assert firer.step() < 0.09
    wait_until(lambda: firer.step() and engine.row(asked).executor_id)
    assert engine.row(asked).prepared_at >= engine.row(asked).due_at


def test_a_company_behind_anothers_burst_gets_a_turn(engine, configure, monkeypatch):
    monkeypatch.setattr("orchestration.scheduling.due_one_offs.BATCH", 10)
    configure(multi_tenant_enabled=True)
    engine.scheduler.add_company("acme")
    engine.scheduler.run_many(known, [{}] * 30)
    behind = Scheduler("acme").run(known).id
    Firer().step()
    assert (engine.row(behind).status, len(engine.scheduler.one_offs())) == ("PREPARING", 20)


def test_until_it_is_due_it_is_not_waiting_nor_a_result(engine):
    engine.apply(job("a"))
    engine.run("a", at=tomorrow())
    screens, key = ConsoleScheduler(), engine.scheduler.job("a").id

    assert not activity.look().waiting
    assert [one.waiting for one in engine.scheduler.executors()] == [0]
    assert engine.scheduler.job("a").last_status is None
    assert not screens.search_history(limit=5, status=["PREPARING"])
    assert not screens.recent_results([key])[key]
    edges = [database_now(), tomorrow(hours=1)]
    assert screens.periods(edges)[0].total == 0


@on_postgres
def test_one_that_becomes_due_is_found_while_the_claim_goes_by_id(engine, monkeypatch):
    asked = engine.run(known, at=tomorrow())
    monkeypatch.setattr(live_rows.tracker, "known", live_rows.Known(asked + 10, "{}"))
    make_due(asked)
    assert engine.claim().id == asked


@on_postgres
@pytest.mark.parametrize("statistics", ["none", "from before them", "fresh"])
def test_thousands_to_come_are_read_by_nothing_else(engine, statistics):
    drop_dead_rows()
    engine.apply(job("a"), job("other"))
    if statistics == "from before them":
        add_rows(engine, [Job.objects.get(name="other")] * 3000, ended=True)
        execute("ANALYZE orchestration_execution")
    scheduler, screens = engine.scheduler, ConsoleScheduler()
    scheduler.run_many("a", [{"at": tomorrow(), "key": n} for n in range(3000)])
    if statistics == "fresh":
        execute("ANALYZE orchestration_execution")
    key = scheduler.job("a").id
    looks = {
        "beat": lambda: (Firer().step(), activity.look(), expiry.trim_backlogs()),
        "retention": lambda: retention.prune(database_now()),
        "move": lambda: engine.run("a", at=tomorrow(), key="7"),
        "cancel": lambda: scheduler.cancel("a", key="8"),
        "job": lambda: (scheduler.job("a"), screens.recent_results([key])),
        "history": lambda: (scheduler.history("a", limit=5), screens.search_history(limit=5)),
        "list": lambda: scheduler.one_offs("a", limit=5),
        "search": lambda: scheduler.one_offs("a", key="2999"),
        "plans": plan_as_a_dispatcher,
        "run": lambda: (engine.run("a"), engine.work()),
        "one-off": lambda: (due(engine, "a", "now"), engine.work()),
    }
    read = {}
    for name, look in looks.items():
        before = rows_read()
        look()
        read[name] = {table: n for table, n in (rows_read() - before).items() if n > 100}
    assert not any(read.values()), str(read)


@on_postgres
@pytest.mark.parametrize("history", [0, 3000])
def test_beat_reads_one_batch_of_those_that_are_due_by_statistics_from_before_them(engine, history):
    drop_dead_rows()
    engine.apply(job("a"))
    add_rows(engine, [Job.objects.get()] * history, ended=True)
    execute("ANALYZE orchestration_execution")
    engine.scheduler.run_many("a", [{"key": n} for n in range(3000)])
    plan_as_a_dispatcher()  # Beat's own settings have no effect inside the test's transaction.
    before = rows_read()
    assert due_one_offs.prepare_due(database_now()).total() == due_one_offs.BATCH
    read = rows_read() - before
    assert max(read.values()) < 2 * due_one_offs.BATCH, str(read)


@on_postgres
def test_a_claim_in_a_burst_of_one_job_reads_few_of_them(engine):
    # By the statistics that these leave, hardly any row has a job.
    engine.scheduler.run_many(known, [{"at": tomorrow()}] * 300)
    execute("ANALYZE orchestration_execution")
    drop_dead_rows()
    engine.apply(job("a"))
    due(engine, "a", *range(3000))
    plan_as_a_dispatcher()
    claimer = Claimer(engine.boot)
    before = rows_read()
    assert len(claimer.claim(Room(10, 10, 10))) == 10
    read = rows_read() - before
    assert read.total() < 500, str(read)

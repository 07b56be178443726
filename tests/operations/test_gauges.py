"""The gauges and tallies, read from the real database in this process."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction
from django.test.utils import CaptureQueriesContext

from executors.clock import database_now
from executors.models import Executor
from orchestration.metrics import gauges, reading
from orchestration.metrics.gauges import BacklogGauges, ClusterGauges
from orchestration.metrics.last_success import LastSuccessGauges
from orchestration.models import Execution
from orchestration.runtime import sql, tallies
from tests.support.engine import FAILURE, Engine, job
from triggers.models import Trigger


@pytest.fixture
def engine(transactional_db, monkeypatch):
    monkeypatch.setattr(reading, "TIME_LIMIT", 60)
    return Engine()


def read():
    return {
        (sample.name, *sample.labels.values()) if sample.labels else sample.name: sample.value
        for collector in (ClusterGauges(), BacklogGauges())
        for family in collector.collect()
        for sample in family.samples
    }


def test_waiting_work_is_what_is_due(engine):
    engine.apply(job("a"))
    assert read()["agenda_oldest_waiting_seconds"] == 0
    engine.age(engine.run("a"), 3600)
    engine.age(engine.run("a"), -3600)
    engine.run("a")
    seen = read()
    assert seen["agenda_waiting_executions"] == 2
    assert 3600 <= seen["agenda_oldest_waiting_seconds"] < 4000


def test_firing_is_behind_by_its_most_overdue_trigger(engine):
    engine.apply(job("a", {"every": "1h"}), job("b", {"every": "1h"}))
    assert read()["agenda_firing_behind_seconds"] == 0
    Trigger.objects.filter(job__name="a").update(next_fire_at=database_now() - timedelta(minutes=10))
    Trigger.objects.filter(job__name="b").update(next_fire_at=None, state="ERROR")
    seen = read()
    assert 600 <= seen["agenda_firing_behind_seconds"] < 1000
    assert seen["agenda_triggers_in_error"] == 1


def test_an_executor_that_takes_no_work_leaves_its_companies_and_tags_without_one(engine):
    engine.scheduler._company.tags.create(name="A", executor_id=engine.boot.executor_id)
    asked = [
        ("agenda_executors", "ONLINE"),
        ("agenda_executors", "MAINTENANCE"),
        "agenda_companies_without_executor",
        "agenda_tags_unavailable",
    ]
    assert list(map(read().get, asked)) == [1, 0, 0, 0]
    Executor.objects.update(maintenance=True)
    assert list(map(read().get, asked)) == [0, 1, 1, 1]


def test_semaphores_in_use_come_first_within_the_bound(engine, monkeypatch):
    monkeypatch.setattr(gauges, "MOST_SEMAPHORES", 2)
    engine.apply(job("a", semaphores=["z"]), semaphores={"x": 1, "y": 1, "z": 3})
    engine.run("a")
    engine.claim()
    assert {key: value for key, value in read().items() if "semaphore" in key[0]} == {
        ("agenda_semaphore_holders", "default", "z"): 1,
        ("agenda_semaphore_limit", "default", "z"): 3,
        ("agenda_semaphore_holders", "default", "x"): 0,
        ("agenda_semaphore_limit", "default", "x"): 1,
    }


@pytest.mark.parametrize(("processes", "limit"), [(2, 2), (None, 4)])
def test_an_executors_use_is_given_against_both_limits(engine, processes, limit):
    Executor.objects.update(processes=processes)
    engine.apply(job("a"), job("b"), job("c", python="known"))
    for name in "abc":
        engine.run(name)
        engine.claim()

    seen, [view] = read(), engine.scheduler.executors()

    names = ("runs", "run_limit", "processes", "process_limit")
    assert [seen[f"agenda_executor_{name}", view.name, str(view.uuid)] for name in names] == [3, 4, 1, limit]
    assert [view.running, view.concurrency, view.processes_in_use, view.processes] == [3, 4, 1, limit]
    Executor.objects.update(alive_until=database_now())
    assert ("agenda_executor_runs", view.name, str(view.uuid)) not in read()


def test_a_dead_letter_counts_until_it_is_replayed_or_dismissed(engine):
    engine.apply(job("a"), job("b"))
    first, second = engine.run("a"), engine.run("b")
    engine.work(FAILURE)
    assert read()["agenda_dead_letters"] == 2
    engine.scheduler.replay(first)
    engine.scheduler.dismiss(second)
    assert read()["agenda_dead_letters"] == 0


def test_no_gauge_reads_all_of_history(engine):
    now, company = database_now(), engine.scheduler._company
    times = dict.fromkeys(["scheduled_at", "due_at", "prepared_at", "finished_at"], now)
    row = {"company_id": company.pk, "job_name": "gone", "status": "SUCCESS", **times}
    sql.insert("orchestration_execution", [row] * 3000)
    with CaptureQueriesContext(connection) as captured:
        BacklogGauges().collect()
    plans = ""
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE orchestration_execution")
        for query in captured:
            if "orchestration_execution" in query["sql"]:
                cursor.execute(f"{connection.ops.explain_query_prefix()} {query['sql']}")
                plans += str(cursor.fetchall())
    used = set(re.findall(r"\bexecution_(waiting|running|dead)\b", plans))
    assert used == {"waiting", "running", "dead"}, plans


def test_a_query_that_takes_too_long_is_stopped(transactional_db, monkeypatch):
    monkeypatch.setattr(reading, "TIME_LIMIT", 0.05)
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT COUNT(*) FROM n"
    with (
        pytest.raises(OperationalError),
        reading.brief_connection(),
        reading.time_limit(),
        connection.cursor() as cursor,
    ):
        cursor.execute(endless)


def test_what_ends_outside_a_worker_is_left_for_one_unless_it_is_rolled_back(engine):
    engine.apply(job("a"), job("b", {"every": "1m", "misfire": "skip"}))
    waiting = engine.run("a")
    with transaction.atomic():
        engine.scheduler.stop(waiting)
        transaction.set_rollback(True)
    assert tallies.take() == {}
    engine.scheduler.stop(waiting)
    engine.fire(database_now() + timedelta(minutes=5))
    skipped = Execution.objects.filter(status="SKIPPED").count()
    assert skipped > 1
    assert (tallies.take(), tallies.take()) == ({"SKIPPED": skipped}, {})


def test_workers_that_take_together_get_each_count_once(transactional_db):
    def leave_and_take(_):
        with reading.brief_connection():
            tallies.leave("SKIPPED", 1)
            return tallies.take().get("SKIPPED", 0)

    with ThreadPoolExecutor(4) as pool:
        taken = sum(pool.map(leave_and_take, range(40)))
    assert taken + tallies.take().get("SKIPPED", 0) == 40


def test_the_last_success_of_the_oldest_jobs_is_given_and_the_others_are_counted(engine):
    engine.apply(job("a"), job("b"))
    engine.apply(job("a-newer-one"))
    success = engine.run("a")
    engine.work()
    engine.run("a")
    engine.work(FAILURE)

    times, omitted = LastSuccessGauges(2).collect()

    assert {tuple(sample.labels.values()): sample.value for sample in times.samples} == {
        ("default", "a"): Execution.objects.get(pk=success).finished_at.timestamp(),
        ("default", "b"): 0,
    }
    assert omitted.samples[0].value == 1

"""While a snapshot stays open, what a start reads must not grow with the runs since."""

import os
import time
from contextlib import contextmanager
from datetime import timedelta

import psycopg
import pytest
from django.conf import settings
from django.db import connection, transaction

from executors.clock import database_now
from orchestration.housekeeping import activity, expiry, recovery
from orchestration.metrics import reading
from orchestration.models import Execution
from orchestration.runtime import live_rows
from orchestration.scheduling import rerouting
from orchestration.scheduling.firing import Firer
from tests.cluster.evidence import EACH_SECOND, command
from tests.operations.test_gauges import read as read_gauges
from tests.orchestration.test_plans import drop_dead_rows, execute, plan_as_a_dispatcher, rows_read
from tests.support.engine import Engine, job
from tests.support.waiting import wait_until
from triggers.models import Trigger

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's snapshots")

RUNS = 2000
# What that many runs of a paused job leave behind: three versions of each row, and one of a trigger for each.
PAST_RUNS = """
BEGIN;
INSERT INTO triggers_trigger (id, state, next_fire_at, {columns})
SELECT -n, 'NORMAL', now() - n * interval '1 ms', {columns}
FROM triggers_trigger, generate_series(60000, 60000 + {runs}) n WHERE job_id = {job};
DELETE FROM triggers_trigger WHERE id < 0;
INSERT INTO orchestration_execution
  (company_id, job_id, job_name, executor_id, scheduled_at, due_at, prepared_at)
SELECT company_id, id, name, (SELECT MIN(id) FROM executors_executor), now(), now(), now()
FROM triggers_job, generate_series(1, {runs}) WHERE id = {job};
UPDATE orchestration_execution SET status = 'RUNNING', started_at = now()
WHERE job_id = {job} AND status = 'PREPARING';
UPDATE orchestration_execution SET status = 'SUCCESS', finished_at = now()
WHERE job_id = {job} AND status = 'RUNNING';
COMMIT;
"""
PAST = {"name": "past", "command": "true", "paused": True, "triggers": [{"every": "1h"}]}
# Shown with -s, and not asserted.
LATENESS = """
SELECT job_name, COUNT(*) AS starts_in_20_s, MAX(started_at - due_at)::text AS latest
FROM orchestration_execution WHERE job_name <> 'past' AND started_at > now() - interval '20 s' GROUP BY 1
"""
INDEX_ENTRIES_READ = "SELECT SUM(idx_tup_read) AS count FROM pg_stat_user_indexes"


@contextmanager
def open_snapshot(url):
    with psycopg.connect(url) as holder:
        holder.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        yield holder


def add_past_runs(url, runs):
    with psycopg.connect(url, autocommit=True) as other:
        [(key,)] = other.execute("SELECT id FROM triggers_job WHERE name = 'past'")
        copied = {field.column for field in Trigger._meta.concrete_fields} - {"id", "state", "next_fire_at"}
        other.execute(PAST_RUNS.format(job=key, runs=runs, columns=", ".join(copied)))


def is_bloated(name):
    """Not the triggers' primary key, all of which the planner may choose to read while it is this small."""
    return "execution" in name or name == "trigger_next_fire"


def make_due(moment):
    Trigger.objects.filter(job__name="plain").update(anchor=moment, next_fire_at=moment)


@pytest.fixture
def tracker(monkeypatch):
    monkeypatch.setattr(live_rows, "SLOW_SEARCH", 0)
    monkeypatch.setattr(live_rows, "FEWEST_DEAD_ROWS", RUNS)
    monkeypatch.setattr(live_rows, "_WATCH_FOR", 600)
    monkeypatch.setattr(live_rows, "tracker", live_rows.Tracker())
    return live_rows.tracker


@pytest.fixture
def engine(transactional_db):
    """The tracker goes by PostgreSQL's count of dead rows, so nothing else may set that during a test."""
    execute("ALTER TABLE orchestration_execution SET (autovacuum_enabled = off)")
    drop_dead_rows()
    if connection.pg_version >= 150000:  # Which reports a TRUNCATE late, and only then zeroes the count.
        execute("SELECT pg_stat_force_next_flush()")
    engine = Engine()
    gated = {"semaphores": ["one"], "when_full": "wait", "overlap": "queue"}
    engine.apply(PAST, job("plain", {"every": "1h"}), job("gated", **gated), semaphores={"one": 1})
    yield engine
    execute("ALTER TABLE orchestration_execution RESET (autovacuum_enabled)")


@pytest.fixture
def holder(engine, tracker):
    """Has had a snapshot open over many runs, and the tracker has noticed."""
    with open_snapshot(settings.AGENDA.database_url) as holder:
        add_past_runs(settings.AGENDA.database_url, RUNS)
        activity.look()
        wait_until(lambda: tracker.refresh() or tracker.known)
        yield holder


def test_firing_claiming_and_the_chores_read_few_index_entries(engine, holder, tracker):
    firer = Firer()

    def work():
        make_due(database_now())
        engine.run("gated"), engine.run("gated")
        with transaction.atomic():
            plan_as_a_dispatcher()
            before = rows_read()
            firer.step()
            now = activity.look().now
            rerouting.reroute(now)
            expiry.excuse_waits(now), expiry.skip_overdue(), expiry.trim_backlogs()
            first = engine.claim()
            recovery.close_lost_runs(now, watched_for=timedelta(0))
            runs = [first, *engine.work()]
            engine.finish(first)
            runs += engine.work()
            assert sorted(run.job_name for run in runs) == ["gated", "gated", "plain"]
            return {name: count for name, count in (rows_read() - before).items() if is_bloated(name)}

    work()
    firer._full_search.rested_at = time.monotonic() + 600
    read = work()
    assert max(read.values()) < RUNS / 2, str(read)
    assert not Execution.objects.filter(finished_at=None).exists()

    tracker.known, firer._full_search.rested_at = None, 0
    read = work()
    assert (
        min(read[name] for name in ("execution_waiting", "execution_running", "trigger_next_fire")) > RUNS
    ), str(read)


def test_a_trigger_that_was_committed_long_overdue_is_found_by_a_full_search(engine, holder):
    firer = Firer()
    firer.step()
    make_due(database_now() - timedelta(minutes=30))

    wait_until(lambda: firer.step() is not None and engine.rows("plain"))


def test_a_row_that_is_committed_after_later_ones_is_not_missed(engine, holder, tracker):
    with psycopg.connect(settings.AGENDA.database_url) as slow:
        [(late,)] = slow.execute(
            """INSERT INTO orchestration_execution
                 (company_id, job_id, job_name, executor_id, scheduled_at, due_at, prepared_at)
               SELECT company_id, id, name, %s, now(), now(), now() FROM triggers_job WHERE name = 'gated'
               RETURNING id""",
            [engine.boot.executor_id],
        )
        later = engine.run("plain")
        for _ in range(3):
            tracker.refresh()
        assert [run.id for run in engine.work()] == [later]
    tracker.refresh()

    assert tracker.known.highest == later
    assert [run.id for run in engine.work()] == [late]


def test_it_goes_back_to_the_indexes_once_the_snapshot_has_closed(engine, holder, tracker, monkeypatch):
    monkeypatch.setattr(live_rows, "_WATCH_FOR", 0.2)
    tracker.refresh()
    holder.rollback()

    wait_until(lambda: engine.run("plain") and not (tracker.refresh() or tracker.known))


def test_what_it_knows_is_dropped_when_the_database_has_gone_back(engine, holder, tracker):
    highest = tracker.known.highest
    Execution.objects.filter(pk=highest).delete()
    Execution.objects.filter(pk=highest - 1).update(
        status="PREPARING", cause="manual", started_at=None, finished_at=None
    )
    tracker.refresh()

    assert [run.id for run in engine.work()] == [highest - 1]


def test_the_oldest_snapshots_age_is_exported(engine, monkeypatch):
    monkeypatch.setattr(reading, "TIME_LIMIT", 60)
    with open_snapshot(settings.AGENDA.database_url):
        opened_by = database_now()
        for _ in range(20):
            engine.run("plain")
        at_least = (database_now() - opened_by).total_seconds()
        seen = read_gauges()

    assert seen["agenda_oldest_snapshot_seconds"] >= at_least
    assert seen["agenda_oldest_snapshot_transactions"] >= 20
    wait_until(lambda: read_gauges()["agenda_oldest_snapshot_transactions"] < 20)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_a_server_notices_by_itself_and_its_starts_then_read_little(make_cluster, own_postgres):
    runs = int(os.environ.get("AGENDA_TEST_PAST_RUNS", 100_000))
    cluster = make_cluster(1, database=own_postgres, links=False, AGENDA_CONCURRENCY=16).start()
    site, server = cluster.site, cluster.servers[0]
    gated = {"semaphores": ["one"], "when_full": "wait"}
    jobs = [command(name, triggers=EACH_SECOND) for name in "abc"] + [
        command("d", triggers=EACH_SECOND, **gated)
    ]
    cluster.apply(PAST, *jobs, semaphores={"one": 1})

    def entries_for_each_start():
        """Over the next 80 starts."""
        first, before = len(cluster.evidence.traces()), site.query(INDEX_ENTRIES_READ)[0]["count"]
        wait_until(lambda: len(cluster.evidence.traces()) >= first + 80, 300, interval=0.5)
        return (site.query(INDEX_ENTRIES_READ)[0]["count"] - before) / 80

    with open_snapshot(site.database_url):
        add_past_runs(site.database_url, runs)
        server.process.wait_for_log("database.old_snapshot", 300, count=2)  # The worker, and Beat.
        # The first tries include the one full search that each process needs. Beat repeats its own, seldom.
        wait_until(lambda: entries_for_each_start() < runs / 5, 200)
        print(site.query(LATENESS))

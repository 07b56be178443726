import threading
from datetime import timedelta

import pytest
from django.db import connection

from executors import companies
from executors.clock import database_now
from executors.models import Executor
from orchestration.alerts import incidents, pending
from orchestration.alerts.watching import Watcher, watch
from orchestration.models import Delivery, Execution, Incident
from orchestration.runtime import live_rows, sql
from orchestration.states import Outcome, Reason, Status
from scheduler_project.facade import Scheduler
from tests.support.engine import FAILURE, SUCCESS, Engine, job

OPS = "ops@example.com"


def told(**later):
    """What watching sends, that much later, as (event, subject, destination)."""
    last = Delivery.objects.order_by("id").last()
    watch(database_now() + timedelta(**later))
    new = Delivery.objects.filter(pk__gt=last.pk if last else 0).order_by("id")
    return list(new.values_list("event", "subject", "destination"))


def play(engine, name, outcome):
    engine.run(name)
    engine.work(outcome)


def test_many_failures_make_one_alert_and_a_success_one_recovery(engine):
    engine.apply(job("sync"), alerts=[OPS])
    play(engine, "sync", SUCCESS)
    play(engine, "sync", FAILURE)
    assert told() == [("failed", "sync", OPS)]
    for _ in range(3):
        play(engine, "sync", FAILURE)
        assert told(seconds=2) == []
    play(engine, "sync", SUCCESS)
    assert told(minutes=2) == [("recovered", "sync", OPS)]
    assert told(minutes=4) == []
    first, second = Delivery.objects.order_by("id")
    assert "The command exited with code 3." in first.body
    assert "failed 4 times" in second.body


def test_a_flapping_job_is_told_of_once_in_each_calm(engine):
    engine.apply(job("sync"), alerts=[OPS])
    sent = []
    for _ in range(4):
        play(engine, "sync", FAILURE)
        play(engine, "sync", SUCCESS)
        sent += told()
    assert [event for event, *_ in sent] == ["failed", "recovered"]
    assert [event for event, *_ in told(minutes=5)] == ["failed", "recovered"]
    assert told(minutes=11) == []
    assert not Incident.objects.exists()


def test_a_job_that_keeps_failing_is_recalled_twice_a_day(engine):
    engine.apply(job("sync"), alerts=[OPS])
    for hours, expected in [(0, 1), (11, 0), (13, 1)]:
        play(engine, "sync", FAILURE)
        assert len(told(hours=hours) + told(hours=hours, seconds=2)) == expected


def test_only_the_last_attempt_alerts(engine):
    engine.apply(job("sync", retries={"attempts": 2, "delay": 0}), alerts=[OPS])
    engine.run("sync")
    engine.finish(engine.claim(), FAILURE)
    assert told() == []
    engine.work(FAILURE)
    assert told() == [("failed", "sync", OPS)]


@pytest.mark.parametrize(
    ("outcome", "alerts"),
    [
        (Outcome(Status.INTERRUPTED, Reason.TIMEOUT), 1),
        (Outcome(Status.UNABLE_TO_DETERMINE, Reason.PROCESS_DIED), 1),
        (Outcome(Status.INTERRUPTED, Reason.SHUTDOWN), 1),
        (Outcome(Status.INTERRUPTED, Reason.ISOLATED), 1),
        (Outcome(Status.INTERRUPTED, Reason.STOPPED), 0),
    ],
)
def test_timeouts_and_lost_runs_are_failures_and_a_stop_is_not(engine, outcome, alerts):
    engine.apply(job("sync"), alerts=[OPS])
    play(engine, "sync", outcome)
    assert told() == [("failed", "sync", OPS)] * alerts


def test_the_slots_of_an_outage_are_one_alert(engine):
    long_ago = database_now() - timedelta(hours=5, minutes=30)
    engine.apply(job("sync", {"every": "1h", "misfire": "skip"}), alerts=[OPS], now=long_ago)
    engine.fire()
    assert told() == [("missed", "sync", OPS)]


def test_each_destination_hears_once_and_only_of_what_it_asked(engine, configure):
    configure(multi_tenant_enabled=True)
    companies.ensure("other")
    Scheduler("other").save_alerts(["outsider@example.com"])
    own = [OPS, {"to": "ana@example.com", "events": "failed"}, {"to": "bia@example.com", "events": "missed"}]
    engine.apply(job("sync", alerts=own), job("next", alerts="caio@example.com"), alerts=[OPS])
    play(engine, "sync", FAILURE)
    assert [to for *_, to in told()] == ["ana@example.com", OPS]
    play(engine, "sync", SUCCESS)
    assert told(seconds=2) == [("recovered", "sync", OPS)]


def test_flags_are_cleared_in_batches_with_no_rule_at_all(engine, monkeypatch):
    monkeypatch.setattr("orchestration.alerts.troubles.BATCH", 2)
    engine.apply(job("sync"))
    for _ in range(3):
        play(engine, "sync", FAILURE)
    assert [watch(database_now()) for _ in range(3)] == [2, 1, 0]
    assert not Execution.objects.filter(unreported=True).exists()
    assert not Incident.objects.exists()


def test_the_incident_of_a_deleted_job_goes_quietly(engine):
    engine.apply(job("sync"), alerts=[OPS])
    play(engine, "sync", FAILURE)
    told()
    engine.scheduler.delete("sync")
    assert told(seconds=2) == []
    assert not Incident.objects.exists()


def test_a_long_run_alerts_once_at_each_rules_own_limit(engine):
    late = {"to": "boss@example.com", "events": [], "running_longer_than": "1h"}
    engine.apply(job("sync", overlap="allow", alerts=late), alerts={"to": OPS, "running_longer_than": "10m"})
    execution = engine.run("sync")
    run = engine.claim()
    engine.age(execution, 2 * 3600)
    assert told(minutes=-115) == []
    assert told(minutes=-109) == [("running_long", "sync", OPS)]
    assert told() == [("running_long", "sync", "boss@example.com")]
    play(engine, "sync", SUCCESS)
    assert told(minutes=5) == []
    engine.finish(run)
    assert told(minutes=7) == [("recovered", "sync", OPS)]


def test_no_success_counts_from_the_last_one(engine):
    engine.apply(
        job("sync", alerts={"to": OPS, "no_success_for": "2h"}), now=database_now() - timedelta(hours=3)
    )
    play(engine, "sync", SUCCESS)
    assert told() == told(hours=1, minutes=59) == []
    assert told(hours=2, seconds=1) == [("no_success", "sync", OPS)]
    assert told(hours=9) == []


def test_no_success_ends_with_one_and_spares_a_paused_job(engine):
    rule = {"to": OPS, "no_success_for": "2h"}
    jobs = job("sync", alerts=rule), job("idle", alerts=rule, paused=True)
    engine.apply(*jobs, now=database_now() - timedelta(hours=3))
    assert told() == [("no_success", "sync", OPS)]
    play(engine, "sync", SUCCESS)
    assert told(seconds=2) == [("recovered", "sync", OPS)]
    assert told(minutes=90) == []


def silence(seconds, **fields):
    then = database_now() - timedelta(seconds=seconds)
    Executor.objects.update(name="server-a", pinged_at=then, alive_until=then, **fields)


def test_an_executor_that_stays_away_alerts_and_so_does_its_return(engine):
    engine.apply(alerts={"to": OPS, "events": ["executor_offline", "recovered"]})
    silence(10)
    assert told() == []
    silence(200, maintenance=True)
    assert told() == []
    silence(200, maintenance=False, companies=["other"])
    assert told() == []
    silence(200, companies=[])
    assert told() == [("executor_offline", "server-a", OPS)]
    assert told(minutes=1) == []
    silence(-3600)
    assert told(minutes=3) == [("recovered", "server-a", OPS)]


def test_a_watcher_that_has_only_just_reached_the_database_condemns_no_executor(engine, configure):
    engine.apply(alerts={"to": OPS, "events": "executor_offline"})
    silence(200)
    configure(handover_after=3600)
    Watcher().step()
    assert not Delivery.objects.exists()
    configure(handover_after=0)
    Watcher().step()
    assert Delivery.objects.exists()


def test_an_idle_look_is_two_reads_however_many_companies(
    engine, configure, monkeypatch, django_assert_num_queries
):
    configure(multi_tenant_enabled=True)
    for number in range(5):
        companies.ensure(f"c{number}")
        Scheduler(f"c{number}").save_alerts(
            [{"to": OPS, "events": "executor_offline", "running_longer_than": 5}]
        )
    now = database_now()
    # So that the engine's own statements go through Django's cursor, and are counted.
    monkeypatch.setattr(sql, "POSTGRES", False)
    with django_assert_num_queries(1):
        watch(now, full_check=False)
    with django_assert_num_queries(2):
        watch(now)


@pytest.mark.skipif(not sql.POSTGRES, reason="only PostgreSQL has old snapshots")
def test_the_look_finds_the_same_while_live_rows_are_read_by_id(engine, monkeypatch):
    engine.apply(job("sync", overlap="allow"), alerts=[OPS])
    play(engine, "sync", FAILURE)
    engine.run("sync")
    engine.claim()
    Execution.objects.exclude(finished_at=None).update(unreported=True)
    monkeypatch.setattr(live_rows.tracker, "known", live_rows.Known(0, "{}"))
    assert pending.look(database_now(), full_check=False).flagged
    assert pending.look(database_now(), full_check=True).running


def test_the_search_for_a_success_leaves_old_failures_behind_but_not_a_live_run(engine):
    engine.apply(job("sync", overlap="allow"), alerts=[OPS])
    play(engine, "sync", FAILURE)
    live = engine.row(engine.run("sync"))
    told(hours=1)
    assert Incident.objects.get().search_from == live.prepared_at
    engine.work()
    assert told(hours=2) == [("recovered", "sync", OPS)]


def test_racing_beats_make_each_alert_once(transactional_db, monkeypatch):
    monkeypatch.setattr("orchestration.alerts.troubles.BATCH", 3)
    engine, names = Engine(), [f"job-{number}" for number in range(6)]
    engine.apply(*map(job, names), alerts=[OPS])
    for name in names * 2:
        play(engine, name, FAILURE)

    def beat():
        try:
            while Execution.objects.filter(unreported=True).exists():
                watch(database_now())
        finally:
            connection.close()

    beats = [threading.Thread(target=beat) for _ in range(3)]
    for thread in beats:
        thread.start()
    for thread in beats:
        thread.join()
    incidents.review(database_now())
    assert sorted(Delivery.objects.values_list("subject", flat=True)) == names
    assert list(Incident.objects.values_list("count", flat=True)) == [2] * 6


@pytest.mark.parametrize("older_one_fails_too", [False, True])
def test_a_backfilled_old_slot_is_no_recovery_from_a_newer_failure(engine, older_one_fails_too):
    now = database_now().replace(microsecond=0)
    oldest, older, today = (now - timedelta(days=days, minutes=1) for days in (2, 1, 0))
    daily = {"every": "24h", "start": oldest.isoformat(), "timezone": "UTC"}
    engine.apply(job("sync", daily), alerts=[OPS], now=today - timedelta(hours=1))

    def backfill(slot, outcome):
        engine.scheduler.backfill("sync", slot, slot)
        assert len(engine.work(outcome)) == 1

    engine.fire()
    engine.work(FAILURE)
    assert told() == [("failed", "sync", OPS)]
    if older_one_fails_too:
        backfill(oldest, FAILURE)
    backfill(older, SUCCESS)
    assert told(seconds=2) + told(seconds=4) == []
    backfill(today, SUCCESS)
    assert told(seconds=8) == [("recovered", "sync", OPS)]


@pytest.mark.parametrize("gate", [{"overlap": "forbid"}, {"overlap": "allow", "semaphores": ["erp"]}])
def test_an_abort_is_told_only_to_those_who_ask_for_it(engine, gate):
    asks = {"to": "ana@example.com", "events": ["aborted", "recovered"]}
    engine.apply(job("sync", **gate), semaphores={"erp": 1}, alerts=[OPS])
    engine.scheduler.save_alerts([OPS, asks])
    engine.run("sync")
    first = engine.claim()
    engine.run("sync")
    assert engine.claim() is None

    assert told() == [("aborted", "sync", "ana@example.com")]
    engine.finish(first)
    play(engine, "sync", SUCCESS)
    assert told(seconds=2) == [("recovered", "sync", "ana@example.com")]

"""`done_by` and `succeeded`. Slots are a moment ago, and the watcher is told how much later it is."""

import threading
from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import pytest
from click.testing import CliRunner
from django.db import connection

from executors.clock import database_now
from executors.errors import Refused
from orchestration.alerts.messages import moment
from orchestration.alerts.watching import watch
from orchestration.models import Delivery, Execution, WatchedSlot
from orchestration.states import Outcome, Reason, Status
from scheduler_project.cli.alerts import alerts
from scheduler_project.facade import Scheduler
from tests.alerts.test_watching import OPS, play, told
from tests.orchestration.test_feature_floor import register_as_0_1_0
from tests.orchestration.test_steps import DIAMOND, claim_all, step, work
from tests.support.engine import FAILURE, SUCCESS, Engine, job
from tests.support.history import took

AT_RISK, MISSED, RECOVERED = "deadline_at_risk", "deadline_missed", "recovered"


def rule(done_by="1h", **keys):
    return {"to": OPS, "events": ["recovered"], "done_by": done_by, **keys}


def events(**later):
    return [event for event, *_ in told(**later)]


def last_body():
    return Delivery.objects.latest("id").body


def daily(engine, *, ago=timedelta(seconds=3), trigger=None, sections=None, **keys):
    """Gives the slot, which is due and has not been fired."""
    slot = database_now().replace(microsecond=0) - ago
    schedule = {"every": "24h", "start": slot.isoformat(), "timezone": "UTC", **(trigger or {})}
    whole = job("closing", schedule, **{"alerts": rule(), **keys})
    engine.apply(whole, now=slot - timedelta(minutes=1), **(sections or {}))
    return slot


def test_a_prompt_success_leaves_no_trace(engine):
    daily(engine)
    engine.fire()
    engine.work()
    assert not Execution.objects.get().unreported
    assert watch(database_now() + timedelta(hours=2)) == 0


def test_a_run_that_is_watched_and_makes_it_is_forgotten(engine):
    daily(engine)
    engine.fire()
    run = engine.claim()
    assert events(minutes=1) == []
    assert watch(database_now() + timedelta(minutes=2)) == 0
    engine.finish(run)
    assert events(hours=2) == []
    assert not WatchedSlot.objects.exists()


def test_one_warning_one_alert_and_one_recovery(engine):
    slot = daily(engine)
    took("closing", 20 * 60)
    engine.fire()
    assert events(minutes=39) == []
    assert events(minutes=41) == [AT_RISK]
    assert f"to be done by {moment(slot + timedelta(hours=1))}" in last_body()
    assert "It has not begun." in last_body()
    assert events(minutes=50) + events(minutes=59) == []
    assert events(minutes=61) == [MISSED]
    assert events(minutes=62) + events(hours=5) + events(hours=20) == []
    engine.work()
    Execution.objects.filter(scheduled_at=slot).update(finished_at=slot + timedelta(hours=20))
    assert events(hours=20, minutes=2) == [RECOVERED]
    assert events(hours=21) + events(hours=22) == []
    assert not WatchedSlot.objects.exists()


def test_a_warning_that_does_not_come_true_is_taken_back(engine):
    daily(engine)
    took("closing", 2 * 3600)
    engine.fire()
    run = engine.claim()
    assert events(seconds=5) == [AT_RISK]
    assert f"will end at {moment(engine.row(run.id).started_at + timedelta(hours=2))}" in last_body()
    engine.finish(run)
    assert events(minutes=1) + events(hours=2) == [RECOVERED]


def test_the_warning_names_the_step_on_the_longest_path_that_remains(engine):
    steps = (*DIAMOND, step("warn", "send", when="failure"))
    daily(engine, steps=steps, alerts=rule("2h"))
    for name, minutes in {"erp": 50, "bank": 10, "books": 40, "send": 20, "warn": 600}.items():
        took(f"closing/{name}", minutes * 60)
    daily(engine, steps=[{**one, "timeout": "1d"} for one in steps], alerts=rule("2h"))
    engine.fire()
    engine.finish(claim_all(engine)["erp"])
    assert events(minutes=59) == []
    assert told(minutes=61) == [(AT_RISK, "closing", OPS)]
    assert "The step bank holds it up. It has been running since" in last_body()


def test_a_step_that_waits_says_for_what(engine):
    daily(engine, steps=[step("send", wait_for={"approval": "admin"})])
    took("closing/send", 600)
    engine.fire()
    work(engine)
    assert events(minutes=49) == []
    assert events(minutes=51) == [AT_RISK]
    assert "The step send holds it up. Waiting for approval by an admin." in last_body()


def test_a_failed_run_is_judged_by_what_a_resume_would_still_have_to_do(engine):
    daily(engine, steps=DIAMOND)
    for name, minutes in {"erp": 30, "bank": 30, "books": 10, "send": 5}.items():
        took(f"closing/{name}", minutes * 60)
    engine.fire()
    work(engine, books=FAILURE)
    assert events(minutes=44) == []
    assert events(minutes=46) == [AT_RISK]
    assert "The step books did not succeed." in last_body()
    [resumed] = engine.scheduler.replay(engine.rows("closing")[0].pk)
    work(engine)
    later = database_now() + timedelta(minutes=47)
    Execution.objects.filter(pk=resumed.id).update(prepared_at=later, finished_at=later)
    assert events(minutes=47) + events(hours=2) == [RECOVERED]


@pytest.mark.parametrize(
    "outcome",
    [FAILURE, Outcome(Status.INTERRUPTED, Reason.STOPPED), Outcome(Status.INTERRUPTED, Reason.REPLACED)],
)
def test_a_run_that_ends_badly_between_two_looks_misses_it_once(engine, outcome):
    daily(engine, alerts=[rule(), {"to": "ana@example.com", "events": "failed"}])
    engine.fire()
    [run] = engine.work(outcome)
    assert events(minutes=1) == ["failed"] * (outcome is FAILURE)
    assert events(minutes=61) == [MISSED]
    assert events(hours=2) == []
    assert not WatchedSlot.objects.exists()
    engine.scheduler.replay(run.id)
    assert events(hours=14) == []
    engine.work(FAILURE)
    assert MISSED not in events(hours=15)


def test_a_retry_that_is_due_after_the_deadline_warns_at_once(engine):
    daily(engine, retries={"attempts": 2, "delay": "2h"})
    engine.fire()
    engine.work(FAILURE)
    assert events() == [AT_RISK]
    assert events(minutes=61) == [MISSED]


@pytest.mark.parametrize(("params", "expected"), [({}, []), ({"ledger": "other"}, [MISSED])])
def test_a_run_by_hand_makes_a_failure_good_if_it_is_the_same_work(engine, params, expected):
    daily(engine, python="known")
    engine.fire()
    engine.work(FAILURE)
    engine.run("closing", params=params)
    engine.work()
    assert events(minutes=61) == expected


def test_a_slot_that_nothing_fires_misses_it_and_is_not_told_again_when_it_fires(engine):
    daily(engine, ago=timedelta(hours=2))
    assert events() == [MISSED]
    assert "nothing is firing" in last_body()
    assert events(minutes=1) == []
    engine.fire()
    engine.work()
    assert events(minutes=20) + events(minutes=30) == [RECOVERED]


def test_a_run_that_caught_up_before_any_look_is_told_of_afterwards(engine):
    daily(engine, ago=timedelta(hours=2))
    engine.fire()
    engine.work()
    assert events() == [MISSED, RECOVERED]
    assert "It succeeded only at" in Delivery.objects.earliest("id").body
    assert events(minutes=10) == []


def test_the_next_days_slot_is_told_of_again(engine):
    daily(engine)
    took("closing", 600)
    for hours in (0, 24):
        engine.fire(database_now() + timedelta(hours=hours))
        assert events(hours=hours, minutes=55) + events(hours=hours, minutes=61) == [AT_RISK, MISSED]


@pytest.mark.exhaustive
def test_many_slots_that_miss_are_one_trouble(engine):
    daily(engine, trigger={"every": "10m"}, alerts=rule("5m"), overlap="allow")
    took("closing", 120)
    sent = []
    for minutes in range(0, 60, 2):
        engine.fire(database_now() + timedelta(minutes=minutes))
        sent += events(minutes=minutes)
    assert sent == [AT_RISK, MISSED]


@pytest.mark.parametrize("fired", [True, False])
def test_a_closed_day_owes_nothing(engine, fired):
    today = database_now().astimezone(UTC).date()
    days = [str(today + timedelta(days=offset)) for offset in (-1, 0)]
    daily(engine, trigger={"calendar": "shut"}, sections={"calendars": {"shut": {"closed": days}}})
    if fired:
        engine.fire()
    assert events() + events(hours=2) == []


def test_a_backfill_and_its_retry_owe_nothing(engine):
    slot = database_now().replace(microsecond=0) - timedelta(hours=5)
    schedule = {"every": "24h", "start": slot.isoformat()}
    engine.apply(job("closing", schedule, alerts=rule(), retries={"attempts": 2, "delay": 0}))
    engine.scheduler.backfill("closing", slot, slot)
    assert events(minutes=1) == []
    engine.finish(engine.claim(), FAILURE)
    assert events(hours=2) == []
    engine.work(FAILURE)
    assert events(hours=3) == []


def test_a_pause_excuses_what_waits_also_after_it_ends(engine):
    daily(engine)
    took("closing", 1800)
    engine.fire()
    engine.scheduler.pause("closing")
    assert events(minutes=45) + events(minutes=61) == []
    engine.scheduler.resume("closing")
    assert events(minutes=70) == []


def test_a_companys_rule_covers_every_job_and_each_deadline_has_its_own_audience(engine, configure):
    configure(timezone="Asia/Tokyo")
    clock = (database_now() + timedelta(hours=3)).astimezone(ZoneInfo("Asia/Tokyo")).strftime("%H:%M")
    own = rule(to="ana@example.com", language="pt-BR")
    engine.apply(job("a", alerts=own), job("b", steps=[step("only")]), alerts=rule(clock))
    engine.run("a")
    engine.run("b")
    claim_all(engine)
    assert told(minutes=61) == [(MISSED, "a", "ana@example.com")]
    assert Delivery.objects.get().title == "[Agenda] a perdeu o prazo"
    assert "Está em execução desde" in last_body()
    assert sorted(told(minutes=181)) == [(MISSED, "a", OPS), (MISSED, "b", OPS)]


def test_racing_beats_tell_of_each_deadline_once(transactional_db):
    engine, names = Engine(), [f"job-{number}" for number in range(6)]
    engine.apply(*map(job, names), alerts=rule())
    for name in names:
        engine.run(name)

    def beat():
        try:
            for minutes in range(55, 75):
                watch(database_now() + timedelta(minutes=minutes))
        finally:
            connection.close()

    beats = [threading.Thread(target=beat) for _ in range(3)]
    for thread in beats:
        thread.start()
    for thread in beats:
        thread.join()
    assert sorted(Delivery.objects.values_list("subject", flat=True)) == names


@pytest.mark.parametrize("whose", ["job", "company"])
def test_each_success_is_told_to_those_who_ask_and_no_steps(engine, whose):
    asks = {"alerts": {"to": OPS, "events": "succeeded"}}
    own, shared = (asks, {}) if whose == "job" else ({}, asks)
    jobs = job("plain", **own), job("whole", steps=DIAMOND, **own), job("first", **own)
    engine.apply(*jobs, job("next", after=["first"]), **shared)
    for name in ("plain", "plain", "whole", "first"):
        play(engine, name, SUCCESS)
    play(engine, "plain", FAILURE)
    subjects = ["plain", "plain", "whole", "first", *["next"] * (whose == "company")]
    assert told() == [("succeeded", name, OPS) for name in subjects]
    assert told(minutes=10) == []


def test_the_success_of_another_job_is_not_flagged(engine):
    engine.apply(job("asks", alerts={"to": OPS, "events": "succeeded"}), job("plain", alerts=OPS))
    play(engine, "plain", SUCCESS)
    assert not Execution.objects.get().unreported


@pytest.mark.parametrize("new", [rule("08:00"), {"to": OPS, "events": "succeeded"}])
def test_both_are_refused_beside_a_server_that_could_not_read_them(db, new):
    register_as_0_1_0(alive_for=600)
    with pytest.raises(Refused, match="needs a newer version"):
        Scheduler().save_alerts([new])


def test_it_is_listed(db):
    Scheduler().save_alerts([rule("8:00")])
    assert "done by 08:00" in CliRunner().invoke(alerts, ["list"]).stdout

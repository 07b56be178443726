import threading
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection

from executors.clock import database_now
from executors.models import Executor
from orchestration import wakes
from orchestration.claiming.claimer import Claimer
from orchestration.models import Execution
from orchestration.runtime import sql
from orchestration.scheduling import firing
from scheduler_project import Scheduler
from tests.support.engine import ONE_PLACE, job
from triggers.models import Trigger

MINUTELY = {"cron": "* * * * *"}


def at(clock, day=5):
    """In March 2021, whose fifth was a Friday."""
    return datetime.fromisoformat(f"2021-03-{day:02}T{clock}").replace(tzinfo=UTC)


def test_a_due_trigger_makes_a_preparing_row_and_moves_on(engine):
    engine.apply(job("a", {**MINUTELY, "params": {"n": 1}}, python="known"), now=at("12:00:30"))
    engine.fire(at("12:00:59.999999"))
    assert engine.rows() == []

    engine.fire(at("12:01:00"))
    [row] = engine.rows()
    assert (row.status, row.scheduled_at, row.attempt, row.params) == ("PREPARING", at("12:01"), 1, {"n": 1})
    assert (row.executor_id, row.tag, row.started_at) == (engine.boot.executor_id, "default", None)
    assert Trigger.objects.get().next_fire_at == at("12:02")


@pytest.mark.parametrize("clock", ["12:00:11", "12:00:11.25"])
def test_a_time_that_the_database_wrote_equals_the_same_time_from_python(db, clock):
    [(is_equal,)] = sql.run(f"SELECT {sql.seconds_after('%(at)s', '0')} = %(at)s", at=at(clock))
    assert is_equal


def test_saving_one_job_just_before_the_minute_costs_no_other_its_slot(engine):
    engine.apply(job("a", MINUTELY), job("b", MINUTELY), now=at("12:00:10"))
    engine.apply(job("a", MINUTELY, description="edited"), job("c", MINUTELY), now=at("12:00:59"))
    engine.fire(at("12:01:00.02"))
    assert sorted((row.job_name, row.scheduled_at) for row in engine.rows()) == [
        (name, at("12:01")) for name in "abc"
    ]


def test_a_faulty_trigger_is_set_aside_and_the_rest_fire(engine):
    engine.apply(*(job(name, MINUTELY) for name in ("never", "no-zone", "good")), now=at("12:00:30"))
    Trigger.objects.filter(job__name="never").update(cron="0 0 31 2 *")
    Trigger.objects.filter(job__name="no-zone").update(timezone="Mars/Olympus")
    engine.fire(at("12:01"))

    states = dict(Trigger.objects.values_list("job__name", "state"))
    assert states == {"never": "ERROR", "no-zone": "ERROR", "good": "NORMAL"}
    assert {row.job_name: row.reason for row in engine.rows()} == {
        "never": "bad_trigger",
        "no-zone": "bad_trigger",
        "good": "",
    }


def test_a_one_off_fires_once_and_is_complete(engine):
    once = job("a", {"at": at("12:01")})
    engine.apply(once, now=at("12:00"))
    engine.fire(at("12:01"))
    engine.apply(once, now=at("12:01:05"))
    engine.fire(at("12:01:06"))
    assert len(engine.rows()) == 1
    assert Trigger.objects.get().state == "COMPLETE"


def test_a_weekend_of_outage_is_one_span_and_then_it_is_on_time(engine):
    engine.apply(job("a", MINUTELY), now=at("17:59:30"))
    engine.fire(at("08:00:20", day=8))
    span, caught_up = engine.rows()
    assert (span.status, span.reason_values["count"]) == ("SKIPPED", 62 * 60)
    assert (
        "2021-03-05T18:00:00+00:00 to 2021-03-08T07:59:00+00:00" in engine.scheduler.execution(span.pk).reason
    )
    assert (caught_up.status, caught_up.scheduled_at) == ("PREPARING", at("08:00", day=8))
    assert Trigger.objects.get().next_fire_at == at("08:01", day=8)


def test_a_slot_that_is_fired_again_gets_no_second_row(engine):
    engine.apply(job("a", MINUTELY), now=at("12:00:30"))
    engine.fire(at("12:01"))
    Trigger.objects.update(next_fire_at=at("12:01"))
    engine.fire(at("12:01:01"))
    assert len(engine.rows()) == 1


def test_a_holiday_is_skipped_by_name_or_moved_with_its_own_time(engine):
    tiradentes = datetime(2021, 4, 21, 8, tzinfo=UTC)
    monthly = {"cron": "0 8 21 * *", "calendar": "br"}
    jobs = job("skips", monthly), job("moves", {**monthly, "on_closed_day": "next"})
    engine.apply(*jobs, calendars={"br": {"country": "BR"}}, now=tiradentes - timedelta(days=5))
    engine.fire(tiradentes)
    [skipped] = engine.rows()
    assert engine.scheduler.execution(skipped.pk).reason == "Closed for a holiday: Tiradentes."

    engine.fire(tiradentes + timedelta(days=1))
    [moved] = engine.rows("moves")
    assert (moved.scheduled_at, moved.due_at) == (tiradentes, tiradentes + timedelta(days=1))


def test_pausing_records_the_slots_that_were_already_due(engine):
    engine.apply(job("a", {"every": "1h"}), now=database_now() - timedelta(minutes=150))
    engine.scheduler.pause("a")
    engine.scheduler.resume("a")
    engine.fire()
    assert [(row.status, row.reason) for row in engine.rows()] == [("SKIPPED", "rescheduled")] * 2


def test_another_company_gets_a_turn_during_a_burst(engine, configure, monkeypatch):
    configure(multi_tenant_enabled=True)
    monkeypatch.setattr(firing, "BATCH", 20)
    engine.scheduler.add_company("small")
    engine.apply(*(job(f"j{n}", {"at": at("12:01")}) for n in range(100)), now=at("12:00"))
    engine.apply(job("other", {"at": at("12:01:01")}), now=at("12:00"), scheduler=Scheduler("small"))

    firing.Firer().step()
    assert (len(engine.rows("other")), len(engine.rows())) == (1, 21)
    claimer = Claimer(engine.boot)
    assert "other" in [run.job_name for _ in range(2) for run in claimer.claim(ONE_PLACE)]


def test_beats_that_race_fire_each_slot_once(committing_engine, monkeypatch):
    monkeypatch.setattr(firing, "BATCH", 25)
    committing_engine.apply(*(job(f"j{n}", MINUTELY) for n in range(400)), now=at("12:00:30"))
    handled = []

    def beat():
        while fired := firing.fire_due(at("12:01")):
            handled.append(fired.total())
        connection.close()

    beats = [threading.Thread(target=beat) for _ in range(3)]
    for thread in beats:
        thread.start()
    for thread in beats:
        thread.join()
    assert sum(handled) == 400
    assert set(Counter(Execution.objects.values_list("job_name", flat=True)).values()) == {1}


def fire_ahead(engine, monkeypatch, seconds):
    monkeypatch.setattr(firing, "LEAD", 600)
    due = database_now() + timedelta(seconds=seconds)
    engine.apply(job("a", {"at": due}), now=due - timedelta(hours=1))
    firing.Firer().step()
    [row] = engine.rows()
    return row


def test_a_row_that_was_made_ahead_does_not_start_before_it_is_due(engine, monkeypatch):
    assert fire_ahead(engine, monkeypatch, 300).status == "PREPARING"
    assert engine.claim() is None


def test_a_row_that_is_made_ahead_goes_to_who_is_online_now(engine, monkeypatch):
    Executor.objects.update(responsive_until=database_now() + timedelta(seconds=200))
    assert fire_ahead(engine, monkeypatch, 300).executor_id == engine.boot.executor_id


def test_the_more_are_due_together_the_sooner_their_rows_are_made(engine, monkeypatch):
    monkeypatch.setattr(firing, "_LEAD_FOR_EACH", 100)
    monkeypatch.setattr(firing, "_LONGEST_LEAD", 600)
    now = database_now()

    def made_ahead(count, seconds):
        due = now + timedelta(seconds=seconds)
        engine.apply(*(job(f"j{n}", {"at": due}) for n in range(count)), now=now)
        firing.Firer().step()
        return len(engine.rows())

    assert made_ahead(3, seconds=450) == 0
    assert made_ahead(10, seconds=750) == 0
    Executor.objects.update(processes=None)  # As version 0.1.0 leaves it.
    assert made_ahead(10, seconds=450) == 0
    Executor.objects.update(processes=4)
    assert made_ahead(10, seconds=450) == 10
    assert engine.claim() is None


def test_a_row_for_an_older_worker_is_not_let_go_before_it_is_due(engine, monkeypatch):
    Executor.objects.update(processes=None)
    assert fire_ahead(engine, monkeypatch, 0.5).due_at <= database_now()


@pytest.mark.parametrize(("processes", "messages"), [(4, 1), (None, 4)], ids=["this version", "0.1.0"])
def test_a_batch_sends_one_wake_or_on_an_older_worker_one_for_each_process(
    committing_engine, monkeypatch, processes, messages
):
    sent = []
    monkeypatch.setattr(wakes, "send", lambda queues: sent.extend(queues.values()))
    Executor.objects.update(processes=processes)
    committing_engine.apply(*(job(f"j{n}", MINUTELY) for n in range(30)), now=at("12:00:30"))
    firing.fire_due(at("12:01"))
    assert sent == [messages]

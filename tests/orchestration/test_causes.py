"""Each slot that is dropped says what kept it from starting."""

import uuid
from datetime import datetime, timedelta

import pytest
from django.utils import timezone, translation

from executors.access import Actor
from executors.clock import database_now
from executors.models import Boot, Executor
from orchestration.housekeeping import expiry
from orchestration.reason_wording import in_words
from orchestration.scheduling import rerouting
from scheduler_project import Scheduler
from tests.support.engine import job
from triggers.schedules import zone

HOUR = timedelta(hours=1)
POLICIES = [("skip", "missed"), ("run_once", "superseded")]


def ago(hours):
    return database_now() - hours * HOUR


def fire_on_time(engine, misfire="run_once", **keys):
    """Two slots that were fired when due, and are late by now. Gives the id of the first."""
    start = ago(2.5)
    engine.apply(job("a", {"every": "1h", "misfire": misfire}, **keys), semaphores={"erp": 1}, now=start)
    for hour in (1, 2):
        engine.fire(start + hour * HOUR)
    return engine.rows("a")[0].pk


def why(engine, key):
    view = engine.scheduler.execution(key)
    assert "?" not in view.reason
    return view.reason_code, view.reason_values["cause"]


def die():
    Executor.objects.update(pinged_at=ago(2), responsive_until=ago(1.9), alive_until=ago(1.9))


@pytest.fixture
def engine(engine):
    Executor.objects.update(booted_at=ago(100))
    return engine


@pytest.mark.parametrize(("misfire", "code"), POLICIES)
class TestUnderEachPolicy:
    def test_nothing_was_firing(self, engine, misfire, code):
        engine.apply(job("a", {"every": "1h", "misfire": misfire}), now=ago(2.5))
        engine.fire()
        assert why(engine, engine.rows()[0].pk) == (code, "not_firing")

    @pytest.mark.parametrize("notice", [lambda engine: engine.claim(), lambda _: expiry.skip_overdue()])
    def test_its_executor_was_busy(self, engine, misfire, code, notice):
        first = fire_on_time(engine, misfire)
        notice(engine)
        assert why(engine, first) == (code, "executor_busy")
        assert f"{engine.boot.name}, was busy" in engine.scheduler.execution(first).reason

    def test_no_executor_was_available(self, engine, misfire, code):
        Executor.objects.update(maintenance=True)
        first = fire_on_time(engine, misfire)
        Executor.objects.update(maintenance=False)
        rerouting.reroute(database_now())
        engine.claim()
        assert why(engine, first) == (code, "no_executor")

    @pytest.mark.parametrize("notice", [lambda: rerouting.reroute(database_now()), expiry.skip_overdue])
    def test_its_executor_had_died(self, engine, misfire, code, notice):
        first = fire_on_time(engine, misfire)
        die()
        notice()
        assert why(engine, first) == (code, "executor_died")

    @pytest.mark.parametrize("ha", [False, True])
    @pytest.mark.parametrize("is_back", [False, True])
    def test_its_only_executor_was_dead_before_it_was_fired(
        self, engine, configure, misfire, code, ha, is_back
    ):
        configure(ha_enabled=ha)
        if ha:
            engine.scheduler.make_primary(engine.boot.name)
        die()
        first = fire_on_time(engine, misfire)
        assert engine.row(first).executor_id is None
        if is_back:
            now = database_now()
            Executor.objects.update(booted_at=now, responsive_until=now + HOUR, alive_until=now + HOUR)
        rerouting.reroute(database_now()) if is_back else expiry.skip_overdue()
        assert why(engine, first) == (code, "executor_down" if is_back else "executor_died")
        assert engine.boot.name in engine.scheduler.execution(first).reason

    @pytest.mark.parametrize(("reloaded", "cause"), [(False, "executor_down"), (True, "executor_busy")])
    def test_its_executor_has_just_started(self, engine, misfire, code, reloaded, cause):
        first = fire_on_time(engine, misfire)
        Executor.objects.update(booted_at=database_now())
        seen = ago(0 if reloaded else 2)
        Boot.objects.create(
            pk=uuid.uuid4(),
            executor_id=engine.boot.executor_id,
            feature_level=1,
            pinged_at=seen,
            alive_until=seen,
        )
        engine.claim()
        assert why(engine, first) == (code, cause)


@pytest.mark.parametrize(
    ("holder", "cause", "words"),
    [("a", "previous_run", "an earlier run"), ("b", "semaphore", "semaphore erp")],
)
def test_it_was_held_at_a_gate(engine, holder, cause, words):
    keys = {"semaphores": ["erp"], "when_full": "wait", "overlap": "queue", "start_deadline": "5m"}
    engine.apply(job("a", **keys), job("b", **keys), semaphores={"erp": 1})
    engine.run(holder)
    waiting = engine.run("a")
    assert engine.claim()
    assert engine.claim() is None
    engine.age(waiting, 301)
    expiry.skip_overdue()
    assert why(engine, waiting) == ("start_deadline", cause)
    assert words in engine.scheduler.execution(waiting).reason


def test_a_slot_that_was_fired_past_its_deadline_does_not_blame_the_executor(engine):
    engine.apply(job("a", {"every": "1h"}, start_deadline="5m"), now=ago(1.5))
    engine.fire()
    engine.claim()
    assert why(engine, engine.rows()[0].pk) == ("start_deadline", "not_firing")


@pytest.mark.parametrize(("hours", "times"), [(2.5, ["until"]), (30.5, ["first", "last"])])
def test_times_are_in_the_readers_zone(engine, configure, hours, times):
    configure(timezone="America/Sao_Paulo")
    engine.apply(job("a", {"every": "1h", "timezone": "UTC"}), now=ago(hours))
    engine.fire()
    row = engine.rows()[0]
    with timezone.override("Asia/Tokyo"):
        on_screen, in_terminal = (
            Scheduler(actor=Actor.local(via)).execution(row.pk).reason for via in ("screen", "cli")
        )
    assert row.reason_values["cause"] == "not_firing"
    for moment in (datetime.fromisoformat(row.reason_values[name]) for name in times):
        assert f"{moment.astimezone(zone('Asia/Tokyo')):%Y-%m-%d %H:%M:%S}" in on_screen
        assert f"{moment.astimezone(zone('America/Sao_Paulo')):%Y-%m-%dT%H:%M:%S}-03:00" in in_terminal


@pytest.mark.parametrize("values", [None, {"cause": "of_a_later_version"}])
def test_a_row_with_no_known_cause_keeps_the_plain_wording(values):
    with translation.override("en"):
        assert in_words("missed", values) == "Missed: it could not start on time."

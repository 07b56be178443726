"""One side holds its transaction open, and the other comes on a connection of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from executors.clock import database_now
from executors.models import Executor
from orchestration.models import Execution
from orchestration.scheduling.due_one_offs import prepare_due
from scheduler_project import Scheduler
from tests.database.test_locks import boot, left_open, waits
from tests.one_offs.conftest import known, make_due, tomorrow
from tests.support.engine import claim_for, job

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")


@pytest.fixture
def engine(committing_engine):
    committing_engine.apply(job("a"))
    return committing_engine


def move(name="a", key="k", **options):
    return Scheduler().run(name, at=tomorrow(), key=key, **options)


@pytest.mark.parametrize("name", ["a", "known"])
def test_an_open_transaction_holds_up_only_a_caller_of_the_same_key(engine, name):
    def the_rest():
        move(name, "other")
        engine.run(name, key="now")
        make_due()
        engine.scheduler.apply({"jobs": [job("a", description="edited")]})
        return engine.work() and engine.scheduler.cancel(name, key="other")

    with left_open() as elsewhere:
        first = move(name)
        others = elsewhere(the_rest)
        assert not waits(others)
        assert others.result()
        second = elsewhere(lambda: move(name))
        assert waits(second)
    assert [one.id for one in engine.scheduler.one_offs()] == [first.id] == [second.result().id]


def test_a_caller_that_moves_it_as_it_becomes_due_wins_and_beat_does_not_wait(engine):
    moved, other = engine.run("a", key="k"), engine.run("a", key="other")
    with left_open() as elsewhere:
        move()
        beat = elsewhere(make_due)
        assert not waits(beat)
    assert [run.id for run in engine.work()] == [other]
    assert [one.id for one in engine.scheduler.one_offs()] == [moved]


def test_a_caller_just_behind_beat_still_moves_it(engine):
    asked = engine.run("a", key="k")
    with left_open() as elsewhere:
        assert prepare_due(database_now())
        caller = elsewhere(move)
        assert waits(caller)
    assert (caller.result().id, engine.claim()) == (asked, None)


@pytest.mark.parametrize("call", ["move", "cancel"])
def test_a_caller_just_behind_the_claim_leaves_the_run_alone(engine, call):
    asked = engine.run("a", key="k")
    make_due()
    with left_open() as elsewhere:
        assert engine.claim()
        caller = elsewhere(move if call == "move" else lambda: Scheduler().cancel("a", key="k"))
        assert waits(caller)
    assert caller.result().id != asked if call == "move" else caller.result() is False
    assert engine.state(asked)[0] == "RUNNING"


def test_a_claim_just_behind_cancel_passes_it_over(engine):
    asked = engine.run("a", key="k")
    make_due()
    with left_open() as elsewhere:
        assert engine.scheduler.cancel("a", key="k")
        assert elsewhere(engine.claim).result() is None
    assert (engine.claim(), engine.state(asked)[0]) == (None, "SKIPPED")


@pytest.mark.parametrize("first", ["one-off", "plain"])
def test_two_executors_never_start_a_one_off_and_a_plain_run_together(engine, configure, first):
    """The second is due earlier, but was not there to be seen when the first was claimed."""

    def ask(sort):
        asked = engine.run("a", key="k") if sort == "one-off" else engine.run("a")
        make_due()
        return asked

    def on_the_other_executor():
        asked = ask("plain" if first == "one-off" else "one-off")
        engine.age(asked, 60)
        Execution.objects.filter(pk=asked).update(executor_id=other.executor_id)
        return claim_for(other)

    ask(first)
    other = boot("other", configure)
    assert Executor.objects.count() == 2
    with left_open() as elsewhere:
        assert engine.claim()
        second = elsewhere(on_the_other_executor)
        waits(second)
    assert second.result() == claim_for(other) == []


def test_callers_that_race_over_the_same_keys_leave_one_of_each(engine):
    keys, together = [f"k{n}" for n in range(200)], threading.Barrier(4)

    def call(number):
        try:
            together.wait()
            order = keys[:: 1 if number % 2 else -1]
            return set(Scheduler().run_many(known, [{"key": key, "at": tomorrow()} for key in order]))
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(call, range(4)))
    assert results == [set(Execution.objects.values_list("id", flat=True))] * 4
    assert len(results[0]) == len(keys)

"""For whom a semaphore's free place is kept."""

import uuid
from datetime import timedelta

import pytest

from executors.clock import database_now
from executors.models import Executor
from orchestration.models import Execution
from scheduler_project.facade.overview import Overview
from tests.support.engine import job


@pytest.fixture
def engine(engine):
    engine.apply(
        job("on-bank", semaphores=["bank"]),
        job("on-erp", semaphores=["erp"]),
        job("both", semaphores=["bank", "erp"], when_full="wait"),
        job("waiter", python="known", semaphores=["erp"], when_full="wait"),
        job("command-waiter", semaphores=["erp"], when_full="wait"),
        job("plain", python="known"),
        semaphores={"bank": 1, "erp": 1},
    )
    return engine


def start(engine, name):
    key = engine.run(name)
    run = engine.claim()
    assert (run and run.id) == key, engine.scheduler.execution(key).reason
    return run


def on_screen(name):
    return [[view.job for view in part] for part in Overview().semaphore_queues(10)[name]]


def move_to_another_executor(*execution_ids, **fields):
    other = Executor.objects.get()
    other.pk, other.uuid, other.booted_at = None, uuid.uuid4(), other.booted_at - timedelta(days=1)
    vars(other).update(fields)
    other.save()
    Execution.objects.filter(pk__in=execution_ids).update(executor=other)


def test_a_waiter_that_an_earlier_run_holds_up_keeps_no_other_semaphore_idle(engine):
    start(engine, "on-bank")
    engine.run("both")
    assert engine.claim() is None
    assert (on_screen("bank"), on_screen("erp")) == ([["on-bank"], [], ["both"]], [[], [], []])
    start(engine, "on-erp")


def test_a_waiter_is_overtaken_only_once_and_an_abort_says_for_whom_the_place_was_kept(engine):
    earlier = start(engine, "on-bank")
    both = engine.run("both")
    overtaker = start(engine, "on-erp")
    engine.finish(earlier)

    aborted = engine.run("on-bank")
    assert engine.claim() is None
    view = engine.scheduler.execution(aborted)
    assert (view.reason_code, view.reason_values["holders"]) == ("semaphore_full", "")
    assert view.reason == f"The semaphore bank was free, but kept for the earlier both #{both}."
    assert (on_screen("bank"), on_screen("erp")) == ([[], ["both"], []], [["on-erp"], [], ["both"]])

    engine.finish(overtaker)
    engine.run("on-erp")
    assert engine.claim().id == both


def test_an_abort_tells_holders_from_waiters(engine):
    engine.scheduler.save_semaphore("erp", 2)
    holder = start(engine, "command-waiter").id
    waiter = engine.run("waiter")
    move_to_another_executor(waiter)
    aborted = engine.run("on-erp")
    assert engine.claim() is None
    assert engine.scheduler.execution(aborted).reason == (
        f"The semaphore erp was taken by command-waiter #{holder}, and kept for the earlier waiter #{waiter}."
    )


@pytest.mark.parametrize("state", ["dead", "draining", "maintenance"])
def test_no_place_is_kept_for_a_waiter_whose_executor_takes_no_work(engine, state):
    fields = {"responsive_until": database_now() - timedelta(seconds=1)} if state == "dead" else {state: True}
    move_to_another_executor(engine.run("waiter"), **fields)
    start(engine, "on-erp")


@pytest.mark.parametrize(
    ("limits", "name", "kept"),
    [
        ({"concurrency": 1}, "command-waiter", False),
        ({"processes": 1}, "waiter", False),
        ({"processes": 1}, "command-waiter", True),
        ({"concurrency": 2}, "waiter", True),
    ],
)
def test_no_place_is_kept_for_a_waiter_whose_executor_has_no_room_for_it(engine, limits, name, kept):
    move_to_another_executor(start(engine, "plain").id, engine.run(name), **limits)
    assert on_screen("erp") == [[], [name] * kept, []]
    engine.run("on-erp")
    assert (engine.claim() is None) == kept


def test_a_run_that_overtook_it_on_its_executor_keeps_its_place_only_for_a_minute(engine):
    overtaker, waiter = start(engine, "plain").id, engine.run("waiter")
    engine.age(waiter, 600)
    move_to_another_executor(overtaker, waiter, concurrency=1)
    engine.run("on-erp")
    assert engine.claim() is None
    engine.age(overtaker, 61)
    start(engine, "on-erp")


def test_a_run_that_overtook_it_on_another_semaphore_keeps_its_place_only_for_an_hour(engine):
    overtaker, waiter = start(engine, "on-bank").id, engine.run("both")
    engine.age(waiter, 7200)
    engine.age(overtaker, 3500)
    engine.run("on-erp")
    assert engine.claim() is None
    engine.age(overtaker, 101)
    start(engine, "on-erp")

"""The follower of a backfilled, replayed or caught-up run takes that run's slot, and waits its turn."""

from datetime import UTC, datetime, timedelta

import pytest

from executors.clock import database_now
from tests.support.engine import FAILURE, job

DAILY = {"cron": "0 6 * * *", "timezone": "UTC"}
SLOTS = [datetime(2021, 3, day, 6, tzinfo=UTC) for day in range(1, 6)]


def backfill(engine, name, slots=SLOTS):
    engine.scheduler.backfill(name, slots[0], slots[-1] + timedelta(hours=2))


def work_with_slow(engine, *slow):
    """The runs of those jobs end only when nothing else can go on."""
    running = []
    while True:
        while run := engine.claim():
            running.append(run) if run.job_name in slow else engine.finish(run)
        if not running:
            return
        engine.finish(running.pop(0))


def successes(engine, name):
    rows = sorted(engine.rows(name), key=lambda row: row.started_at or row.due_at)
    assert {row.status for row in rows} <= {"SUCCESS"}
    return [row.scheduled_at for row in rows]


@pytest.mark.parametrize(
    "keys", [{}, {"overlap": "replace"}, {"overlap": "allow", "semaphores": ["s"], "when_full": "abort"}]
)
@pytest.mark.parametrize("slow", ["b", "c"])
def test_followers_and_theirs_run_each_backfilled_slot_in_turn(engine, keys, slow):
    engine.apply(
        job("a", DAILY), job("b", after=["a"], **keys), job("c", after=["b"], **keys), semaphores={"s": 1}
    )
    backfill(engine, "a")
    work_with_slow(engine, slow)
    assert successes(engine, "b") == successes(engine, "c") == SLOTS
    assert not any(row.stop_request for row in engine.rows())


@pytest.mark.parametrize("fired_together", [True, False], ids=["beat was down", "worker was down"])
def test_the_followers_of_a_catch_up_take_its_slots(engine, fired_together):
    start = database_now() - timedelta(hours=3.5)
    engine.apply(job("a", {"every": "1h", "misfire": "run_all"}), job("b", after=["a"]), now=start)
    for hour in [3] if fired_together else [1, 2, 3]:
        engine.fire(start + timedelta(hours=hour, seconds=1))
    work_with_slow(engine, "b")
    assert successes(engine, "b") == [start + timedelta(hours=hour) for hour in (1, 2, 3)]


@pytest.mark.parametrize("backfilled", [True, False])
def test_a_retry_counts_as_what_it_retries(engine, backfilled):
    engine.apply(job("a", DAILY, retries={"attempts": 3, "delay": 0}), job("b", after=["a"]))
    backfill(engine, "a", SLOTS[:1]) if backfilled else engine.run("a")
    for _ in range(2):
        engine.finish(engine.claim(), FAILURE)
    engine.work()
    [follower] = engine.rows("b")
    assert follower.scheduled_at == (SLOTS[0] if backfilled else follower.due_at)


def test_the_follower_of_a_replay_takes_its_slot(engine):
    engine.apply(job("a"), job("b", after=["a"]))
    failed = engine.run("a")
    engine.work(FAILURE)
    engine.scheduler.replay(failed)
    engine.work()
    assert successes(engine, "b") == [engine.row(failed).scheduled_at]


@pytest.mark.parametrize(("backfilled", "status"), [(False, "PARALLEL_ABORTED"), (True, "SUCCESS")])
def test_todays_follower_waits_for_a_backfill_but_not_for_an_overrun(engine, backfilled, status):
    engine.apply(job("a", DAILY, overlap="allow"), job("b", after=["a"]))
    backfill(engine, "a") if backfilled else engine.run("a")
    engine.run("a")
    work_with_slow(engine, "b")
    today = engine.rows("b")[-1]
    assert (today.status, today.scheduled_at) == (status, today.due_at)


@pytest.mark.parametrize("name", ["a", "b"], ids=["backfilled", "its follower"])
def test_replace_stops_no_past_slot_for_a_run_that_comes_in_the_middle_of_them(engine, name):
    engine.apply(job("a", DAILY, overlap="replace"), job("b", after=["a"], overlap="replace"))
    backfill(engine, "a")
    while (first := engine.claim()).job_name != name:
        engine.finish(first)
    engine.work()
    today = engine.run(name)
    assert engine.claim() is None
    engine.finish(first)
    work_with_slow(engine, name)
    assert successes(engine, name) == [*SLOTS, engine.row(today).scheduled_at]
    assert not any(row.stop_request for row in engine.rows(name))


def test_replace_stops_a_lone_past_slot_that_was_running_before(engine):
    engine.apply(job("a", DAILY, overlap="replace"))
    backfill(engine, "a", SLOTS[:1])
    running = engine.claim()
    today = engine.run("a")
    assert engine.claim() is None
    assert engine.row(running.id).stop_request == ["replaced", {"execution": today}]


def test_a_slot_that_was_followed_before_gets_a_further_attempt(engine):
    engine.apply(job("a", DAILY), job("b", DAILY, after=["a"]))
    backfill(engine, "b", SLOTS[:1])
    engine.work()
    backfill(engine, "a", SLOTS[:1])
    engine.finish(engine.claim())
    [failed] = engine.work(FAILURE)
    backfill(engine, "a", SLOTS[:1])
    _, again = engine.work()
    assert [view.id for view in engine.scheduler.attempts(again.id)] == [failed.id, again.id]
    assert (again.attempt, again.scheduled_at, engine.scheduler.dead_letters()) == (2, SLOTS[0], [])


def test_a_follower_that_runs_keeps_its_retry_and_one_that_waits_is_not_doubled(engine):
    engine.apply(job("a", DAILY), job("b", after=["a"], retries={"attempts": 2, "delay": 0}))
    backfill(engine, "a", SLOTS[:1])
    engine.finish(engine.claim())
    running = engine.claim()
    for _ in range(2):
        backfill(engine, "a", SLOTS[:1])
        engine.work()
    engine.finish(running, FAILURE)
    assert [(run.scheduled_at, run.retries) for run in engine.work()] == [(SLOTS[0], 0), (SLOTS[0], 1)]


@pytest.mark.parametrize("parents", [["b", "c"], ["a", "b"], ["b", "d"]])
@pytest.mark.parametrize("slow", ["b", "c", "report"])
@pytest.mark.exhaustive
def test_branches_that_join_start_their_follower_once_a_slot(engine, parents, slow):
    branches = job("b", after=["a"]), job("c", after=["a"]), job("d", after=["c"])
    engine.apply(job("a", DAILY), *branches, job("report", after=parents))
    for rounds in (1, 2):
        backfill(engine, "a")
        work_with_slow(engine, slow)
        assert successes(engine, "report") == SLOTS * rounds
    assert all(
        engine.row(key).scheduled_at == row.scheduled_at
        for row in engine.rows("report")
        for key in row.caused_by_executions
    )


def test_parents_that_are_backfilled_one_after_the_other_are_matched_by_slot(engine):
    engine.apply(job("a", DAILY), job("b", DAILY), job("report", after=["a", "b"]))
    backfill(engine, "a")
    engine.work()
    backfill(engine, "b")
    engine.finish(engine.claim(), FAILURE)
    engine.work()
    assert successes(engine, "report") == SLOTS[1:]


def test_parents_on_different_schedules_are_counted_as_usual(engine):
    engine.apply(job("a", DAILY), job("b", DAILY | {"cron": "0 7 * * *"}), job("report", after=["a", "b"]))
    for slot in SLOTS:
        for name in "ab":
            backfill(engine, name, [slot])
            engine.work()
    assert successes(engine, "report") == [slot + timedelta(hours=1) for slot in SLOTS]


def test_an_old_slot_leaves_alone_what_todays_follower_waits_on(engine):
    engine.apply(job("a", DAILY), job("b"), job("report", after=["a", "b"]))
    engine.run("a")
    engine.work(FAILURE)
    b = engine.run("b")
    engine.work()
    backfill(engine, "a")
    engine.work()
    a = engine.run("a")
    engine.work()
    assert [row.caused_by_executions for row in engine.rows("report")] == [[a, b]]


@pytest.mark.parametrize("way", ["replay", "backfill", "chain"])
def test_a_failure_whose_retry_was_skipped_is_no_dead_letter_once_its_slot_runs_again(engine, way):
    engine.apply(job("a", DAILY), job("b", DAILY, after=["a"], retries={"attempts": 2, "delay": "10m"}))
    first = "a" if way == "chain" else "b"
    backfill(engine, first, SLOTS[:1])
    if way == "chain":
        engine.finish(engine.claim())
    [failed] = engine.work(FAILURE)
    skipped = engine.scheduler.stop(engine.rows("b")[-1].pk)
    assert [view.id for view in engine.scheduler.dead_letters()] == [failed.id]

    if way == "replay":
        engine.scheduler.replay(skipped.id)
    else:
        backfill(engine, first, SLOTS[:1])

    assert (engine.work()[-1].attempt, engine.scheduler.dead_letters()) == (3, [])

import threading
from datetime import timedelta

import pytest
from django.db import IntegrityError, connection, transaction

from executors.clock import database_now
from executors.models import Executor
from orchestration.housekeeping import expiry
from orchestration.models import Execution
from orchestration.scheduling import rerouting
from orchestration.states import Outcome, Reason, Status
from tests.support.engine import job


def ago(seconds):
    return database_now() - timedelta(seconds=seconds)


def test_forbid_aborts_the_new_run_and_names_the_running_one(engine):
    engine.apply(job("a", {"every": "1h"}))
    first = engine.run("a")
    engine.claim()
    second = engine.run("a")
    assert engine.claim() is None
    assert engine.state(second) == ("PARALLEL_ABORTED", "still_running")
    assert str(first) in engine.scheduler.execution(second).reason
    assert engine.scheduler.job("a").triggers[0].state == "BLOCKED"


def test_the_database_itself_refuses_a_forbidden_overlap(engine):
    engine.apply(job("a"))
    engine.run("a")
    engine.claim()
    second = Execution.objects.filter(pk=engine.run("a"))
    with pytest.raises(IntegrityError), transaction.atomic():
        second.update(status="RUNNING", exclusive=True)


def test_allow_runs_side_by_side(engine):
    engine.apply(job("a", overlap="allow"))
    wanted = [engine.run("a"), engine.run("a")]
    assert [engine.claim().id, engine.claim().id] == wanted


def test_queue_runs_them_in_order_and_holds_up_no_other_job(engine):
    engine.apply(job("a", overlap="queue"), job("b"))
    first, second, third, other = (engine.run(name) for name in "aaab")
    running = engine.claim()
    assert (running.id, engine.claim().id, engine.claim()) == (first, other, None)
    assert engine.state(second) == ("PREPARING", "waiting_for_previous")
    engine.finish(running)
    assert [run.id for run in engine.work()] == [second, third]


def test_replace_stops_the_running_one_and_only_the_newest_follows(engine):
    engine.apply(job("a", overlap="replace"))
    engine.run("a")
    running = engine.claim()
    second = engine.run("a")
    assert engine.claim() is None
    assert engine.row(running.id).stop_request == ["replaced", {"execution": second}]

    third = engine.run("a")
    engine.finish(running, Outcome(Status.INTERRUPTED, Reason.REPLACED))
    assert engine.claim().id == third
    assert engine.state(second) == ("SKIPPED", "superseded")


@pytest.mark.parametrize("fired_together", [True, False], ids=["beat was down", "worker was down"])
def test_catch_up_runs_one_after_another(engine, fired_together):
    start = ago(3.5 * 3600)
    engine.apply(job("a", {"every": "1h", "misfire": "run_all"}), now=start)
    for hour in [3] if fired_together else [1, 2, 3]:
        engine.fire(start + timedelta(hours=hour, seconds=1))
    order = []
    while run := engine.claim():
        assert engine.claim() is None
        order.append(run.scheduled_at)
        engine.finish(run)
    assert order == [start + timedelta(hours=hour) for hour in (1, 2, 3)]


def test_a_full_semaphore_aborts_and_names_its_holders(engine):
    engine.apply(*(job(name, semaphores=["erp"]) for name in "abc"), semaphores={"erp": 2})
    a, b, c = (engine.run(name) for name in "abc")
    assert [engine.claim().id, engine.claim().id, engine.claim()] == [a, b, None]
    view = engine.scheduler.execution(c)
    assert view.status == "ABORTED_RED_SEMAPHORE"
    assert all(part in view.reason for part in ("erp", f"a #{a}", f"b #{b}"))


def test_a_job_takes_all_its_semaphores_or_none(engine):
    waits = {"when_full": "wait"}
    engine.apply(
        job("holder", semaphores=["x"]),
        job("both", semaphores=["x", "y"], **waits),
        job("younger", semaphores=["y"], **waits),
        job("free"),
        semaphores={"x": 1, "y": 1},
    )
    _, both, younger, free = (engine.run(name) for name in ("holder", "both", "younger", "free"))
    holder = engine.claim()
    assert [run.id for run in engine.work()] == [younger, free]
    assert engine.state(both) == ("PREPARING", "waiting_for_semaphore")
    engine.finish(holder)
    assert len(engine.claim().held) == 2


def test_a_backlog_behind_its_own_job_keeps_no_place_in_a_semaphore(engine):
    keys = {"semaphores": ["erp"], "when_full": "wait"}
    engine.apply(job("a", overlap="queue", **keys), job("b", **keys), semaphores={"erp": 2})
    first, _, _, other = (engine.run(name) for name in "aaab")
    assert [engine.claim().id, engine.claim().id] == [first, other]


def test_racing_claimers_never_exceed_a_semaphore_nor_overlap_a_job(committing_engine):
    engine = committing_engine
    names = [f"j{n}" for n in range(8)]
    engine.apply(
        *(job(n, overlap="queue", semaphores=["s"], when_full="wait") for n in names), semaphores={"s": 2}
    )
    for name in names * 8:
        engine.run(name)
    running, seen, lock = [], [], threading.Lock()

    def process():
        while Execution.objects.filter(status="PREPARING").exists():
            if run := engine.claim():
                with lock:
                    running.append(run.job_name)
                    seen.append(list(running))
                database_now()  # Gives the others a turn.
                with lock:
                    running.remove(run.job_name)
                engine.finish(run)
        connection.close()

    threads = [threading.Thread(target=process) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(seen) == Execution.objects.filter(status="SUCCESS").count() == 64
    assert all(len(set(together)) == len(together) <= 2 for together in seen)


@pytest.mark.parametrize("notice", [lambda engine: engine.claim(), lambda engine: expiry.skip_overdue()])
class TestWaitingTooLong:
    """Both a claim and Beat's housekeeping end such a wait, whichever comes first."""

    def test_the_start_deadline_skips_it(self, engine, notice):
        engine.apply(job("a", start_deadline="5m"))
        waiting = engine.run("a")
        engine.age(waiting, 301)
        notice(engine)
        assert engine.state(waiting) == ("SKIPPED", "start_deadline")

    @pytest.mark.parametrize(
        ("misfire", "skipped"),
        [("skip", ["missed", "missed"]), ("run_once", ["superseded"]), ("run_all", [])],
    )
    def test_late_rows_follow_the_misfire_policy(self, engine, notice, misfire, skipped):
        start = ago(2.5 * 3600)
        engine.apply(job("a", {"every": "1h", "misfire": misfire}), now=start)
        for hour in (1, 2):
            engine.fire(start + timedelta(hours=hour))
        notice(engine)
        assert [row.reason for row in engine.rows() if row.status == "SKIPPED"] == skipped


@pytest.mark.parametrize(
    "keys", [{"overlap": "queue"}, {"overlap": "allow", "semaphores": ["s"], "when_full": "wait"}]
)
def test_a_wait_that_the_job_asked_for_is_never_late_even_with_no_process_free(engine, keys):
    engine.apply(job("a", {"every": "1h", "misfire": "skip"}, **keys), semaphores={"s": 1}, now=ago(3600))
    engine.run("a")
    running = engine.claim()
    engine.fire()
    waiting = Execution.objects.get(status="PREPARING").pk
    engine.age(waiting, 59)
    expiry.excuse_waits(database_now())
    engine.age(waiting, 600)
    expiry.skip_overdue()
    engine.finish(running)
    assert engine.claim().id == waiting


def test_a_backlog_loses_its_oldest(engine):
    engine.apply(job("a", overlap="queue"))
    waiting = [engine.run("a") for _ in range(4)]
    expiry.trim_backlogs(limit=3)
    assert [engine.row(key).reason for key in waiting] == ["backlog_full", "", "", ""]


@pytest.mark.parametrize("kind", ["python", "task"])
def test_a_missing_handler_is_no_jobinfo_and_a_dead_letter(engine, kind):
    engine.apply(job("a", **{kind: "unknown"}), job("b", python="known"))
    missing, known = engine.run("a"), engine.run("b")
    assert engine.claim().id == known
    assert engine.state(missing) == ("NO_JOBINFO", "no_handler")
    assert "has no handler named unknown" in engine.scheduler.execution(missing).reason
    assert [view.id for view in engine.scheduler.dead_letters()] == [missing]


@pytest.mark.parametrize(("owner", "runs"), [("default", True), ("acme", False)])
def test_a_handler_that_names_a_company_starts_for_that_company_alone(engine, owner, runs):
    engine.apply(job("a", python="pay.roll"))
    Executor.objects.update(handlers={"python": ["pay.roll"], "task": [], "owners": {"pay.roll": owner}})
    key = engine.run("a")
    assert bool(engine.claim()) == runs
    if not runs:
        view = engine.scheduler.execution(key)
        assert (view.status, view.reason_code) == ("NO_JOBINFO", "no_handler")
        assert view.reason == "The handler pay.roll belongs to another company."
        assert owner not in view.model_dump_json()


@pytest.mark.parametrize(
    "notice", [lambda engine: engine.claim(), lambda _: rerouting.reroute(database_now())]
)
def test_history_outlives_a_job_that_is_deleted_while_it_waits(engine, notice):
    engine.apply(job("a"))
    engine.run("a")
    engine.scheduler.delete("a")
    notice(engine)
    assert [(view.status, view.reason_code) for view in engine.scheduler.history("a")] == [
        ("NO_JOBINFO", "job_deleted")
    ]


@pytest.mark.parametrize(
    "change", [{"draining": True}, {"maintenance": True}, {"boot_id": "0" * 32}, "silent"]
)
def test_an_executor_that_is_not_fit_claims_nothing(engine, change):
    engine.apply(job("a"))
    engine.run("a")
    Executor.objects.update(**({"responsive_until": ago(1)} if change == "silent" else change))
    assert engine.claim() is None

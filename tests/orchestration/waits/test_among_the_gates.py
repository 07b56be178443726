"""What a row in its `wait_for` is to the other gates, to routing, and to whatever looks for late rows."""

import uuid
from datetime import timedelta

import pytest
from django.db import connection

from executors import presence
from executors.boot_lock import EarlierBoots
from executors.clock import database_now
from executors.limits import Limits
from executors.models import Executor
from orchestration import transitions
from orchestration.claiming.backlog import Room
from orchestration.claiming.claimer import Claimer
from orchestration.housekeeping import expiry, runs_left
from orchestration.metrics import gauges
from orchestration.models import Execution
from orchestration.runtime import sql
from orchestration.scheduling import rerouting
from scheduler_project.console.scheduler import ConsoleScheduler
from tests.orchestration.test_plans import plan_as_a_dispatcher
from tests.support.engine import FAILURE, HANDLERS, ONE_PLACE, claim_for, job

APPROVAL, FILE, CHECK = {"approval": "operator"}, {"file": "/in/*.txt"}, {"check": "false"}
WAITING = ("PREPARING", "waiting_for_approval")


def begun(engine, name="a"):
    key = engine.run(name)
    assert engine.work() == []
    return key


def found(engine, key):
    """As its watcher does."""
    own = engine.row(key).watcher_id
    transitions.end_wait(key, {"files": ["/in/a.txt"], "ended_on": own}, database_now(), executor_id=own)


def gauge(name, **labels):
    samples = (one for family in gauges._waiting(database_now()) for one in family.samples)
    return next(one.value for one in samples if one.name == name and one.labels == labels)


def test_under_forbid_it_counts_as_the_jobs_run_until_it_has_started(engine):
    engine.apply(job("a", wait_for=APPROVAL))
    first, second = begun(engine), begun(engine)
    assert engine.state(second)[0] == "PARALLEL_ABORTED"
    assert engine.scheduler.execution(second).reason.endswith(f"waiting to start, as execution {first}.")
    third = engine.run("a")
    engine.age(third, 60)  # So that it is judged first.
    engine.scheduler.approve(first)
    assert [run.id for run in engine.work()] == [first]
    assert engine.state(third)[0] == "PARALLEL_ABORTED"


def test_under_replace_a_newer_one_takes_its_place(engine):
    engine.apply(job("a", wait_for=APPROVAL, overlap="replace"))
    first, second = begun(engine), begun(engine)
    assert (engine.state(first), engine.state(second)) == (("SKIPPED", "replaced"), WAITING)


def test_under_queue_each_waits_in_its_turn(engine):
    engine.apply(job("a", wait_for=APPROVAL, overlap="queue"))
    keys = [begun(engine) for _ in range(3)]
    while keys:
        behind = [("PREPARING", "waiting_for_previous")] * len(keys[1:])
        assert list(map(engine.state, keys)) == [WAITING, *behind]
        engine.scheduler.approve(keys[0])
        assert [run.id for run in engine.work()] == [keys.pop(0)]


def test_it_stands_in_no_semaphores_line_until_its_wait_is_over(engine):
    gated = {"semaphores": ["s"], "when_full": "wait"}
    engine.apply(
        job("a", wait_for=APPROVAL, **gated), job("b", overlap="allow", **gated), semaphores={"s": 1}
    )
    engine.run("b")
    holder, second, key = engine.claim(), engine.run("b"), begun(engine)
    assert engine.state(key) == WAITING
    third = engine.run("b")
    engine.finish(holder)
    engine.finish(engine.claim())
    holder = engine.claim()
    assert (engine.state(second)[0], holder.id) == ("SUCCESS", third)
    engine.scheduler.approve(key)
    assert engine.work() == []
    assert engine.state(key) == ("PREPARING", "waiting_for_semaphore")
    engine.finish(holder)
    assert engine.claim().id == key


@pytest.mark.parametrize("wait_for", [APPROVAL, FILE, CHECK])
def test_it_is_never_late(engine, wait_for):
    [kind] = wait_for
    engine.apply(job("a", {"every": "1h", "misfire": "skip"}, wait_for=wait_for))
    engine.fire(database_now() + timedelta(hours=1, seconds=1))
    [row] = engine.rows()
    engine.age(row.pk, 3602)
    engine.work()
    engine.age(row.pk, 86400)
    assert rerouting.reroute(database_now()) == 0
    expiry.skip_overdue()
    assert engine.state(row.pk) == ("PREPARING", f"waiting_for_{kind}")
    assert (gauge("agenda_waiting_executions"), gauge("agenda_wait_for_executions", kind=kind)) == (0, 1)
    assert (ConsoleScheduler().late(5).shown, engine.scheduler.executors()[0].waiting) == ([], 0)

    engine.scheduler.approve(row.pk) if kind == "approval" else found(engine, row.pk)
    assert gauge("agenda_oldest_waiting_seconds") < 3600
    assert ConsoleScheduler().late(5).shown == []
    engine.scheduler.hold()
    assert engine.work() == []
    engine.age(row.pk, 86400)
    engine.scheduler.end_hold()
    assert engine.claim().lateness < 3600


def test_a_pause_leaves_it_in_its_wait_and_lets_a_run_by_hand_pass(engine):
    engine.apply(job("a", {"every": "1h"}, wait_for=APPROVAL, overlap="allow"))
    for hours in (1, 2):
        engine.fire(database_now() + timedelta(hours=hours, seconds=1))
    older, newer = engine.rows()
    engine.age(newer.pk, 7202)
    engine.work()
    engine.apply(job("a", {"every": "1h"}, wait_for=APPROVAL, paused=True))
    engine.age(older.pk, 3700)
    assert engine.state(begun(engine)) == WAITING
    assert (engine.state(newer.pk)[1], engine.row(newer.pk).gate) == ("job_paused", "wait:approval")


@pytest.mark.parametrize(
    ("wait_for", "cause"),
    [
        (APPROVAL, "nobody had approved it"),
        (FILE, "no file matched /in/*.txt"),
        (CHECK, "its check had not passed"),
    ],
)
def test_the_start_deadline_ends_it_and_says_why(engine, wait_for, cause):
    engine.apply(job("a", wait_for=wait_for, start_deadline="1h"))
    Executor.objects.update(booted_at=database_now() - timedelta(days=1))
    engine.age(key := begun(engine), 3601)
    expiry.skip_overdue()
    view = engine.scheduler.execution(key)
    assert view.reason == f"Did not start within its start deadline, because {cause}."
    assert (view.wait.waiting, engine.row(key).unreported) == (False, True)


def test_a_retry_looks_for_the_file_again(engine):
    engine.apply(job("a", wait_for=FILE, retries={"attempts": 2, "delay": 0}))
    found(engine, begun(engine))
    [run] = engine.work(FAILURE)
    assert run.files == ("/in/a.txt",)
    assert engine.state(engine.rows()[1].pk) == ("PREPARING", "waiting_for_file")


def test_its_wait_moves_with_its_route_and_holds_up_no_maintenance(engine, configure):
    configure(ha_enabled=True)
    Executor.objects.update(name="first")
    other = presence.register(
        uuid.uuid4(), uuid.uuid4(), earlier=EarlierBoots(), limits=Limits(4, 4), handlers=HANDLERS
    )
    for_ever = database_now() + timedelta(days=1)
    Executor.objects.update(consuming=True, responsive_until=for_ever, alive_until=for_ever)
    Executor.objects.filter(pk=other.executor_id).update(name="second")
    keys = {"tags": ["A", "B"], "fallback_to_primary": False}
    waits = {"approval": APPROVAL, "file": FILE, "found": FILE}
    engine.apply(
        *(job(k, wait_for=one, **keys) for k, one in waits.items()), tags={"A": "first", "B": "second"}
    )
    ids = [begun(engine, name) for name in waits]
    found(engine, ids[2])

    def into_maintenance(name):
        Executor.objects.filter(name=name).update(maintenance=True)
        assert runs_left.count(Executor.objects.get(name=name)) == 0
        rerouting.reroute(database_now())
        assert claim_for(other) == []
        return [(engine.state(key)[1], engine.row(key).watcher_id) for key in ids]

    reasons = ["waiting_for_approval", "waiting_for_file", "waiting_for_file"]
    assert into_maintenance("first") == [(reason, other.executor_id) for reason in reasons]
    assert into_maintenance("second") == [
        ("waiting_for_approval", None),
        *[("waiting_for_executor", None)] * 2,
    ]
    assert engine.scheduler.approve(ids[0]).reason_code == "waiting_for_executor"


@pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's statistics")
@pytest.mark.exhaustive
def test_a_claim_reads_none_of_them(engine):
    plan_as_a_dispatcher()
    engine.apply(job("a", wait_for=APPROVAL, overlap="allow"), job("b", overlap="allow"))
    for _ in range(200):
        engine.run("a")
    assert claim_for(engine.boot, Room(16, 16, 16)) == []
    assert Execution.objects.filter(gate="wait:approval").count() == 200
    fetched = "SELECT pg_stat_get_xact_tuples_fetched('execution_waiting'::regclass)"
    key, claimer, [(before,)] = engine.run("b"), Claimer(engine.boot), sql.run(fetched, prepare=False)
    claimer.backlog.survey_if_due()
    assert [run.id for run in claimer.claim(ONE_PLACE)] == [key]
    assert 0 < sql.run(fetched, prepare=False)[0][0] - before < 10

"""The dispatcher and its neighbours, stepped by hand. The runners are sockets that the test answers on."""

import math
import signal
import socket
import time
import uuid
from contextlib import suppress
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import psutil
import psycopg
import pytest
from django.db import DataError, IntegrityError, OperationalError, connection
from django.db.models.functions import Now

from executors import primaries
from executors.boot_lock import EarlierBoots
from executors.limits import Limits
from orchestration import transitions, wakes
from orchestration.completion import chains, finishing, output
from orchestration.housekeeping import recovery
from orchestration.models import Execution
from orchestration.running import process_tree
from orchestration.running.output import Chunk, Report
from orchestration.runtime import sql
from orchestration.runtime.pacing import Pace
from orchestration.scheduling import rerouting
from orchestration.scheduling.firing import LEAD
from orchestration.states import ISOLATED, Outcome, Reason, Status
from orchestration.worker import broker, messages, watchdog
from orchestration.worker.active_run import Runner
from orchestration.worker.channel import Channel
from orchestration.worker.dispatcher import Dispatcher
from orchestration.worker.finishing_boots import FinishingBoots
from orchestration.worker.housekeeper import Housekeeper
from orchestration.worker.lease import Lease
from orchestration.worker.reconciler import Reconciler
from orchestration.worker.runners import MOST_BEGINNING, Runners
from tests.support.engine import FAILURE, SUCCESS, job
from tests.support.processes import Process
from tests.support.waiting import wait_until

on_postgres = pytest.mark.skipif(connection.vendor != "postgresql", reason="needs row locks or constraints")


class Rig:
    """Everything of a worker's main process but its pool, which has an event loop and no process."""

    def __init__(self, engine):
        self.sent, self.wanted = [], []
        self._sockets = socket.socketpair()
        self.loop = Runner(Channel(self._sockets[0]), None, psutil.Process())
        self.loop.signal = lambda *_: None
        pool = SimpleNamespace(
            event_loop=self.loop,
            idle=0,
            sessions=set(),
            possible_growth=lambda: 8,
            grow=self.wanted.append,
            send=lambda runner, message: self.sent.append(message),
            end_reservation=lambda runs: None,
            give_back=lambda runner: None,
        )
        self.lease = Lease.create(margin=1)
        self.lease.renew(math.inf)
        self.runners = Runners(pool, Limits(100, 8), self.lease, {})
        lifeline = SimpleNamespace(note_sessions=lambda _: None, restart_if_dead=lambda: None)
        self.watchdog = watchdog.Watchdog(engine.boot.id, self.runners, self.lease, lifeline)
        self.reconciler = Reconciler(engine.boot, self.runners, self.watchdog)
        others = FinishingBoots(SimpleNamespace(earlier_boots=EarlierBoots), self.runners)
        self.dispatcher = Dispatcher(engine.boot, self.runners, self.lease, self.reconciler, others)
        backlog = self.dispatcher._claimer.backlog
        for lane in (backlog.pool, backlog.loop):  # Or after one slow search, steps would claim nothing.
            lane.pace = Pace(lane.pace.factor, longest_rest=0)

    def settle(self):
        """Steps until nothing more can start. Gives the runs that it has started meanwhile."""
        self.dispatcher.wake()
        for _ in range(20):
            self.dispatcher.step()
        starts = [message for message in self.sent if isinstance(message, messages.Start)]
        self.sent[:] = [message for message in self.sent if message not in starts]
        return starts

    def step_until(self, condition):
        return wait_until(lambda: (self.dispatcher.step(), condition())[1], interval=0.01)

    def say(self, message):
        self.runners._handle(self.loop, message)

    def end(self, start, outcome=SUCCESS, text=None):
        if text:
            self.say(messages.Printed(start.key, Report([Chunk(0, text)], range(0), None)))
        self.say(messages.Ended(start.key, outcome, time.monotonic()))

    def close(self):
        for end in self._sockets:
            end.close()
        connection.close()  # It has the dispatcher's planner settings.


@pytest.fixture
def engine(committing_engine):
    return committing_engine


@pytest.fixture
def rig(engine):
    rig = Rig(engine)
    yield rig
    rig.close()


def statuses(engine):
    return [row.status for row in engine.rows()]


def test_python_runs_that_wait_for_a_process_hold_up_no_command(engine, rig):
    engine.apply(job("python", python="known", overlap="allow"), job("command"))
    for name in ["python"] * 70 + ["command"]:
        engine.run(name)
    assert [start.run.job_name for start in rig.settle()] == ["command"]
    assert max(rig.wanted) >= 8


def test_a_command_that_becomes_a_python_job_before_its_gates_waits_for_a_process(engine, rig):
    engine.apply(job("a", semaphores=["s"]), semaphores={"s": 1})
    engine.run("a")
    rig.step_until(lambda: rig.dispatcher._claimer._to_judge)
    engine.apply(job("a", python="known", semaphores=["s"]))
    assert not rig.settle()
    assert statuses(engine) == ["PREPARING"]
    assert any(rig.wanted)


def test_the_event_loop_is_handed_only_what_it_can_begin(engine, rig):
    engine.apply(job("a", overlap="allow"))
    for _ in range(120):
        engine.run("a")
    starts = rig.settle()
    assert len(starts) == statuses(engine).count("RUNNING") == MOST_BEGINNING
    for start in starts:
        rig.say(messages.Began(start.key, None))
    rig.settle()
    assert statuses(engine).count("RUNNING") == 100


def test_it_finds_work_with_no_wake_and_sets_its_timer_for_a_delayed_retry(engine, rig, monkeypatch):
    engine.apply(job("a", retries={"attempts": 2, "delay": "1h"}))
    rig.settle()
    engine.run("a")
    [first] = rig.step_until(lambda: list(rig.sent))
    rig.end(first, FAILURE)
    rig.step_until(lambda: len(engine.rows()) == 2)

    monkeypatch.setattr("orchestration.claiming.backlog.SURVEY_EVERY", 7200)
    rig.dispatcher.wake()
    backlog = rig.dispatcher._claimer.backlog
    rig.step_until(lambda: backlog.seconds_to_next_look() > 3000)
    retry = engine.rows()[1]
    delay = (retry.due_at - retry.prepared_at).total_seconds()
    assert (backlog.seconds_to_next_look() <= delay, len(rig.sent)) == (True, 1)

    engine.age(retry.pk, delay - 0.5)
    rig.dispatcher.wake()
    rig.step_until(lambda: len(rig.sent) == 2)
    assert engine.rows()[1].started_at >= engine.rows()[1].due_at


def test_searches_rest_longer_only_while_the_backlog_is_long(engine, rig, monkeypatch):
    def factors_after_a_survey():
        backlog._survey_at = backlog._survey_pace.rested_at = 0
        assert backlog.survey_if_due()
        return [pace.factor for pace in (backlog.pool.pace, backlog.loop.pace, backlog._survey_pace)]

    backlog = rig.dispatcher._claimer.backlog
    monkeypatch.setattr("orchestration.claiming.backlog.LONG_BACKLOG", 1)
    engine.apply(job("a", overlap="allow"))
    engine.run("a")
    usual = factors_after_a_survey()
    engine.run("a")
    assert min(factors_after_a_survey()) > max(usual)
    engine.claim()
    assert factors_after_a_survey() == usual


def test_a_row_that_was_made_ahead_starts_when_due_while_the_survey_rests(engine, rig):
    engine.apply(job("a"))
    rig.settle()
    rig.dispatcher._claimer.backlog._survey_pace.rested_at = math.inf
    Execution.objects.filter(pk=engine.run("a")).update(due_at=Now() + timedelta(seconds=LEAD))
    rig.dispatcher.wake()
    rig.step_until(lambda: rig.sent)
    assert engine.rows()[0].started_at >= engine.rows()[0].due_at


def test_a_later_wake_does_not_make_it_forget_when_a_row_is_due(engine, rig):
    engine.apply(job("a"))
    rig.settle()
    backlog = rig.dispatcher._claimer.backlog
    row = Execution.objects.filter(pk=engine.run("a"))
    while backlog._next_due_at == math.inf:  # Again, if the row was due before the survey came to it.
        row.update(due_at=Now() + timedelta(seconds=0.5))
        backlog._survey_at = backlog._survey_pace.rested_at = 0
        assert backlog.survey_if_due()
    backlog._survey_pace.rested_at = math.inf
    for lane in (backlog.pool, backlog.loop):
        lane.pace.rested_at = time.monotonic() + 600
    # After a slow survey the timer is early. The next survey would mend that, but there is none here.
    row.update(due_at=Now())
    timer = backlog._next_due_at

    rig.dispatcher.wake()

    rig.step_until(lambda: rig.sent)
    assert time.monotonic() >= timer


def test_a_result_and_output_never_reach_a_row_that_was_given_the_same_id(engine, rig):
    engine.apply(job("a"))
    key = engine.run("a")
    [start] = rig.settle()
    Execution.objects.filter(pk=key).update(claim_token=1, boot_id=uuid.uuid4())
    rig.end(start, text="another company's")
    rig.step_until(lambda: not rig.runners.active)
    assert (statuses(engine), engine.scheduler.logs(key)) == (["RUNNING"], "")


def test_a_claim_that_outlasted_its_lease_starts_only_what_is_still_ours(engine, rig, monkeypatch):
    engine.apply(job("given-up"), job("kept"))
    given_up, _ = engine.run("given-up"), engine.run("kept")
    claim = rig.dispatcher._claimer.claim

    def frozen_after_the_claim(room):
        if runs := claim(room):
            recovery.close(engine.row(given_up), Outcome(Status.UNABLE_TO_DETERMINE, Reason.EXECUTOR_OFFLINE))
            monkeypatch.setattr(
                "orchestration.worker.dispatcher.time", SimpleNamespace(monotonic=lambda: 1e12)
            )
        return runs

    rig.lease.renew(time.monotonic() + 1000)
    monkeypatch.setattr(rig.dispatcher._claimer, "claim", frozen_after_the_claim)
    assert [start.run.job_name for start in rig.settle()] == ["kept"]


def test_a_stop_that_comes_after_the_end_changes_nothing(engine, rig):
    engine.apply(job("a"))
    engine.run("a")
    [start] = rig.settle()
    ended = messages.Ended(start.key, SUCCESS, time.monotonic())
    rig.watchdog.stop(rig.runners.active[start.key], ISOLATED)
    rig.say(ended)
    rig.step_until(lambda: statuses(engine) == ["SUCCESS"])


def test_a_process_that_cannot_be_killed_keeps_the_gates_shut_and_is_named(
    engine, rig, monkeypatch, tmp_path, configure, caplog
):
    configure(stop_grace=0)
    monkeypatch.setattr(watchdog, "_UNKILLABLE_AFTER", 0)
    monkeypatch.setattr(process_tree, "send", lambda *_: None)  # As when the process is another user's.
    engine.apply(job("a", overlap="queue"))
    key, following = engine.run("a"), engine.run("a")
    [start] = rig.settle()
    child = Process(["sleep", "600"], tmp_path / "log")
    try:
        rig.say(messages.Began(start.key, child.pid))
        engine.scheduler.stop(key)
        rig.step_until(lambda: rig.sent)
        rig.end(start, FAILURE)
        rig.step_until(lambda: rig.watchdog.step() and engine.state(key) == ("RUNNING", "unkillable"))
        assert f"sleep ({child.pid})" in engine.scheduler.execution(key).reason
        assert "execution.unkillable" in caplog.text
        assert engine.state(following) == ("PREPARING", "waiting_for_previous")
    finally:
        child.close()
    rig.step_until(lambda: rig.watchdog.step() and engine.state(following)[0] == "RUNNING")
    assert engine.state(key) == ("INTERRUPTED", "stopped")


def test_a_slow_search_for_its_processes_costs_a_run_none_of_its_grace(engine, rig, tmp_path, configure):
    configure(stop_grace=600)
    engine.apply(job("a"))
    engine.run("a")
    [start] = rig.settle()
    child = Process(["sleep", "600"], tmp_path / "log")
    try:
        rig.say(messages.Began(start.key, child.pid))
        active = rig.runners.active[start.key]
        rig.watchdog.stop(active, Outcome(Status.INTERRUPTED, Reason.STOPPED))
        active.stopping.force_at -= 601  # As if the search were to take that long.
        active.stopping.acknowledged = True
        rig.watchdog.step()
        assert child.wait() == -signal.SIGTERM
    finally:
        child.close()


def test_what_the_database_can_never_store_is_stored_in_a_plainer_form(engine, rig, monkeypatch):
    def refusing(store):
        def in_latin_1(*arguments):
            if "✓" in repr(arguments):
                raise DataError("no equivalent in LATIN1")
            return store(*arguments)

        return in_latin_1

    monkeypatch.setattr(output, "store", refusing(output.store))
    monkeypatch.setattr(finishing, "report", refusing(finishing.report))
    engine.apply(job("odd", retries={"attempts": 2, "delay": "1h"}), job("plain"))
    odd, plain = engine.run("odd"), engine.run("plain")
    first, second = rig.settle()
    rig.end(first, Outcome(Status.FAIL, Reason.RAISED, {"error": "not ✓"}), text="done ✓")
    rig.end(second, text="ação")
    rig.step_until(lambda: not rig.runners.active)
    assert [engine.scheduler.logs(key) for key in (odd, plain)] == ["done ?", "ação"]
    assert engine.scheduler.execution(odd).reason == "Raised not ?"
    assert [row.attempt for row in engine.rows("odd")] == [1, 2]


def test_a_success_is_stored_even_if_what_follows_it_never_can_be(engine, rig, monkeypatch, caplog):
    monkeypatch.setattr(chains, "count_success", lambda *_: 1 / 0)
    engine.apply(job("a"), job("b", after=["a"]))
    engine.run("a")
    rig.end(*rig.settle())
    rig.step_until(lambda: statuses(engine) == ["SUCCESS"])
    assert "result.not_stored" in caplog.text


@on_postgres
def test_a_row_that_someone_keeps_locked_holds_up_no_other_and_keeps_its_duration(engine, rig):
    engine.apply(job("held"), job("free"), job("gated", semaphores=["s"]), job("late"), semaphores={"s": 1})
    held, free = engine.run("held"), engine.run("free")
    starts = rig.settle()
    with psycopg.connect(**connection.get_connection_params()) as holder:
        holder.execute("SELECT FROM orchestration_execution WHERE id = %s FOR UPDATE", [held])
        holder.execute("SELECT FROM triggers_semaphore FOR UPDATE")
        for start in starts:
            rig.end(start)
        gated, late = engine.run("gated"), engine.run("late")
        rig.step_until(lambda: (engine.row(free).status, engine.row(late).status) == ("SUCCESS", "RUNNING"))
    rig.step_until(lambda: (engine.row(held).status, engine.row(gated).status) == ("SUCCESS", "RUNNING"))
    assert engine.row(held).finished_at < engine.row(late).started_at


def line_of_two(engine, rig):
    """The start of the first, and the id of the one that waits for its semaphore."""
    engine.apply(job("a", semaphores=["s"], overlap="allow", when_full="wait"), semaphores={"s": 1})
    _, second = engine.run("a"), engine.run("a")
    [start] = rig.settle()
    return start, second


@on_postgres
def test_one_commit_stores_a_success_and_starts_the_next_holder(engine, rig):
    start, second = line_of_two(engine, rig)
    rig.end(start)
    assert [start.run.id for start in rig.settle()] == [second]
    assert statuses(engine) == ["SUCCESS", "RUNNING"]
    assert len(sql.run("SELECT DISTINCT xmin::text FROM orchestration_execution", prepare=False)) == 1


def more_than_there_are_places(engine, rig):
    """The starts of those that have a place."""
    rig.runners._limits = Limits(3, 3)
    engine.apply(job("a", overlap="allow"))
    for _ in range(5):
        engine.run("a")
    return rig.settle()


@on_postgres
def test_one_commit_stores_successes_and_fills_their_places(engine, rig):
    first, second, _ = more_than_there_are_places(engine, rig)
    rig.end(first)
    rig.end(second, FAILURE)
    seen = []
    # Read at the start: later in a slow step, the reconciler closes these runs, which no runner was given.
    read_commits = partial(
        sql.run, "SELECT xmin::text FROM orchestration_execution ORDER BY id", prepare=False
    )
    rig.runners.start = lambda runs, **_: seen.append((statuses(engine), read_commits()))
    rig.dispatcher.step()
    at_the_start, commits = seen[0]
    assert at_the_start == ["SUCCESS", "RUNNING", "RUNNING", "RUNNING", "PREPARING"]
    assert commits[0] == commits[3]


def test_successes_are_stored_although_the_claim_beside_them_fails(engine, rig, monkeypatch):
    def start(*_):
        raise IntegrityError

    starts = more_than_there_are_places(engine, rig)
    with monkeypatch.context() as patch:
        patch.setattr(transitions, "start", start)
        for one in starts:
            rig.end(one)
        assert not rig.settle()
    assert statuses(engine) == ["SUCCESS"] * 3 + ["PREPARING"] * 2
    assert len(rig.settle()) == 2


@on_postgres
def test_a_success_is_stored_although_its_semaphore_is_locked(engine, rig):
    start, second = line_of_two(engine, rig)
    with psycopg.connect(**connection.get_connection_params()) as holder:
        holder.execute("SELECT FROM triggers_semaphore FOR UPDATE")
        rig.end(start)
        assert not rig.settle()
        assert statuses(engine) == ["SUCCESS", "PREPARING"]
    rig.step_until(lambda: engine.row(second).status == "RUNNING")


def test_a_draining_worker_hands_no_place_on(engine, rig):
    start, _ = line_of_two(engine, rig)
    rig.dispatcher.draining = True
    rig.end(start)
    assert not rig.settle()
    assert statuses(engine) == ["SUCCESS", "PREPARING"]


@on_postgres
def test_a_lost_connection_loses_no_result(engine, rig):
    engine.apply(job("a"))
    key = engine.run("a")
    rig.end(*rig.settle(), text="kept")
    with psycopg.connect(**connection.get_connection_params()) as other:
        other.execute("SELECT pg_terminate_backend(%s, 10000)", [connection.connection.info.backend_pid])
    with suppress(OperationalError):
        rig.dispatcher.step()
    connection.close()
    rig.step_until(lambda: statuses(engine) == ["SUCCESS"])
    assert engine.scheduler.logs(key) == "kept"


@pytest.mark.parametrize("failing", ["rerouting", "election"])
def test_a_chore_that_keeps_failing_starves_no_other(engine, monkeypatch, failing):
    engine.apply(job("lost"), job("waiting"))
    lost = engine.run("lost")
    engine.claim()
    Execution.objects.update(executor_id=0)
    engine.run("waiting")
    target = (rerouting, "reroute") if failing == "rerouting" else (primaries, "fill_vacancies")
    monkeypatch.setattr(*target, lambda *_, **__: 1 / 0)
    pinger = SimpleNamespace(watched_for=timedelta(0), just_back=False)
    Housekeeper(engine.boot, pinger, None, SimpleNamespace()).look_and_act()
    assert engine.row(lost).status == "UNABLE_TO_DETERMINE"


class TestBrokerMonitor:
    @pytest.fixture
    def monitor(self, monkeypatch):
        monkeypatch.setattr(broker, "TEST_AFTER", -1)
        return broker.BrokerMonitor(SimpleNamespace(executor_id=1, uuid=uuid.uuid4()), lambda: None)

    def reconnections(self, monitor, *, can_reconnect=True):
        asked = []
        consumer = SimpleNamespace(can_reconnect=can_reconnect, reconnect=asked.append)
        monitor.pulse(consumer)
        monitor.send()
        for _ in range(50):
            monitor.pulse(consumer)
        return len(asked)

    def test_a_wake_that_arrives_before_its_sending_returns_is_no_alarm(self, monitor, monkeypatch):
        monkeypatch.setattr(wakes, "send", lambda _: monitor.received() or True)
        assert self.reconnections(monitor) == 0

    @pytest.mark.parametrize(
        ("sent", "can_reconnect", "count"), [(True, True, 1), (False, True, 0), (True, False, 0)]
    )
    def test_one_that_was_sent_and_never_arrives_is(self, monitor, monkeypatch, sent, can_reconnect, count):
        monkeypatch.setattr(wakes, "send", lambda _: sent)
        assert self.reconnections(monitor, can_reconnect=can_reconnect) == count

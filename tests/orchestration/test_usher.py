"""The line between a pool process and the usher. A thread plays the process; the test steps the usher."""

import os
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from django.db import OperationalError, connection, connections

from orchestration.completion import finishing
from orchestration.runtime import sql
from orchestration.short_way import Answer, Ask, ShortWay
from orchestration.states import Outcome, Reason, Status
from orchestration.worker import line
from orchestration.worker.usher import Usher
from tests.support.engine import job
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no usher")

IDLE = Ask(os.getpid(), None, True, frozenset())
LOST = Outcome(Status.UNABLE_TO_DETERMINE, Reason.EXECUTOR_OFFLINE, {"executor": "a"})


@pytest.fixture
def usher(committing_engine):
    yield Usher(committing_engine.boot)
    connection.close()  # It has the usher's planner settings.


@pytest.fixture
def process():
    with ThreadPoolExecutor(1) as pool:
        yield pool
        pool.submit(connections.close_all)


def served(usher, asking):
    wait_until(lambda: usher.step() or asking.done(), interval=0.01)
    return asking.result()


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr(line, "PATIENCE", 0.2)


def test_a_run_larger_than_the_socket_arrives_whole(committing_engine, usher, process, monkeypatch):
    monkeypatch.setattr(line, "PATIENCE", 2)
    params = {"text": "é" * 10_000}
    committing_engine.apply(job("a", python="known"))
    committing_engine.run("a", params=params)
    assert served(usher, process.submit(usher.open_line().ask, IDLE)).run.params == params


@pytest.mark.parametrize("after", [[], ["a"]], ids=["alone", "with a follower"])
def test_a_process_stores_its_own_success_while_the_usher_is_frozen(committing_engine, usher, process, after):
    committing_engine.apply(job("a"), job("b"), job("c", after=after))
    first, second = committing_engine.run("a"), committing_engine.run("b")
    ended = committing_engine.claim().ended(0, 0)
    asking = process.submit(usher.open_line().ask, IDLE._replace(ended=ended))
    wait_until(lambda: committing_engine.row(first).status == "SUCCESS")
    assert served(usher, asking).run is None
    assert committing_engine.row(second).status == "PREPARING"
    assert len(committing_engine.rows("c")) == len(after)


@pytest.mark.parametrize("given_up", [False, True])
def test_a_late_answer_starts_only_a_run_that_is_still_ours(
    committing_engine, usher, process, monkeypatch, given_up
):
    committing_engine.apply(job("a"))
    key, tell = committing_engine.run("a"), line.tell

    def tell_late(end, answer):
        if given_up:
            finishing.finish(key, committing_engine.boot.id, LOST)
        tell(end, answer)

    monkeypatch.setattr(line, "tell", tell_late)
    own = usher.open_line()
    usher.step()
    monkeypatch.setattr(line, "PATIENCE", 0)
    assert (served(usher, process.submit(own.ask, IDLE)).run is None) == given_up


def test_an_interrupted_ask_leaves_no_answer_for_the_next(committing_engine, usher, process, monkeypatch):
    committing_engine.apply(job("a"), job("b"))
    committing_engine.run("a"), committing_engine.run("b")
    own = usher.open_line()
    with monkeypatch.context() as patch:
        patch.setattr(line, "_receive", lambda end: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            own.ask(IDLE)
    wait_until(lambda: usher.step() or committing_engine.rows("a")[0].started_at)
    assert served(usher, process.submit(own.ask, IDLE)).run.job_name == "b"


def test_a_row_that_someone_holds_does_not_stall_the_pool(committing_engine, usher):
    committing_engine.apply(job("a"))
    committing_engine.run("a")
    ended = committing_engine.claim().ended(0, 0)
    with psycopg.connect(**connection.get_connection_params()) as holder:
        holder.execute("SELECT FROM orchestration_execution FOR UPDATE")
        sql.keep_plans()
        assert ShortWay(committing_engine.boot).answer([IDLE._replace(ended=ended)]) == [Answer(False)]


def test_a_process_that_dies_after_asking_holds_up_nobody(committing_engine, usher, process):
    committing_engine.apply(job("a"), job("b"))
    dead = usher.open_line()
    line._send(dead._socket, (1, None, True, frozenset()))
    dead._socket.close()
    committing_engine.run("a"), committing_engine.run("b")
    assert served(usher, process.submit(usher.open_line().ask, IDLE)).run


def test_a_lost_connection_fails_one_ask_and_not_the_next(committing_engine, usher, process):
    committing_engine.apply(job("a"))
    committing_engine.run("a")
    own = usher.open_line()
    sql.keep_plans()
    with pytest.raises(OperationalError):
        sql.run("SELECT pg_terminate_backend(pg_backend_pid())", prepare=False)
    with pytest.raises(OperationalError):
        served(usher, process.submit(own.ask, IDLE))
    assert served(usher, process.submit(own.ask, IDLE)).run.job_name == "a"

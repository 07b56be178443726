"""Several processes answered by one statement, and a semaphore's place handed straight on."""

import os
import uuid

import pytest
from django.db import connection

from executors.models import Executor
from orchestration.models import Execution
from orchestration.short_way import Answer, Ask, ShortWay, together
from tests.support.engine import job
from triggers.models import Semaphore

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no short way")

WAITS = {"semaphores": ["s"], "when_full": "wait"}


def ask(pid, run=None, *, exit_code=None, claims=True):
    return Ask(pid, run and run.ended(0, exit_code), claims, frozenset())


def answers(engine, *asks):
    [group] = together(asks)
    return ShortWay(engine.boot).answer(group)


def running():
    return dict(Execution.objects.filter(status="RUNNING").values_list("job_name", "pid"))


def test_each_process_gets_its_own_run_and_no_more_are_started(engine):
    engine.apply(*map(job, "abcde"))
    for name in "abcde":
        engine.run(name)
    first, second = (answer.run for answer in answers(engine, ask(11), ask(12)))
    assert running() == {first.job_name: 11, second.job_name: 12} == {"a": 11, "b": 12}

    given = answers(engine, ask(11, first, exit_code=0), ask(12, second), ask(13))
    assert running() == {answer.run.job_name: pid for pid, answer in enumerate(given, 11)}
    assert [(row.status, row.exit_code) for row in engine.rows()[:2]] == [("SUCCESS", 0), ("SUCCESS", None)]


def test_a_success_that_takes_more_holds_up_nobody_else(engine):
    engine.apply(job("leader"), job("follower", after=["leader"]), *map(job, "abc"))
    for name in ("leader", *"abc"):
        engine.run(name)
    leader, plain = (answer.run for answer in answers(engine, ask(11), ask(12)))
    refused, served = answers(engine, ask(11, leader), ask(12, plain))
    assert (refused, served.stored) == (Answer(False), True)
    assert running() == {"leader": 11, "b": 12}


def test_two_rows_of_one_job_are_left_to_the_gates(engine):
    engine.apply(job("a"))
    engine.run("a"), engine.run("a")
    assert [(one.run, bool(one.company)) for one in answers(engine, ask(11), ask(12))] == [(None, True)] * 2
    assert running() == {}


def test_a_process_that_is_leaving_stores_its_success_and_starts_nothing(engine):
    engine.apply(*map(job, "ab"))
    engine.run("a"), engine.run("b")
    assert answers(engine, ask(os.getpid(), engine.claim(), claims=False)) == [Answer(True)]
    assert [row.status for row in engine.rows()] == ["SUCCESS", "PREPARING"]


class TestHandingOver:
    @pytest.fixture
    def holders(self, engine):
        """The runs of a and b, which fill the semaphore. Then c and d wait."""
        engine.apply(*(job(name, **WAITS) for name in "abcd"), semaphores={"s": 2})
        for name in "abcd":
            engine.run(name)
        runs = [engine.claim(), engine.claim()]
        assert engine.claim() is None
        return runs

    def test_a_place_goes_to_the_oldest_waiter(self, engine, holders):
        [answer] = answers(engine, ask(os.getpid(), holders[0]))
        assert (answer.run.job_name, answer.run.held) == ("c", holders[0].held)
        assert running().keys() == {"b", "c"}
        assert engine.claim() is None

    def test_a_lowered_limit_is_obeyed(self, engine, holders):
        Semaphore.objects.update(capacity=1)
        [answer] = answers(engine, ask(os.getpid(), holders[0]))
        assert (answer.stored, running().keys()) == (True, {"b"})

    def test_an_older_waiter_on_another_server_is_not_passed(self, engine, holders):
        other = Executor.objects.get()
        other.pk, other.uuid, other.name = None, uuid.uuid4(), "other"
        other.save()
        Execution.objects.filter(job_name="c").update(executor=other)
        [answer] = answers(engine, ask(os.getpid(), holders[0]))
        assert (answer.stored, running().keys()) == (True, {"b"})

    def test_a_waiter_that_needs_another_semaphore_too_goes_through_the_gates(self, engine, holders):
        engine.apply(job("c", semaphores=["s", "t"], when_full="wait"), semaphores={"t": 1})
        [answer] = answers(engine, ask(os.getpid(), holders[0]))
        assert (answer.run, running().keys()) == (None, {"b"})
        assert len(engine.claimer().follow(answer).held) == 2

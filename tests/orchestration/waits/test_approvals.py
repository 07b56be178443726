from datetime import timedelta

import pytest

from executors.access import Actor, Grant
from executors.clock import database_now
from executors.errors import Forbidden, Refused
from orchestration.alerts.watching import watch
from orchestration.models import AuditEntry, Delivery
from scheduler_project import Scheduler
from tests.support.engine import FAILURE, job

APPROVAL = {"approval": "operator"}
WAITING = ("PREPARING", "waiting_for_approval")


def member(engine, role):
    return Scheduler(actor=Actor(role, "api", grants={engine.scheduler._company.pk: Grant(role)}))


def waiting(engine, **keys):
    engine.apply(job("pay", **{"wait_for": APPROVAL, **keys}))
    key = engine.run("pay")
    assert engine.work() == []
    assert engine.state(key) == WAITING
    return key


def decisions():
    entries = AuditEntry.objects.filter(action__in=["execution.approved", "execution.rejected"])
    return [(one.action, one.actor, one.details["comment"]) for one in entries.order_by("id")]


def test_an_approval_lets_this_one_execution_go_and_a_second_does_nothing(engine):
    first, second = waiting(engine, overlap="allow"), engine.run("pay")
    given = member(engine, "operator").approve(first, " Conferido\r\nà mão ").wait.approval
    assert (given.decision, given.by, given.comment) == ("approved", "operator", "Conferido\nà mão")
    with pytest.raises(Refused, match=r"already been approved, by operator\. Stop it"):
        engine.scheduler.reject(first)
    assert [run.id for run in engine.work()] == [first]
    assert member(engine, "admin").approve(first, "again").wait.approval == given
    with pytest.raises(Refused, match="was approved by operator, and has ended"):
        engine.scheduler.reject(first)
    assert decisions() == [("execution.approved", "operator", "Conferido\nà mão")]
    assert engine.work() == []
    assert engine.state(second) == WAITING


def test_a_rejection_skips_it_and_alerts_nobody(engine):
    key = waiting(engine, alerts=["ops@example.com"])
    view = member(engine, "admin").reject(key, "The total is wrong.")
    assert (view.status, view.reason) == ("SKIPPED", "Rejected by admin. The total is wrong.")
    assert engine.scheduler.reject(key) == view
    with pytest.raises(Refused, match="already been rejected, by admin"):
        engine.scheduler.approve(key)
    watch(database_now())
    assert (engine.work(), len(decisions()), Delivery.objects.count()) == ([], 1, 0)


def test_only_the_role_or_a_higher_one_decides_or_finds_it_listed(engine):
    key = waiting(engine, wait_for={"approval": "Admin"})
    for decide in (Scheduler.approve, Scheduler.reject):
        with pytest.raises(Forbidden, match="needs the role admin"):
            decide(member(engine, "operator"), key)
    assert member(engine, "operator").approvals() == []
    assert [one.id for one in member(engine, "admin").approvals()] == [key]


def test_what_cannot_be_decided_is_refused(engine):
    key = waiting(engine, start_deadline="1h")
    engine.apply(job("plain"), job("gone", wait_for=APPROVAL))
    plain, gone = engine.run("plain"), engine.run("gone")
    engine.scheduler.delete("gone")
    for other in (plain, gone):
        with pytest.raises(Refused, match="waits for no approval"):
            engine.scheduler.approve(other)
    for comment in ("x" * 1001, "\0"):
        with pytest.raises(Refused, match="up to 1,000 characters"):
            engine.scheduler.approve(key, comment)
    engine.age(key, 3601)
    with pytest.raises(Refused, match="passed its start deadline"):
        engine.scheduler.approve(key)
    engine.scheduler.stop(key)
    with pytest.raises(Refused, match="it is SKIPPED"):
        engine.scheduler.approve(key)
    assert decisions() == []


def test_it_may_be_approved_before_an_executor_has_taken_it_up(engine):
    engine.apply(job("pay", wait_for=APPROVAL))
    engine.scheduler.approve(key := engine.run("pay"))
    assert [run.id for run in engine.work()] == [key]


def test_a_retry_keeps_the_approval_and_a_replay_asks_again(engine):
    engine.scheduler.approve(waiting(engine, retries={"attempts": 2, "delay": 0}))
    _, retry = engine.work(FAILURE)
    assert engine.scheduler.execution(retry.id).wait.approval.decision == "approved"
    [replay] = engine.scheduler.replay(retry.id)
    assert engine.work() == []
    assert engine.state(replay.id) == WAITING


def test_an_approval_by_another_role_than_the_job_now_asks_for_does_not_count(engine):
    member(engine, "operator").approve(key := waiting(engine))
    engine.apply(job("pay", wait_for={"approval": "admin"}))
    assert engine.work() == []
    with pytest.raises(Forbidden):
        member(engine, "operator").approve(key)


def test_each_execution_is_announced_once_with_a_link(engine, configure):
    configure(public_url="https://example.com/agenda/")
    rules = [{"to": "boss@example.com", "events": ["approval_needed"]}, "ops@example.com"]
    keys = [waiting(engine, overlap="allow", alerts=rules, start_deadline="1h") for _ in range(3)]
    engine.scheduler.approve(keys.pop())
    engine.work()
    for minutes in (0, 10):
        watch(database_now() + timedelta(minutes=minutes))
    told = list(Delivery.objects.order_by("id"))
    assert [(one.event, one.destination, one.execution_id) for one in told] == [
        ("approval_needed", "boss@example.com", key) for key in keys
    ]
    assert told[0].body.endswith(f"\nhttps://example.com/agenda/admin/c/default/executions/{keys[0]}/")

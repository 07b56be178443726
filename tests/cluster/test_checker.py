"""Each rule of the chaos checker, against a true record with one thing changed."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.cluster.chaos.checker import Record, check
from tests.cluster.evidence import Call, Closure, Evidence, Freeze, Trace


def at(seconds):
    return datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def rules(record):
    return {violation.rule for violation in check(record)}


@pytest.fixture
def record():
    """Two slots of one job, which ran one after the other on two servers."""
    rows, traces = {}, []
    for key, executor, lines in ((1, "a", [0, 10]), (2, "b", [30, 50])):
        traces.append(Trace(key, "job", at(key), 1, executor, lines, "ok"))
        rows[key] = {
            "job_name": "job",
            "scheduled_at": at(key),
            "due_at": at(key),
            "attempt": 1,
            "executor_name": executor,
            "status": "SUCCESS",
            "reason": "completed",
            "started_at": at(key),
            "finished_at": at(10),
            "previous_id": None,
            "dead_letter": False,
            "caused_by_executions": None,
        }
    return Record({"job": {}}, {"erp": 1}, {"job": (at(1), at(2.5))}, rows, traces, [])


@pytest.mark.parametrize(
    ("broken", "change"),
    [
        (set(), lambda r: None),
        ({"started twice"}, lambda r: r.traces.append(Trace(2, "job", at(2), 1, "b", [60], "ok"))),
        ({"started twice"}, lambda r: r.traces.append(Trace(2, "job", None, 1, "b", [], "ok"))),
        ({"unaccounted"}, lambda r: r.slots.update(job=(at(1), at(3)))),
        (
            set(),
            lambda r: (r.slots.update(job=(at(2), at(3))), r.jobs["job"].update(triggers=[{"every": "2s"}])),
        ),
        ({"early"}, lambda r: r.rows[2].update(started_at=at(1.99))),
        ({"overlap"}, lambda r: r.traces[0].lines.append(40)),
        ({"stuck"}, lambda r: r.rows[1].update(status="RUNNING")),
        ({"untrue"}, lambda r: r.rows[1].update(status="FAIL", dead_letter=True)),
        ({"untrue"}, lambda r: r.rows[1].update(status="SKIPPED", started_at=None)),
        ({"attempts"}, lambda r: r.rows[2].update(previous_id=1)),
        ({"dead letters"}, lambda r: r.rows[1].update(status="INTERRUPTED", reason="shutdown")),
        ({"dead letters"}, lambda r: r.rows[1].update(dead_letter=True)),
        ({"chains"}, lambda r: r.jobs.update(follower={"after": ["job"]})),
    ],
)
def test_it_names_the_rule_that_was_broken(record, broken, change):
    change(record)
    assert rules(record) == broken


@pytest.mark.parametrize(
    ("broken", "change"),
    [
        (set(), lambda r: None),
        ({"steps"}, lambda r: r.traces[0].lines.append(40)),
        ({"steps"}, lambda r: (r.rows.pop(2), r.traces.pop())),
        ({"steps"}, lambda r: r.rows[1].update(status="UNABLE_TO_DETERMINE")),
        ({"steps"}, lambda r: r.rows[3].update(status="FAIL", dead_letter=True)),
        ({"stuck"}, lambda r: r.rows[3].update(status="RUNNING", finished_at=None)),
        ({"started twice"}, lambda r: r.traces.append(Trace(2, "job/b", at(1), 1, "b", [60], "ok"))),
        ({"dead letters"}, lambda r: r.rows[2].update(dead_letter=True)),
    ],
)
def test_it_names_the_rule_that_a_run_of_steps_broke(record, broken, change):
    record.jobs["job"].update(overlap="allow", steps=[{"name": "a"}, {"name": "b", "after": ["a"]}])
    record.slots["job"] = (at(1), at(1))
    record.rows[3] = record.rows[1] | {"graph": {"steps": []}}
    for trace, step in zip(record.traces, "ab", strict=True):
        trace.job, trace.slot = f"job/{step}", at(1)
        record.rows[trace.execution].update(job_name=trace.job, scheduled_at=at(1), parent_id=3, step=step)
    change(record)
    assert rules(record) == broken


@pytest.mark.parametrize(
    ("job", "gate", "rule"),
    [
        ({}, "hold:default", "held"),
        ({"company": "acme"}, "hold:acme", "held"),
        ({}, "pause:job", "held"),
        ({"wait_for": {"file": "flag"}}, "file:flag", "waits"),
        ({"wait_for": {"check": "test -e flag"}}, "file:flag", "waits"),
    ],
)
def test_what_came_due_at_a_shut_gate_starts_only_after_it_opens(record, job, gate, rule):
    def broken(gate, shut, opening_line):
        record.closures = [Closure(gate, (at(0), at(9)), (at(shut), at(8)), opening_line)]
        return rules(record)

    record.jobs["job"].update(job)
    assert broken(gate, 1.5, 31) == {rule}
    assert broken(gate, 1.5, 29) == broken(gate, 2.5, 31) == broken(f"{gate}-other", 1.5, 31) == set()


def test_a_time_in_a_pause_needs_no_account_but_one_in_a_hold_does(record):
    record.slots.update(job=(at(1), at(3)))
    for gate, broken in (("pause:job", set()), ("hold:default", {"unaccounted"})):
        record.closures = [Closure(gate, (at(2.5), at(9)), (at(4), at(8)), 99)]
        assert rules(record) == broken


@pytest.mark.parametrize(("approvals", "broken"), [({2: 29}, set()), ({2: 31}, {"waits"}), ({}, {"waits"})])
def test_a_start_needs_an_earlier_approval(record, approvals, broken):
    record.jobs["job"].update(wait_for={"approval": "operator"})
    record.approvals = {1: -1} | approvals
    assert rules(record) == broken


@pytest.mark.parametrize(
    ("keys", "policy", "broken"),
    [
        (("k", "l"), "forbid", set()),
        (("", ""), "forbid", set()),
        (("k", "k"), "allow", {"overlap"}),
        (("k", None), "forbid", {"overlap"}),
    ],
)
def test_one_offs_run_side_by_side_unless_they_share_a_key(record, keys, policy, broken):
    record.slots.clear()
    record.jobs["job"].update(overlap=policy)
    record.traces[0].lines.append(40)
    for trace, key in zip(record.traces, keys, strict=True):
        trace.slot = at(1)
        record.rows[trace.execution].update(one_off_key=key, scheduled_at=at(1))
    assert rules(record) == broken


@pytest.mark.parametrize(
    ("later_calls", "end", "is_true"),
    [
        ([], "completed", True),
        ([], "missed", False),
        ([], "cancelled", False),
        ([("scheduled", 5, 1)], "completed", False),
        ([("scheduled", 5, 1), ("maybe-scheduled", 1, 0)], "completed", True),
        ([("scheduled", 1, 7)], "completed", False),
        ([("cancelled", 0, 0)], "cancelled", True),
        ([("cancelled", 0, 0)], "completed", False),
        ([("maybe-cancelled", 0, 0)], "cancelled", True),
        ([("maybe-cancelled", 0, 0)], "completed", True),
    ],
)
def test_a_one_off_ends_as_the_client_was_last_told(record, later_calls, end, is_true):
    calls = [("scheduled", 1, 1), *later_calls]
    record.calls = [Call(answer, "job", "k", at(time), execution) for answer, time, execution in calls]
    if end != "completed":
        record.rows[1].update(status="SKIPPED", reason=end, started_at=None)
        del record.traces[0]
    assert rules(record) == (set() if is_true else {"one offs"})


def test_an_isolated_run_is_owed_its_retry(record):
    record.rows[1].update(status="INTERRUPTED", reason="isolated", dead_letter=True)
    assert rules(record) == set()
    record.jobs["job"].update(retries={"attempts": 2})
    assert rules(record) == {"attempts"}


def test_a_semaphore_may_be_full_but_not_more(record):
    record.jobs["job"].update(overlap="allow", semaphores=["erp"])
    record.traces[0].lines.append(40)
    assert rules(record) == {"semaphore"}
    record.semaphores["erp"] = 2
    assert rules(record) == set()


def test_a_shared_semaphore_counts_every_company_and_a_concurrency_one_company_with_its_steps(record):
    record.jobs.update(
        job={"company": "acme", "semaphores": ["erp"]},
        other={"company": "globex", "steps": [{"name": "a", "semaphores": ["erp"]}]},
    )
    record.traces[1].job = record.rows[2]["job_name"] = "other/a"
    record.slots.clear()
    record.companies.update(acme=1, globex=1)
    assert rules(record) == set()
    record.traces[0].lines.append(40)
    assert rules(record) == {"semaphore"}
    record.semaphores["erp"], record.jobs["other"]["company"] = 2, "acme"
    assert rules(record) == {"concurrency"}
    record.companies["acme"] = 2
    assert rules(record) == set()


@pytest.mark.parametrize(
    ("freeze", "after_the_thaw", "excused"),
    [
        (Freeze("a", 20, 35, at(2), at(12)), [40], True),
        (Freeze("b", 20, 35, at(2), at(12)), [40], False),
        (Freeze("a", 20, 35, at(2), at(3)), [40], False),
        (Freeze("a", 20, 35, at(2), at(12)), range(100, 200), False),
    ],
    ids=["given up while frozen", "another machine", "given up long after", "runs on after the thaw"],
)
def test_only_a_run_that_was_given_up_on_a_frozen_machine_is_excused(record, freeze, after_the_thaw, excused):
    record.rows[1].update(status="UNABLE_TO_DETERMINE", reason="executor_offline", dead_letter=True)
    record.traces[0].lines.extend(after_the_thaw)
    record.freezes.append(freeze)
    assert rules(record) == (set() if excused else {"overlap"})


def test_a_request_counts_as_alive_only_until_the_last_redirect_that_it_followed(tmp_path):
    evidence = Evidence(tmp_path / Evidence.NAME)
    for line in ("asked 7 1 job - 1 a", "held 7 1", "followed 7 1", "held 7 1", "asked 8 2 job - 1 b"):
        evidence.write(line)
    assert [(trace.lines, trace.ending) for trace in evidence.traces()] == [([0, 1], None), ([], None)]
    evidence.write("followed 7 1")
    evidence.write("answered 7 1 failed")
    assert evidence.traces()[0] == Trace(7, "job", None, 1, "a", [0, 1, 3], "failed")

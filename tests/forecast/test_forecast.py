import json
import uuid
from datetime import timedelta

import pytest
from click.testing import CliRunner
from django.db.models import F

from executors import companies
from executors.access import Actor, Grant
from executors.clock import database_now
from executors.models import Executor, FeatureFloor
from orchestration.forecast import loading
from orchestration.models import Execution
from scheduler_project.cli.forecast import forecast as command
from scheduler_project.facade import Scheduler
from tests.support.engine import job
from tests.support.history import took
from triggers.models import Trigger

HOURLY = {"cron": "0 * * * *"}


@pytest.fixture
def scheduler(db, configure):
    configure(ha_enabled=True, multi_tenant_enabled=True)
    now = database_now()
    later = now + timedelta(days=1)
    for name in ("server-a", "server-b"):
        Executor.objects.create(
            name=name,
            uuid=uuid.uuid4(),
            boot_id=uuid.uuid4(),
            concurrency=2,
            consuming=True,
            **dict.fromkeys(("booted_at", "pinged_at", "earlier_boots_alive_until"), now),
            **dict.fromkeys(("responsive_until", "alive_until"), later),
        )
    return Scheduler()


def soon():
    return {"at": (database_now() + timedelta(hours=2)).isoformat()}


def warned(forecast):
    return {(warning.kind, warning.name) for warning in forecast.warnings}


@pytest.mark.parametrize("days_ago", [0, 10])
def test_among_many_triggers_a_job_takes_as_long_as_its_last_run(scheduler, monkeypatch, days_ago):
    monkeypatch.setattr(loading, "_MANY_TRIGGERS", 1)
    monkeypatch.setattr(loading.durations, "before_the_failures", lambda jobs: {})  # It would find that too.
    scheduler.apply({"jobs": [job("a", soon())]})
    took("a", 90, 90, 450)
    Execution.objects.update(prepared_at=F("prepared_at") - timedelta(days=days_ago))
    found = scheduler.forecast()
    assert sum(load.average for load in found.lanes[0].timeline) * found.bucket_seconds == pytest.approx(
        450, 0.01
    )


def test_it_warns_of_a_crowded_worker_and_a_full_semaphore(scheduler):
    at = soon()
    jobs = [job(name, at, semaphores=["erp"] if name < "c" else []) for name in "abc"]
    scheduler.apply({"semaphores": {"erp": 1}, "jobs": jobs})
    took("a", 9000, 9000, 9000, 9000, 5, 100, 120, 140, 9000)
    took("b", 300)
    took("c", 200)
    found = scheduler.forecast()
    assert warned(found) == {("executor", "server-a"), ("semaphore", "erp")}
    worker = next(warning for warning in found.warnings if warning.kind == "executor")
    assert (worker.peak, worker.capacity, worker.jobs) == (3, 2, ["b", "c", "a"])
    assert [(lane.name, lane.runs) for lane in found.lanes] == [("server-a", 3), ("server-b", 0), ("erp", 2)]


def test_a_burst_of_quick_jobs_is_no_warning(scheduler):
    scheduler.apply({"jobs": [job(name, HOURLY) for name in "abcd"]})
    for name in "abcd":
        took(name, 0.05)
    found = scheduler.forecast()
    assert (found.lanes[0].peak, found.warnings, found.untimed_jobs) == (4, [], 0)


def test_spread_flattens_the_top_of_the_hour(scheduler):
    def peak(**spread):
        scheduler.apply({"jobs": [job(f"job-{number}", HOURLY | spread) for number in range(12)]})
        return scheduler.forecast().lanes[0].peak

    assert peak() == 12
    assert peak(spread="50m") <= 2


def test_without_a_server_its_jobs_move_or_are_stranded(scheduler):
    at = soon()
    jobs = [job("moves", at, tags=["B"]), job("stays", at, tags=["B"], fallback_to_primary=False)]
    scheduler.apply({"tags": {"B": "server-b"}, "jobs": [*jobs, job("follows", after=["moves"])]})
    assert [lane.runs for lane in scheduler.forecast().lanes] == [1, 2]
    found = scheduler.forecast(without="SERVER-B")
    assert [(lane.name, lane.runs) for lane in found.lanes] == [("server-a", 2), ("", 1)]
    assert [(warning.kind, warning.jobs) for warning in found.warnings] == [("stranded", ["stays"])]

    text = CliRunner().invoke(command, ["--without", "server-b"]).stdout
    assert "no executor may run stays" in text
    lanes = json.loads(CliRunner().invoke(command, ["--json", "--without", "server-b"]).stdout)
    assert [(len(lane["timeline"]), len(lane["warnings"])) for lane in lanes] == [(96, 0), (96, 1)]


def test_a_member_sees_no_load_but_their_companys(scheduler):
    at = soon()
    Scheduler("acme").apply({"company": "acme", "jobs": [job(name, at) for name in "abc"]})
    member = Scheduler(actor=Actor("ana", "api", grants={companies.resolve().pk: Grant("viewer")}))
    assert [lane.runs for lane in member.forecast().lanes] == [0, 0]
    assert sorted(scheduler.forecast().warnings[0].jobs) == ["acme/a", "acme/b", "acme/c"]


def test_paused_and_broken_triggers_ask_for_nothing(scheduler):
    scheduler.apply({"jobs": [job("paused", HOURLY, paused=True), job("broken", HOURLY)]})
    Trigger.objects.filter(job__name="broken").update(cron="not cron")
    assert [lane.runs for lane in scheduler.forecast().lanes] == [0, 0]


def test_it_says_from_when_triggers_were_left_out(scheduler, monkeypatch):
    monkeypatch.setattr("orchestration.forecast.loading.MOST_TRIGGERS", 1)
    scheduler.apply({"jobs": [job("first", {"every": "1s"}), job("second", soon())]})
    found = scheduler.forecast()
    assert (found.averaged_jobs, found.incomplete_from) == (1, scheduler.job("second").next_run)


@pytest.mark.parametrize(
    ("kind", "count", "processes", "overloaded"),
    [
        ("python", 40, 32, {"processes"}),
        ("task", 40, 32, {"processes"}),
        ("command", 200, 32, set()),
        ("command", 260, 32, {"executor"}),
        ("python", 40, None, set()),  # As version 0.1.0 registers.
    ],
)
def test_it_sees_both_limits_of_an_executor(scheduler, kind, count, processes, overloaded):
    Executor.objects.update(concurrency=256, processes=processes)
    at, names = soon(), [f"job-{number}" for number in range(count)]
    scheduler.apply({"jobs": [{"name": name, kind: "work", "triggers": [at]} for name in names]})
    for name in names:
        took(name, 600)

    assert warned(scheduler.forecast()) == {(kind, "server-a") for kind in overloaded}
    said = "the executor server-a is asked for 40 processes and has 32. Waits reach 10m."
    assert (said in CliRunner().invoke(command).stdout) == ("processes" in overloaded)


@pytest.mark.parametrize(
    ("keys", "expected", "said"),
    [
        ({}, (0, 4, 0), "4 runs would be aborted."),
        ({"when_full": "wait"}, (12, 0, 0), "Waits reach 12s."),
        ({"when_full": "wait", "start_deadline": "10s"}, (6, 0, 2), "2 runs would miss a start deadline."),
    ],
)
def test_it_says_what_a_full_semaphore_does_to_the_runs(scheduler, keys, expected, said):
    at = soon()
    jobs = [job(name, at, semaphores=["erp"], **keys) for name in "abcdef"]
    scheduler.apply({"semaphores": {"erp": 2}, "jobs": jobs})
    for name in "abcdef":
        took(name, 6)

    [full] = [warning for warning in scheduler.forecast().warnings if warning.kind == "semaphore"]

    assert (full.peak, (full.wait, full.aborted, full.skipped)) == (6, expected)
    assert said in CliRunner().invoke(command).stdout


@pytest.mark.parametrize("failures", [3, 30])
def test_quick_failures_say_nothing_of_a_jobs_duration(scheduler, failures):
    at = soon()
    scheduler.apply({"jobs": [job(name, at) for name in ("flaky", "hangs", "hopeless")]})
    took("flaky", 600)
    took("hangs", 300, status="INTERRUPTED", reason="timeout")
    for name in ("flaky", "hangs", "hopeless"):
        took(name, *[0.01] * failures, status="FAIL")

    found = scheduler.forecast()

    busy = sum(load.average for load in found.lanes[0].timeline) * found.bucket_seconds
    assert (busy, found.untimed_jobs) == (pytest.approx(901, abs=2), 1)


def test_a_slot_on_the_edge_of_a_bucket_is_in_the_one_that_it_begins(scheduler, monkeypatch):
    scheduler.apply({"jobs": [job("hourly", HOURLY | {"timezone": "UTC"})]})
    for microsecond in range(100_001, 100_009):
        now = database_now().replace(microsecond=microsecond)
        monkeypatch.setattr("scheduler_project.facade.forecast.database_now", lambda now=now: now)
        assert {load.at.minute for load in scheduler.forecast().lanes[0].timeline if load.peak} == {0}


def with_steps(scheduler, *triggers, **keys):
    FeatureFloor.objects.get_or_create(level=1)
    steps = [
        {"name": "erp", "command": "true", "tags": ["far"], "semaphores": ["erp"]},
        {"name": "bank", "command": "true"},
        {"name": "books", "command": "true", "after": ["erp", "bank"], "semaphores": ["books"]},
        {"name": "warn", "command": "true", "after": ["books"], "when": "failure"},
    ]
    scheduler.apply(
        {
            "tags": {"near": "server-a", "far": "server-b"},
            "semaphores": {"erp": 1, "books": 1, "whole": 1},
            "jobs": [
                job(
                    "closing",
                    *triggers,
                    steps=[{**one, **keys} for one in steps],
                    tags=["near"],
                    semaphores=["whole"],
                )
            ],
        }
    )


def busy(forecast):
    """By lane: its runs, and the seconds of work."""
    return {
        lane.name: (
            lane.runs,
            round(sum(load.average for load in lane.timeline) * forecast.bucket_seconds, -1),
        )
        for lane in forecast.lanes
    }


def test_each_step_is_on_its_own_executor_and_semaphores_after_those_before_it(scheduler):
    at = soon()
    with_steps(scheduler, at)
    assert scheduler.forecast().untimed_jobs == 3
    took("closing/erp", 7200, 7200)
    took("closing/bank", 900)
    took("closing/books", 1800)
    with_steps(scheduler, at, timeout="1d")
    took("closing/erp", 60)
    found = scheduler.forecast()
    assert busy(found) == {
        "server-a": (2, 2700),
        "server-b": (1, 7200),
        "erp": (1, 7200),
        "books": (1, 1800),
        "whole": (1, 9000),
    }
    starts = {lane.name: next(load.at for load in lane.timeline if load.runs) for lane in found.lanes}
    assert starts["books"] - starts["erp"] == timedelta(hours=2)
    assert (found.untimed_jobs, found.warnings) == (0, [])


def test_the_steps_of_a_frequent_job_are_a_steady_load(scheduler):
    with_steps(scheduler, {"every": "10s"})
    took("closing/erp", 4)
    took("closing/bank", 2)
    took("closing/books", 1)
    averages = {lane.name: lane.timeline[50].average for lane in scheduler.forecast().lanes}
    expected = {"server-a": 0.3, "server-b": 0.4, "erp": 0.4, "books": 0.1, "whole": 0.5}
    assert averages == pytest.approx(expected, abs=0.01)

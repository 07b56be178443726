"""A job that is applied before every server has its code."""

from datetime import timedelta

import pytest

from executors.clock import database_now
from executors.errors import Refused
from orchestration.models import Execution
from orchestration.scheduling import firing
from tests.cluster.rig import QUICK
from tests.support.remote import Remote
from tests.support.waiting import wait_until

HAS_IT = {"python": ["new"], "task": ["new"]}
NEW_CODE = """
    from scheduler_project import job
    job("new")(lambda ctx: None)
"""


def define(fleet, name="report", kind="python", **keys):
    fleet.scheduler.apply({"jobs": [{"name": name, kind: "new", "overlap": "allow", **keys}]})


@pytest.mark.parametrize("kind", ["python", "task"])
def test_every_way_of_routing_prefers_the_tag_that_has_it(fleet, kind):
    define(fleet, kind=kind, tags=["A", "GONE", "B"], triggers=[{"every": "1h"}])
    waiting = fleet.scheduler.run("report")
    assert waiting.executor == "a"
    fleet.boot("b", handlers=HAS_IT)
    fleet.settle()
    fleet.scheduler.run("report")
    fleet.scheduler.backfill("report", database_now() - timedelta(minutes=30), database_now())
    views = fleet.scheduler.history()
    assert [view.executor for view in views] == ["b"] * 3
    assert [(one.tag, one.obstacle) for one in views[0].passed_tags] == [
        ("A", "no_handler"),
        ("GONE", "unbound"),
    ]
    # What version 0.1.0 reads has only the obstacles that it knows.
    assert Execution.objects.get(pk=waiting.id).passed_tags == [["GONE", "", "unbound"]]

    [explanation] = fleet.scheduler.explain("report")
    assert (explanation.executor, "handler" in explanation.steps[0].why) == ("b", True)
    assert [(move.job, move.to) for move in fleet.scheduler.moves_without("b")] == [("report", "a")]
    assert [lane.name for lane in fleet.scheduler.forecast().lanes if lane.peak] == ["b"]


def test_firing_tells_apart_jobs_that_share_their_tags(fleet):
    fleet.boot("b", handlers=HAS_IT)
    soon = {"tags": ["A", "B"], "triggers": [{"every": "1m"}]}
    define(fleet, **soon)
    fleet.define("shell", **soon)
    firing.fire_due(database_now() + timedelta(seconds=61))
    assert {view.job: view.executor for view in fleet.scheduler.history()} == {"report": "b", "shell": "a"}


@pytest.mark.parametrize(
    ("keys", "handlers", "executor"),
    [
        ({"tags": ["A"]}, HAS_IT, "c"),
        ({"tags": ["A"], "fallback_to_primary": False}, HAS_IT, "a"),
        ({"tags": ["A", "C"]}, HAS_IT | {"owners": {"new": "acme"}}, "a"),
        ({"tags": ["A"]}, None, "a"),
        ({}, None, "c"),
    ],
    ids=["the primary", "no fallback", "another company's", "only one that is not entitled", "no tags"],
)
def test_it_goes_only_where_it_is_entitled_to(fleet, keys, handlers, executor):
    define(fleet, **keys)
    fleet.boot("b", handlers=HAS_IT)
    fleet.boot("c", handlers=handlers)
    fleet.scheduler.make_primary("c")
    assert fleet.scheduler.run("report").executor == executor


def test_a_bulk_replay_takes_the_oldest_of_that_kind_and_passes_over_a_deleted_job(fleet):
    scheduler = fleet.scheduler
    for name in ("report", "deleted"):
        define(fleet, name, tags=["A"])
    gone, first, second, failed = (scheduler.run(name).id for name in ("deleted", *["report"] * 3))
    assert fleet.claim("a") is None
    Execution.objects.filter(pk=failed).update(status="FAIL")
    scheduler.delete("deleted")
    with pytest.raises(Refused, match="Did you mean 'NO_JOBINFO'"):
        scheduler.replay_dead_letters(status="nojobinfo")

    done = scheduler.replay_dead_letters(status="no_jobinfo", limit=1)
    assert (done.replayed, done.passed_over, done.remaining) == (1, 1, 1)
    assert {view.id for view in scheduler.dead_letters()} == {gone, second, failed}
    assert scheduler.replay_dead_letters("report").replayed == 2
    assert [view.previous for view in scheduler.history(status="PREPARING")] == [failed, second, first]


def test_what_found_no_handler_is_replayed_on_the_first_server_to_get_the_code(make_cluster):
    cluster = make_cluster(2, links=False, **QUICK)
    a, b = cluster.servers
    cluster.site.write("new_code.py", NEW_CODE)
    a.site.wait_for_worker(a.site.start("worker"))
    with Remote(cluster.site) as scheduler:
        scheduler.apply({"jobs": [{"name": "report", "python": "new", "tags": ["A", "B"]}]})
        scheduler.bind_tag("A", a.name)
        assert {scheduler.when(scheduler.run("report").id).status for _ in range(3)} == {"NO_JOBINFO"}

        b.site.wait_for_worker(b.site.start("worker", AGENDA_JOB_MODULES="new_code"))
        scheduler.bind_tag("B", b.name)
        wait_until(lambda: cluster.available() == {a.name, b.name})
        said = cluster.site.cli("dead-letters", "replay", "--status", "NO_JOBINFO").stdout
        assert said == "Replayed 3 dead letters.\n"
        wait_until(lambda: len(cluster.history("report", status="SUCCESS", executor_name=b.name)) == 3)
        assert scheduler.dead_letters() == []

import pytest

from executors.clock import database_now
from orchestration.models import Execution
from orchestration.scheduling import rerouting


def place(execution):
    return Execution.objects.values_list("executor_name", "tag", "routing").get(pk=execution.id)


def test_a_waiting_row_goes_down_its_tags_to_the_primary_and_back(fleet):
    fleet.define("sync", tags=["C", "B"])
    waiting = fleet.scheduler.run("sync")
    assert place(waiting) == ("c", "C", "tag")
    for name, expected in [
        ("c", ("b", "B", "tag")),
        ("b", ("a", "", "fallback")),
        ("a", ("", "", "nowhere")),
    ]:
        fleet.silence(name, 1000)
        fleet.settle()
        assert place(waiting) == expected
    fleet.ping("c")
    fleet.settle()
    assert place(waiting) == ("c", "C", "tag")
    assert rerouting.reroute(database_now()) == 0


def test_without_the_fallback_it_waits_for_its_own_tags(fleet):
    fleet.define("sync", tags=["B"], fallback_to_primary=False)
    waiting = fleet.scheduler.run("sync")
    fleet.ping("b", consuming=False)
    fleet.settle()
    assert place(waiting) == ("", "", "nowhere")
    assert [fleet.claim(name) for name in "abc"] == [None] * 3
    fleet.ping("b")
    fleet.settle()
    assert fleet.claim("b").id == waiting.id


def test_maintenance_moves_what_waits_and_leaves_what_runs(fleet):
    fleet.define("sync", tags=["B", "C"], overlap="allow")
    running, waiting = fleet.scheduler.run("sync"), fleet.scheduler.run("sync")
    assert fleet.claim("b").id == running.id
    fleet.scheduler.maintenance("b")
    assert (place(running)[0], place(waiting)[0]) == ("b", "c")
    fleet.boot("b")
    assert [view.status for view in fleet.scheduler.executors()] == ["ONLINE", "MAINTENANCE", "ONLINE"]


def test_a_row_follows_a_tag_that_is_moved_or_deleted_and_a_job_that_is_edited(fleet):
    fleet.define("sync", tags=["B"])
    waiting = fleet.scheduler.run("sync")
    fleet.scheduler.bind_tag(" b ", "C")
    assert place(waiting) == ("c", "B", "tag")
    fleet.scheduler.delete_tag("B")
    assert place(waiting) == ("a", "", "fallback")
    fleet.define("sync", tags=["C"])
    fleet.settle()
    assert place(waiting) == ("c", "C", "tag")


def test_an_executor_that_stops_serving_a_company_loses_its_rows(fleet):
    fleet.define("sync", tags=["B", "C"])
    waiting = fleet.scheduler.run("sync")
    fleet.boot("b", companies=("acme",))
    fleet.settle()
    assert place(waiting) == ("c", "C", "tag")


@pytest.mark.parametrize("state", ["unresponsive", "draining", "superseded"])
def test_an_executor_that_may_not_work_claims_nothing_even_before_its_rows_are_moved(fleet, state):
    fleet.define("sync", tags=["B"])
    fleet.scheduler.run("sync")
    boot = fleet.boots["b"]
    if state == "superseded":
        fleet.boot("b")
        fleet.boots["b"] = boot
    else:
        fleet.ping("b", draining=state == "draining")
        fleet.silence("b", 1000 if state == "unresponsive" else 0)
    assert fleet.claim("b") is None


def test_a_row_whose_job_is_gone_is_closed_although_no_executor_is_there(fleet):
    fleet.define("sync", tags=["X"], fallback_to_primary=False)
    waiting = fleet.scheduler.run("sync")
    fleet.scheduler.apply({"jobs": [{"name": "other", "command": "true"}]}, prune=True)
    fleet.settle()
    assert fleet.scheduler.execution(waiting.id).status == "NO_JOBINFO"

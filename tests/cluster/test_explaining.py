import itertools

import pytest

from executors.errors import NotFound
from orchestration.models import Execution


def test_it_says_why_tag_by_tag(fleet):
    fleet.define("sync", tags=["X", "A", "B", "C"], triggers=[{"every": "1h", "name": "own", "tags": ["C"]}])
    fleet.scheduler.maintenance("a")
    for_the_job, for_the_trigger = fleet.scheduler.explain("sync")
    assert [(step.tag, step.executor, step.chosen, step.why) for step in for_the_job.steps] == [
        ("X", None, False, "not bound to an executor"),
        ("A", "a", False, "its executor is in maintenance"),
        ("B", "b", True, "available"),
        ("C", "c", False, "available, but not needed"),
        (None, "b", False, "available, but not needed"),
    ]
    assert (for_the_trigger.trigger, for_the_trigger.executor) == ("own", "c")


@pytest.mark.parametrize(("gone", "chosen"), list(itertools.product("abc", [None, "c"])))
def test_what_it_foretells_without_an_executor_is_what_happens(fleet, gone, chosen):
    jobs = {"untagged": [], "one": ["A"], "two": ["B", "C"], "pinned": ["C"]}
    for name, tags in jobs.items():
        fleet.define(name, tags=tags, fallback_to_primary=name != "pinned")
        fleet.scheduler.run(name)
    if chosen:
        fleet.scheduler.make_primary(chosen)
    before = dict(Execution.objects.values_list("job_name", "executor_name"))
    foretold = {name: fleet.scheduler.explain(name, without=gone)[0].executor or "" for name in jobs}
    moves = {move.job: move.to or "" for move in fleet.scheduler.moves_without(gone)}

    fleet.silence(gone, 1000)
    fleet.settle()

    after = dict(Execution.objects.values_list("job_name", "executor_name"))
    assert foretold == after
    assert moves == {name: after[name] for name in jobs if before[name] == gone}


def test_an_unknown_executor_is_refused(fleet):
    fleet.define("sync")
    with pytest.raises(NotFound, match="agenda executors"):
        fleet.scheduler.explain("sync", without="nobody")

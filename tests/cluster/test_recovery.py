from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F

from executors import presence
from executors.clock import database_now
from executors.models import Executor
from orchestration.housekeeping import recovery
from orchestration.models import Execution
from tests.support.engine import report


def look(watched_for=10_000):
    return recovery.close_lost_runs(database_now(), watched_for=timedelta(seconds=watched_for))


def state(run):
    return Execution.objects.values_list("status", "reason").get(pk=run.id)


@pytest.fixture
def start(fleet):
    def on_b(name="sync", **keys):
        fleet.define(name, tags=["B", "C"], **keys)
        fleet.scheduler.run(name)
        return fleet.claim("b")

    return on_b


def test_a_lost_run_holds_its_gates_until_its_executor_is_offline(fleet, start):
    fleet.scheduler.apply({"semaphores": {"erp": 1}})
    run = start(semaphores=["erp"])
    fleet.define("other", tags=["C"], semaphores=["erp"], when_full="wait")
    fleet.scheduler.run("other")

    fleet.silence("b", 1000)
    second = fleet.scheduler.run("sync")
    assert (look(), fleet.claim("c")) == (0, None)
    assert state(second) == ("PARALLEL_ABORTED", "still_running")

    fleet.silence("b", 1000)
    assert look() == 1
    assert state(run) == ("UNABLE_TO_DETERMINE", "executor_offline")
    assert fleet.claim("c").job_name == "other"


def test_an_observer_condemns_nobody_before_it_has_watched_for_their_own_threshold(fleet, start, configure):
    start()
    fleet.silence("b", 5000)
    configure(offline_after=10)
    assert (look(watched_for=1999), look(watched_for=2000)) == (0, 1)


def test_a_late_result_is_a_note_and_changes_no_state(fleet, start):
    run = start()
    fleet.silence("b", 2000)
    look()
    report(run)
    row = Execution.objects.get(pk=run.id)
    assert (row.status, row.late_result[0], row.duration) == ("UNABLE_TO_DETERMINE", "SUCCESS", None)


@pytest.mark.parametrize("rerun", [True, False])
def test_a_lost_run_is_run_again_only_if_the_job_asks(fleet, start, rerun):
    run = start(rerun_if_lost=rerun)
    fleet.silence("b", 2000)
    assert (look(), look()) == (1, 0)
    again = Execution.objects.filter(previous=run.id).values_list("attempt", "executor_name", "scheduled_at")
    assert list(again) == ([(2, "c", run.scheduled_at)] if rerun else [])


def test_an_executor_that_returns_while_it_is_judged_loses_no_new_run(fleet, start):
    runs = [start("old")]
    fleet.silence("b", 2000)

    def return_after_the_first_look(execute, sql, *rest):
        result = execute(sql, *rest)
        if len(runs) == 1 and "alive_until" in sql:
            runs.append(None)
            fleet.ping("b")
            runs[1] = start("new")
        return result

    with connection.execute_wrapper(return_after_the_first_look):
        look()
    assert [state(run)[0] for run in runs] == ["UNABLE_TO_DETERMINE", "RUNNING"]


def test_after_a_restart_with_proof_the_runs_are_closed_at_once(fleet, start):
    old = start("old")
    fleet.boot("b")
    new = start("new")
    assert look(watched_for=0) == 1
    assert [state(old), state(new)[0]] == [("UNABLE_TO_DETERMINE", "executor_restarted"), "RUNNING"]


def test_a_claim_of_a_dead_boot_that_commits_after_the_restart_is_closed_too(fleet, start):
    run = start()
    fleet.boot("b")
    Execution.objects.filter(pk=run.id).update(started_at=database_now())
    assert look() == 1


def test_after_a_restart_without_proof_they_are_closed_when_the_old_boot_would_be_offline(fleet, start):
    run = start()
    Executor.objects.filter(name="b").update(responsive_until=F("pinged_at"))
    fleet.boot("b", proof=False)
    fleet.boot("b")  # Proof of the second boot's death says nothing of the first.
    assert look() == 0
    fleet.silence("b", 2000)
    fleet.ping("b")
    assert look() == 1
    assert state(run) == ("UNABLE_TO_DETERMINE", "executor_restarted")


def test_the_runs_of_an_executor_that_signed_off_or_was_removed_need_no_watching(fleet, start):
    start()
    presence.sign_off(fleet.boots["b"])
    fleet.scheduler.delete_tag("B")
    fleet.scheduler.remove_executor("b")
    assert look(watched_for=0) == 1

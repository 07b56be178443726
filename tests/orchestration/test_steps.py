"""Runs of steps, with the engine stepped by hand."""

import json
import random
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from django.db import OperationalError, connection

from executors.clock import database_now
from orchestration.claiming.backlog import Room
from orchestration.completion import step_graph
from orchestration.housekeeping import expiry, recovery, rekeying, retention, stalled_steps
from orchestration.models import Execution
from orchestration.states import Outcome, Reason, Status, StepResult
from scheduler_project import Forbidden, Refused
from tests.orchestration.waits.test_approvals import member
from tests.support.engine import FAILURE, SUCCESS, claim_for, job
from triggers.models import Job

AMPLE = Room(16, 16, 16)
LOST = Outcome(Status.UNABLE_TO_DETERMINE, Reason.PROCESS_DIED)


def step(name, *after, **keys):
    return {"name": name, "after": after, **({} if "python" in keys else {"command": "true"}), **keys}


def closing(*steps, **keys):
    return job("closing", steps=steps, **keys)


DIAMOND = (step("erp"), step("bank"), step("books", "erp", "bank"), step("send", "books"))


def returning(value):
    return SUCCESS._replace(result=StepResult(json.dumps(value)))


def claim_all(engine):
    return {run.job_name.partition("/")[2]: run for run in claim_for(engine.boot, AMPLE)}


def work(engine, **outcomes):
    """Until nothing can start. Gives the steps that ran, in their rounds."""
    rounds = []
    while runs := claim_all(engine):
        rounds.append(sorted(runs))
        for name, run in runs.items():
            engine.finish(run, outcomes.get(name, SUCCESS))
    return rounds


def states(engine, run):
    found = engine.scheduler.steps(run)
    return {one.name: one.execution and (one.execution.status, one.execution.reason_code) for one in found}


def keep_house():
    stalled_steps.advance(database_now())


def obey(engine, run):
    reason, values = engine.row(run.id).stop_request
    engine.finish(run, Outcome(Status.INTERRUPTED, Reason(reason), values))


def test_steps_run_in_their_order_and_the_run_is_on_no_executor(engine):
    engine.apply(closing(*DIAMOND), job("next", after=["closing"]))
    run = engine.run("closing")
    first = claim_all(engine)
    view = engine.scheduler.execution(run)
    assert (sorted(first), view.status, view.executor) == (["bank", "erp"], "RUNNING", None)
    assert recovery.close_lost_runs(database_now(), watched_for=timedelta(days=1)) == 0
    engine.finish(first["erp"])
    assert claim_all(engine) == {}
    engine.finish(first["bank"])
    assert work(engine) == [["books"], ["send"], [""]]
    assert engine.state(run) == ("SUCCESS", "completed")
    assert [one.id for one in engine.scheduler.history("closing")] == [run]
    [books] = engine.scheduler.history(" Closing/BOOKS")
    assert (books.job, books.parent, books.scheduled_at) == ("closing/books", run, view.scheduled_at)


def test_after_a_failure_only_the_steps_for_that_run_and_the_run_alone_is_reported(engine):
    engine.apply(
        closing(
            *DIAMOND,
            step("warn", "send", when="failure"),
            step("unneeded", "bank", when="failure"),
            step("then", "unneeded"),
            step("tidy", "send", when="always"),
        )
    )
    run = engine.run("closing")
    assert work(engine, erp=FAILURE) == [["bank", "erp"], ["tidy", "warn"]]
    keep_house()
    found = states(engine, run)
    assert found["books"] == found["send"] == ("SKIPPED", "earlier_step_failed")
    assert (found["unneeded"][1], found["then"][1]) == ("no_failure", "earlier_step_skipped")
    assert (
        engine.scheduler.history("closing/send")[0].reason == "Not run, because the step erp did not succeed."
    )
    [dead] = engine.scheduler.dead_letters()
    assert (dead.id, dead.status) == (run, "FAIL")
    assert dead.reason == "The step erp did not succeed. The command exited with code 3."
    assert [row.pk for row in engine.rows() if row.unreported and not row.parent_id] == [run]


def test_a_step_that_was_not_needed_fails_nothing(engine):
    engine.apply(closing(step("a"), step("warn", "a", when="failure")))
    run = engine.run("closing")
    assert (work(engine), engine.state(run)) == ([["a"]], ("SUCCESS", "completed"))


def test_a_step_has_its_own_retries(engine):
    engine.apply(closing(step("a", retries={"attempts": 2, "delay": "0s"}), step("b", "a")))
    run = engine.run("closing")
    engine.finish(claim_all(engine)["a"], FAILURE)
    assert work(engine) == [["a"], ["b"]]
    assert [(one.attempt, one.parent) for one in engine.scheduler.history("closing/a")] == [
        (2, run),
        (1, run),
    ]
    assert engine.state(run)[0] == "SUCCESS"


def test_a_replay_resumes_with_the_results_and_the_mended_job(engine):
    takes = {"env": {"TOTAL": {"result": "erp.total"}}}
    tidy = step("tidy", "books", when="always")
    engine.apply(closing(step("erp"), step("books", "erp", **takes), tidy, step("pay", "tidy")))
    run = engine.run("closing")
    work(engine, erp=returning({"total": 12}), books=FAILURE)
    with pytest.raises(Refused, match=f"Replay its run, execution {run}"):
        engine.scheduler.replay(engine.scheduler.history("closing/books")[0].id)
    [second] = engine.scheduler.replay(run)
    assert work(engine, books=FAILURE) == [["books"], ["tidy"]]

    engine.apply(
        closing(step("erp"), step("books", "erp", command="mended", **takes), tidy, step("pay", "tidy"))
    )
    [third] = engine.scheduler.replay(second.id)
    books = claim_all(engine)["books"]
    assert (books.target, books.options["env"]) == ("mended", {"TOTAL": "12"})
    engine.finish(books)
    assert (work(engine), engine.state(third.id)[0]) == ([["tidy"]], "SUCCESS")
    erp = engine.scheduler.steps(third.id)[0]
    assert (erp.kept, erp.execution.parent, erp.execution.result) == (True, run, {"total": 12})

    engine.scheduler.replay(third.id)  # A success has nothing to resume.
    assert list(claim_all(engine)) == ["erp"]


@pytest.mark.parametrize(("outcome", "attempts"), [(FAILURE, 2), (LOST, 1)])
def test_the_jobs_own_retries_resume_it_unless_a_step_may_have_done_its_work(engine, outcome, attempts):
    engine.apply(closing(step("a"), step("b", "a"), retries={"attempts": 2, "delay": "0s"}))
    engine.run("closing")
    assert work(engine, b=outcome) == [["a"], *[["b"]] * attempts]
    assert len(engine.rows("closing")) == attempts


def test_a_backfill_is_whole_runs_and_nothing_crosses_between_them(engine):
    steps = (step("a"), step("b", "a", env={"SLOT": {"result": "a"}}))
    engine.apply(closing(*steps, overlap="allow", triggers=[{"cron": "0 0 1 * *", "timezone": "UTC"}]))
    engine.scheduler.backfill("closing", datetime(2025, 1, 1, tzinfo=UTC), datetime(2025, 3, 1, tzinfo=UTC))
    for run in claim_for(engine.boot, AMPLE)[::-1]:
        engine.finish(run, returning(run.scheduled_at.month))
    seen = [(run.scheduled_at.month, run.options["env"]["SLOT"]) for run in claim_for(engine.boot, AMPLE)]
    assert sorted(seen) == [(1, "1"), (2, "2"), (3, "3")]


def test_inputs_fill_whole_values_and_a_result_stays_data(engine):
    engine.scheduler.set_secret("KEY", "s3cret")
    params = {"all": {"result": "a"}, "deep": [{"n": {"result": "A.list.1"}}], "key": {"param": "key"}}
    second = step("b", "a", python="known", params=params, args=[{"param": "ledger", "prefix": "x-"}])
    engine.apply(closing(step("a"), second, params={"ledger": "main", "key": {"secret": "KEY"}}))
    engine.run("closing", params={"ledger": {"result": "a"}})
    engine.finish(claim_all(engine)["a"], returning({"list": [0, {"param": "key"}]}))
    run = claim_all(engine)["b"]
    assert run.params == {
        "all": {"list": [0, {"param": "key"}]},
        "deep": [{"n": {"param": "key"}}],
        "key": "s3cret",
    }
    assert (run.options["args"], run.masked) == (['x-{"result": "a"}'], ("s3cret",))
    with pytest.raises(Refused, match=r"no parameter 'leger'. Did you mean 'ledger'\?"):
        engine.run("closing", params={"leger": "x"})


def test_a_secret_in_a_result_is_stored_encrypted_and_handed_on(engine):
    engine.apply(closing(step("a"), step("b", "a", env={"T": {"result": "a"}})))
    engine.run("closing")
    engine.finish(
        claim_all(engine)["a"], SUCCESS._replace(result=StepResult('"***"', '"s3cret"', ("s3cret",)))
    )
    run = claim_all(engine)["b"]
    assert (run.options["env"], run.masked) == ({"T": "s3cret"}, ("s3cret",))
    assert "s3cret" not in str(list(Execution.objects.values()))
    assert [one.column for one in rekeying._all_encrypted()] == ["sealed_result"]


def test_a_step_that_needs_the_result_of_a_failed_one_says_so(engine):
    engine.apply(closing(step("a"), step("tidy", "a", when="always", env={"X": {"result": "a.x"}})))
    run = engine.run("closing")
    work(engine, a=FAILURE)
    keep_house()
    assert "the step a, which did not succeed" in engine.scheduler.history("closing/tidy")[0].reason
    assert engine.scheduler.execution(run).reason_values["step"] == "a"


@pytest.mark.parametrize("text", ["a\0b", "a\ud800b"])
@pytest.mark.parametrize("place", ["env", "headers"])
def test_a_value_that_no_variable_or_header_can_hold_is_named(engine, text, place):
    values = {place: {"NOTE": {"result": "a"}}}
    keys = values if place == "env" else {"command": None, "http": {"url": "http://127.0.0.1/", **values}}
    engine.apply(closing(step("a"), step("b", "a", **keys)))
    engine.run("closing")
    assert work(engine, a=returning(text)) == [["a"]]
    assert "the value for NOTE holds a NUL" in engine.scheduler.history("closing/b")[0].reason


@pytest.mark.parametrize(("outcome", "then"), [(SUCCESS, [["send"]]), (FAILURE, [])])
def test_a_kept_step_still_orders_those_before_and_after_it(engine, outcome, then):
    engine.apply(closing(step("books"), step("send", "books")))
    run = engine.run("closing")
    work(engine, send=FAILURE)
    send = step("send", "books", env={"RATE": {"result": "rates"}})
    engine.apply(closing(step("login"), step("rates", "login"), step("books", "rates"), send))
    [again] = engine.scheduler.replay(run)
    assert work(engine, rates=outcome) == [["login"], ["rates"], *then]
    assert engine.state(again.id)[0] == outcome.status


def test_a_resumed_run_tidies_up_last(engine):
    steps = (step("a"), step("unlock", "a", when="always"), step("tell", "unlock"))
    engine.apply(closing(*steps, step("tidy", "tell", when="always")))
    run = engine.run("closing")
    work(engine, a=FAILURE)
    engine.scheduler.replay(run)
    assert work(engine) == [["a"], ["unlock"], ["tidy"]]


def test_a_step_whose_name_changed_only_in_case_is_kept(engine):
    engine.apply(closing(step("PAY"), step("b", "pay")))
    run = engine.run("closing")
    work(engine, b=FAILURE)
    engine.apply(closing(step("Pay"), step("b", "pay")))
    engine.scheduler.replay(run)
    assert work(engine) == [["b"]]


def test_a_place_is_not_kept_from_a_step_for_a_job_that_waits_for_its_run(engine):
    engine.apply(
        closing(step("a"), step("b", "a", semaphores=["y"]), semaphores=["x"]),
        job("holder", semaphores=["y"]),
        job("both", semaphores=["x", "y"], when_full="wait"),
        semaphores={"x": 1, "y": 1},
    )
    engine.run("holder")
    holder = engine.claim()
    both = engine.run("both")
    assert claim_all(engine) == {}
    run = engine.run("closing")
    first = claim_all(engine)["a"]
    engine.finish(holder)
    engine.finish(first)
    assert work(engine) == [["b"], [""]]
    assert (engine.state(run)[0], engine.state(both)[0]) == ("SUCCESS", "SUCCESS")


def test_a_secret_that_a_step_gave_up_needs_server_access_only_while_a_run_has_that_step(engine):
    engine.scheduler.set_secret("KEY", "s3cret")
    engine.apply(closing(step("a", env={"KEY": {"secret": "KEY"}})))
    engine.run("closing")
    running, admin = claim_all(engine)["a"], member(engine, "admin")
    engine.apply(closing(step("a")))
    with pytest.raises(Forbidden, match="handed to closing/a"):
        admin.set_secret("KEY", "another")
    engine.finish(running)
    admin.set_secret("KEY", "another")


@pytest.mark.parametrize("how", ["stopped", "timeout", "replaced"])
def test_a_stop_ends_every_step_and_the_gates_open_only_then(engine, how):
    steps = (step("a", semaphores=["one"]), step("b", semaphores=["one"]), step("tidy", "a", when="always"))
    engine.apply(closing(*steps, timeout="1h", overlap="replace"), semaphores={"one": 1})
    run = engine.run("closing")
    [running] = claim_all(engine).values()
    if how == "stopped":
        engine.scheduler.stop(run)
    elif how == "timeout":
        engine.age(run, 3600)
    else:
        engine.run("closing")
        assert claim_all(engine) == {}
    keep_house()
    why = "run_timed_out" if how == "timeout" else "run_stopped"
    assert states(engine, run) == {
        "a": ("RUNNING", "started"),
        "b": ("SKIPPED", why),
        "tidy": ("SKIPPED", why),
    }
    assert (engine.state(run)[0], claim_all(engine)) == ("RUNNING", {})
    obey(engine, running)
    assert (engine.state(run), engine.row(run).dead_letter) == (("INTERRUPTED", how), how == "timeout")


def test_a_step_that_ends_without_starting_fails_its_run(engine):
    engine.apply(closing(step("a"), step("b", "a", start_deadline="1m"), step("c", "b")))
    run = engine.run("closing")
    engine.finish(claim_all(engine)["a"])
    engine.age(engine.rows("closing/b")[0].pk, 120)
    expiry.skip_overdue()
    keep_house()
    assert engine.scheduler.execution(run).reason.startswith(
        "The step b did not succeed. Did not start within"
    )
    assert not Execution.objects.filter(unreported=True, parent=run).exists()


def test_the_whole_run_holds_its_overlap_and_its_semaphore(engine):
    other = job("other", semaphores=["one"], when_full="wait")
    engine.apply(closing(step("a"), step("b", "a"), semaphores=["one"]), other, semaphores={"one": 1})
    engine.run("closing")
    first = claim_all(engine)["a"]
    second = engine.run("closing")
    engine.run("other")
    engine.finish(first)
    assert work(engine) == [["b"], [""]]
    assert engine.state(second)[0] == "PARALLEL_ABORTED"


def test_a_run_keeps_its_steps_through_an_edit_and_a_rename(engine):
    engine.apply(closing(step("a"), step("b", "a", command="old", retries={"attempts": 2, "delay": "0s"})))
    run = engine.run("closing")
    first = claim_all(engine)["a"]
    engine.scheduler.save_job(
        job("month", steps=[step("c"), step("b", command="new")]), rename_from="closing"
    )
    engine.finish(first)
    for outcome in (FAILURE, SUCCESS):
        second = claim_all(engine)["b"]
        assert (second.job_name, second.target) == ("closing/b", "old")
        engine.finish(second, outcome)
    assert engine.state(run)[0] == "SUCCESS"
    engine.run("month")
    assert work(engine) == [["b", "c"]]
    assert len(engine.scheduler.history("month/b")) == 3


def test_a_run_whose_job_is_deleted_ends(engine):
    engine.apply(closing(step("a"), step("b", "a"), step("c", "b")))
    run = engine.run("closing")
    first = claim_all(engine)["a"]
    engine.scheduler.delete("closing")
    engine.finish(first)
    assert (engine.state(run), states(engine, run)["b"]) == (
        ("FAIL", "step_failed"),
        ("NO_JOBINFO", "job_deleted"),
    )


def test_steps_are_pruned_only_with_their_runs_last_attempt(engine):
    engine.apply(closing(step("a"), step("b", "a")))
    run = engine.run("closing")
    work(engine, b=FAILURE)
    [again] = engine.scheduler.replay(run)
    work(engine)
    engine.apply(closing(step("other")))
    later = database_now() + timedelta(days=365)
    Execution.objects.filter(pk=again.id).update(finished_at=later)
    assert (retention.prune(later), len(engine.rows()), Job.with_steps.count()) == (0, 5, 4)
    while retention.prune(later + timedelta(days=365)):
        pass
    assert (engine.rows(), Job.with_steps.count()) == ([], 2)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer")
def test_steps_that_end_together_start_their_join_once(committing_engine):
    engine, names = committing_engine, list("abcd")
    engine.apply(closing(*map(step, names), step("join", *names)))

    def end(run):
        together.wait()
        try:
            while engine.row(run.id).status == "RUNNING":
                with suppress(OperationalError):  # The dispatcher too tries again after a lock's timeout.
                    engine.finish(run)
        finally:
            connection.close()

    for _ in range(8):
        run, together = engine.run("closing"), threading.Barrier(len(names))
        threads = [threading.Thread(target=end, args=[one]) for one in claim_all(engine).values()]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert (work(engine), engine.state(run)[0]) == ([["join"]], "SUCCESS")


@pytest.mark.parametrize("seed", range(40))
def test_any_graph_comes_to_an_end_in_its_order_and_resumes_to_a_success(seed):
    dice, nodes = random.Random(seed), []
    for number in range(dice.randint(1, 12)):
        after = dice.sample([node["name"] for node in nodes], min(len(nodes), dice.randint(0, 3)))
        when = dice.choice(["success"] * 3 + ["always", "failure"]) if after else "success"
        nodes.append({"name": f"s{number}", "job": number, "after": after, "when": when})
    dice.shuffle(nodes)

    def play(nodes, succeeds):
        ended = {}
        while not (found := step_graph.progress(nodes, ended)).is_over:
            node = dice.choice(found.ready)
            settled = {*ended, *found.skipped}
            for one in step_graph.in_order(nodes):
                if "kept" in one and settled.issuperset(one["after"]):
                    settled.add(one["name"])
            assert node["name"] not in settled
            assert settled.issuperset(node["after"])
            ended[node["name"]] = succeeds()
        return ended

    first = {name for name, succeeded in play(nodes, lambda: dice.random() < 0.7).items() if succeeded}
    second = play(step_graph.resumed(nodes, dict.fromkeys(first, 1)), lambda: True)
    assert {*first, *second} >= play(nodes, lambda: True).keys()
    assert not [node for node in nodes if node["when"] == "success" and node["name"] in first & second.keys()]


def test_following_a_plain_execution_asks_nothing_about_steps(engine, django_assert_num_queries):
    engine.apply(job("plain"))
    key = engine.run("plain")
    engine.work()
    with django_assert_num_queries(2):
        assert list(engine.scheduler.follow(key, on_wait=print)) == []

from executors.clock import database_now
from orchestration.alerts.watching import watch
from orchestration.housekeeping import expiry, stalled_steps
from orchestration.models import Delivery
from tests.orchestration.waits.test_among_the_gates import APPROVAL, FILE, WAITING, found
from tests.support.engine import FAILURE


def closing(engine, wait_of_send=APPROVAL, **keys):
    send = {"name": "send", "command": "true", "after": ["books"], "wait_for": wait_of_send}
    tidy = {"name": "tidy", "command": "true", "after": ["send"], "when": "always"}
    steps = [{"name": "books", "command": "true"}, send | {"start_deadline": "1h"}, tidy]
    engine.apply({"name": "closing", "steps": steps, **keys})
    return engine.run("closing")


def names(runs):
    return [run.job_name.removeprefix("closing/") for run in runs]


def test_a_step_is_announced_by_its_jobs_rules_and_approved_by_itself(engine):
    rule = {"to": "boss@example.com", "events": ["approval_needed"], "language": "pt-BR"}
    run = closing(engine, wait_for=APPROVAL, alerts=[rule])
    assert (engine.work(), engine.state(run)) == ([], WAITING)
    engine.scheduler.approve(run)
    assert names(engine.work()) == ["books"]
    [send] = engine.scheduler.approvals()
    stalled_steps.advance(database_now())
    watch(database_now())
    assert Delivery.objects.get().title == f"[Agenda] closing/send #{send.id} precisa de aprovação"
    engine.scheduler.approve(send.id)
    assert (names(engine.work()), engine.state(run)[0]) == (["send", "tidy"], "SUCCESS")


def test_a_rejected_step_fails_its_run_which_only_a_replay_resumes(engine):
    run = closing(engine, retries={"attempts": 3, "delay": 0})
    engine.work()
    engine.scheduler.reject(engine.scheduler.approvals()[0].id, "Wrong ledger.")
    assert names(engine.work()) == ["tidy"]
    [ended] = engine.scheduler.attempts(run)
    assert (ended.status, ended.reason.endswith("Wrong ledger.")) == ("FAIL", True)
    engine.scheduler.replay(run)
    assert (engine.work(), [one.job for one in engine.scheduler.approvals()]) == ([], ["closing/send"])


def test_a_steps_deadline_or_a_stop_of_the_run_ends_its_wait(engine):
    late, stopped = closing(engine, overlap="allow"), engine.run("closing")
    engine.work()
    engine.scheduler.stop(stopped)
    [send] = engine.scheduler.approvals()
    engine.age(send.id, 3601)
    expiry.skip_overdue()
    stalled_steps.advance(database_now())
    engine.work()
    assert engine.scheduler.execution(late).reason.endswith("because nobody had approved it.")
    assert engine.state(stopped) == ("INTERRUPTED", "stopped")


def test_steps_get_the_whole_jobs_files_also_when_the_run_is_resumed(engine):
    run = closing(engine, None, wait_for=FILE)
    assert engine.work() == []
    found(engine, run)
    failed = engine.work(FAILURE)
    [resumed] = engine.scheduler.replay(run)
    again = engine.work()
    assert names(again) == ["books", "send", "tidy"]
    assert {one.files for one in (*failed, *again)} == {("/in/a.txt",)}
    [afresh] = engine.scheduler.replay(resumed.id)
    assert (engine.work(), engine.state(afresh.id)[1]) == ([], "waiting_for_file")

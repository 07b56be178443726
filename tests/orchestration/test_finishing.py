import threading
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection

from executors.clock import database_now
from orchestration.completion import finishing, retries
from orchestration.housekeeping import expiry, retention
from orchestration.models import Execution, OutputChunk
from orchestration.reason_wording import in_the_settings_zone
from orchestration.states import Outcome, Reason, Status
from scheduler_project import Refused
from tests.support.engine import FAILURE, SUCCESS, job

LOST = Outcome(Status.UNABLE_TO_DETERMINE, Reason.PROCESS_DIED)


def test_duration_counts_from_running_only(engine):
    engine.apply(job("a"))
    engine.age(engine.run("a"), 3600)
    [run] = engine.work()
    row = engine.row(run.id)
    assert row.duration == (row.finished_at - row.started_at).total_seconds()
    assert row.started_at - row.prepared_at >= timedelta(hours=1)


@pytest.mark.parametrize("outcome", [SUCCESS, FAILURE], ids=["in a batch", "by itself"])
def test_duration_leaves_out_the_wait_to_store_the_result(engine, outcome):
    engine.apply(job("a"))
    engine.run("a")
    run = engine.claim()
    engine.age(run.id, 69)
    run = run._replace(started_text=engine.row(run.id).started_at.isoformat())
    result = finishing.Result(run, outcome, run.claimed_at + 30)
    if not finishing.report_successes([result]):
        finishing.report(result)
    assert engine.row(run.id).duration == pytest.approx(30, abs=0.01)


def test_a_final_state_never_changes_and_a_late_result_is_a_note(engine):
    engine.apply(job("a"))
    engine.run("a")
    run = engine.claim()
    finishing.finish(finishing.claimed_row(run.id, run.token), LOST)
    engine.finish(run)
    view = engine.scheduler.execution(run.id)
    assert (view.status, view.duration) == ("UNABLE_TO_DETERMINE", None)
    assert view.late_result.startswith("SUCCESS")


def test_storing_a_result_twice_makes_one_retry(engine):
    engine.apply(job("a", retries={"attempts": 2}))
    engine.run("a")
    run = engine.claim()
    engine.finish(run, FAILURE)
    engine.finish(run, FAILURE)
    assert [(row.attempt, row.late_result) for row in engine.rows()] == [(1, None), (2, None)]


def test_retries_are_numbered_attempts_and_only_the_last_failure_is_a_dead_letter(engine):
    engine.apply(job("a", python="known", retries={"attempts": 3, "delay": "30s"}))
    engine.run("a", params={"n": 1})
    for delay in (30, 60):
        [failed] = engine.work(FAILURE)
        retry = engine.rows()[-1]
        assert (retry.previous_id, retry.params, retry.scheduled_at) == (
            failed.id,
            {"n": 1},
            failed.scheduled_at,
        )
        assert delay <= (retry.due_at - retry.prepared_at).total_seconds() <= delay * 1.2
        assert in_the_settings_zone(retry.due_at) in engine.scheduler.execution(retry.pk).reason
        engine.age(retry.pk, 100)
    engine.work(FAILURE)
    assert [(row.attempt, row.dead_letter) for row in engine.rows()] == [(1, False), (2, False), (3, True)]
    assert engine.scheduler.wait(engine.rows()[0].pk).attempt == 3
    assert [view.attempt for view in engine.scheduler.attempts(engine.rows()[1].pk)] == [1, 2, 3]


def test_back_off_has_a_ceiling_and_jitter():
    waits = {retries.back_off(30, 500) for _ in range(20)}
    assert len(waits) > 1
    assert all(3600 <= wait <= 4320 for wait in waits)


def test_a_failure_whose_retry_never_starts_is_a_dead_letter_after_all(engine):
    engine.apply(job("a", start_deadline="1m", retries={"attempts": 2, "delay": "30s"}))
    first = engine.run("a")
    engine.work(FAILURE)
    engine.age(engine.rows()[-1].pk, 200)
    expiry.skip_overdue()
    [dead] = engine.scheduler.dead_letters()
    assert dead.id == first
    assert engine.scheduler.replay(first)[0].attempt == 3
    assert engine.scheduler.dead_letters() == []


@pytest.mark.parametrize(("rerun_if_lost", "attempts"), [(False, 1), (True, 1 + retries.MOST_RERUNS)])
def test_a_lost_run_is_rerun_only_if_the_job_asks_and_not_for_ever(engine, rerun_if_lost, attempts):
    engine.apply(job("a", rerun_if_lost=rerun_if_lost))
    engine.run("a")
    assert len(engine.work(LOST)) == attempts


@pytest.mark.parametrize(
    ("reason", "rerun_if_lost", "causes", "is_dead"),
    [
        (Reason.TIMEOUT, True, ["retry"], True),
        (Reason.SHUTDOWN, False, ["retry"], True),
        (Reason.ISOLATED, False, ["retry"], True),
        (Reason.SHUTDOWN, True, ["rerun"] * (1 + retries.MOST_RERUNS), True),
        (Reason.STOPPED, True, [], False),
        (Reason.REPLACED, True, [], False),
    ],
)
def test_an_interruption_that_nobody_asked_for_is_a_failure(engine, reason, rerun_if_lost, causes, is_dead):
    engine.apply(job("a", retries={"attempts": 2, "delay": 0}, rerun_if_lost=rerun_if_lost))
    engine.run("a")
    engine.work(Outcome(Status.INTERRUPTED, reason))
    assert [row.cause for row in engine.rows()] == ["manual", *causes]
    assert [row.dead_letter for row in engine.rows()] == [False] * len(causes) + [is_dead]


def test_a_lost_run_is_not_retried_since_its_work_may_be_done(engine):
    engine.apply(job("a", retries={"attempts": 2, "delay": 0}))
    engine.run("a")
    assert len(engine.work(LOST)) == 1


def test_what_an_operator_stops_is_not_retried(engine):
    engine.apply(job("a", retries={"attempts": 3, "delay": 0}))
    engine.run("a")
    run = engine.claim()
    assert engine.scheduler.stop(run.id).stopping
    engine.finish(run, FAILURE)
    assert len(engine.rows()) == 1
    with pytest.raises(Refused, match="already ended"):
        engine.scheduler.stop(run.id)


def test_dead_letters_are_replayed_once_or_dismissed(engine):
    engine.apply(job("a", overlap="allow"))
    one, two = engine.run("a"), engine.run("a")
    engine.work(FAILURE)
    [again] = engine.scheduler.replay(one)
    assert (again.attempt, again.previous, again.cause) == (2, one, "replay")
    with pytest.raises(Refused, match="already has a next attempt"):
        engine.scheduler.replay(one, two)
    assert engine.scheduler.dismiss(one, two) == 1
    assert engine.scheduler.dead_letters() == []


def test_an_idempotency_key_starts_one_run(engine):
    engine.apply(job("a", python="known"))
    assert engine.run("a", idempotency_key="k") == engine.run("a", idempotency_key="k")
    with pytest.raises(Refused, match="other parameters"):
        engine.run("a", idempotency_key="k", params={"n": 1})


class TestChains:
    JOBS = (job("a"), job("b"), job("report", after=["a", "b"]))

    def test_it_starts_once_when_all_have_succeeded(self, engine):
        engine.apply(*self.JOBS)
        for name, outcome in (("a", SUCCESS), ("b", FAILURE), ("a", SUCCESS)):
            a = engine.run(name)
            engine.work(outcome)
        assert engine.rows("report") == []
        b = engine.run("b")
        engine.work()
        engine.run("b")
        engine.work()
        [report] = engine.rows("report")
        assert (report.status, report.cause, report.caused_by_executions) == ("SUCCESS", "chain", [a, b])

    def test_a_success_with_a_follower_is_not_stored_with_the_others(self, engine):
        engine.apply(*self.JOBS)
        engine.run("a")
        run = engine.claim()
        assert finishing.report_successes([finishing.Result(run, SUCCESS, 0)]) == []
        assert engine.state(run.id) == ("RUNNING", "started")

    def test_any_start_begins_the_count_again(self, engine):
        engine.apply(*self.JOBS)
        for name in ("a", "report", "b"):
            engine.run(name)
            engine.work()
        assert [row.cause for row in engine.rows("report")] == ["manual"]

    def test_parents_that_end_together_start_it_once(self, committing_engine):
        engine = committing_engine
        engine.apply(*self.JOBS)

        def finish(run, barrier):
            barrier.wait()
            engine.finish(run)
            connection.close()

        for rounds in range(1, 9):
            engine.run("a"), engine.run("b")
            barrier = threading.Barrier(2)
            threads = [threading.Thread(target=finish, args=(engine.claim(), barrier)) for _ in "ab"]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            engine.work()
            assert len(engine.rows("report")) == rounds


class TestBackfill:
    START, END = datetime(2021, 3, 1, tzinfo=UTC), datetime(2021, 3, 3, 6, tzinfo=UTC)
    SLOTS = tuple(datetime(2021, 3, day, 6, tzinfo=UTC) for day in (1, 2, 3))

    def test_each_slot_runs_in_turn_with_its_own_time(self, engine):
        engine.apply(job("a", {"cron": "0 6 * * *"}))
        preview = engine.scheduler.backfill("a", self.START, self.END, dry_run=True)
        assert (tuple(slot.scheduled_at for slot in preview), engine.rows()) == (self.SLOTS, [])

        engine.scheduler.backfill("a", self.START, self.END)
        assert not any(slot.will_run for slot in engine.scheduler.backfill("a", self.START, self.END))
        first = engine.claim()
        assert engine.claim() is None
        engine.finish(first, FAILURE)
        assert tuple(run.scheduled_at for run in [first, *engine.work()]) == self.SLOTS

        engine.scheduler.backfill("a", self.START, self.END, only_missing=True)
        assert [(run.scheduled_at, run.attempt) for run in engine.work()] == [(self.SLOTS[0], 2)]
        assert engine.scheduler.dead_letters() == []

    def test_an_interval_is_counted_back_from_its_anchor(self, engine):
        engine.apply(job("a", {"every": "1h"}))
        now = database_now()
        slots = engine.scheduler.backfill(
            "a", now - timedelta(minutes=150), now + timedelta(days=1), dry_run=True
        )
        assert [round((now - slot.scheduled_at) / timedelta(hours=1)) for slot in slots] == [2, 1, 0]

    @pytest.mark.parametrize(
        ("start", "end", "message"),
        [
            (START, START + timedelta(days=200), "more than 100 slots"),
            (END, START, "ends before it begins"),
            (START.replace(year=2150), END.replace(year=2150), "past slots"),
            (START.replace(year=1), END, "1971"),
        ],
    )
    def test_a_wrong_range_is_refused(self, engine, start, end, message):
        engine.apply(job("a", {"cron": "0 6 * * *"}))
        with pytest.raises(Refused, match=message):
            engine.scheduler.backfill("a", start, end)
        assert engine.rows() == []


def test_old_history_is_pruned_in_batches_but_not_what_is_live_or_dead(engine, configure, monkeypatch):
    configure(history_retention=3600)
    monkeypatch.setattr(retention, "BATCH", 2)
    engine.apply(job("a", overlap="allow"))
    old = [engine.run("a") for _ in range(3)]
    recent = engine.run("a")
    engine.work()
    dead = engine.run("a")
    engine.work(FAILURE)
    waiting = engine.run("a")
    for key in (*old, dead, waiting):
        engine.age(key, 3601)
        OutputChunk.objects.create(execution_id=key, position=0, text="x")

    assert [retention.prune(database_now()) for _ in range(3)] == [2, 1, 0]
    assert set(Execution.objects.values_list("id", flat=True)) == {recent, dead, waiting}
    assert set(OutputChunk.objects.values_list("execution_id", flat=True)) == {dead, waiting}


def test_history_pages_by_cursor_through_rows_of_one_instant(engine):
    start = database_now() - timedelta(minutes=65)
    engine.apply(*(job(f"j{n}", {"every": "1h"}) for n in range(5)), now=start)
    engine.fire()
    seen, cursor = [], None
    while page := engine.scheduler.history(limit=2, before=cursor, status="preparing "):
        seen += [view.id for view in page]
        cursor = page[-1].cursor
    assert seen == sorted((row.pk for row in engine.rows()), reverse=True)
    with pytest.raises(Refused, match="Did you mean 'FAIL'"):
        engine.scheduler.history(status="failed")

"""What a pause and a hold keep from starting, and what becomes of it afterwards."""

from datetime import timedelta

import pytest
from django.db.models import F

from executors.clock import database_now
from executors.errors import Refused
from executors.models import Boot, FeatureFloor
from orchestration.claiming.backlog import Room
from orchestration.housekeeping import expiry
from orchestration.models import Execution, Hold
from orchestration.states import Outcome, Reason, Status
from scheduler_project import Scheduler
from tests.support.engine import FAILURE, claim_for, job

HOUR = timedelta(hours=1)
LOST = Outcome(Status.UNABLE_TO_DETERMINE, Reason.PROCESS_DIED)


def fire_a_slot(engine, misfire="run_once", **keys):
    """Defines the job "a", and gives its execution for a slot that has just come due."""
    slot = database_now() - timedelta(seconds=1)
    engine.apply(job("a", {"every": "1h", "name": "hourly", "misfire": misfire}, **keys), now=slot - HOUR)
    engine.fire()
    return engine.rows("a")[-1].pk


def delay_of(engine, key):
    view = engine.scheduler.execution(key)
    return view.status, view.reason_code, view.reason_values.get("cause")


class TestPause:
    @pytest.mark.parametrize(("trigger", "reason"), [(None, "job_paused"), ("hourly", "trigger_paused")])
    def test_a_slot_that_had_fired_waits_for_the_resume(self, engine, trigger, reason):
        slot = fire_a_slot(engine)
        engine.scheduler.pause("a", trigger=trigger)
        assert engine.state(slot) == ("PREPARING", reason)  # Before any claim has looked at it.
        assert engine.work() == []
        engine.scheduler.resume("a", trigger=trigger)
        assert engine.state(slot) == ("PREPARING", "waiting_for_process")
        assert [run.id for run in engine.work()] == [slot]
        assert not FeatureFloor.objects.exists()

    @pytest.mark.parametrize(("outcome", "cause"), [(FAILURE, "retry"), (LOST, "rerun")])
    def test_it_holds_a_further_attempt_that_nobody_asked_for(self, engine, outcome, cause):
        engine.apply(job("a", paused=True, retries={"attempts": 2, "delay": 0}, rerun_if_lost=True))
        engine.run("a")
        assert len(engine.work(outcome)) == 1
        engine.scheduler.resume("a")
        assert [engine.row(run.id).cause for run in engine.work()] == [cause]

    def test_it_holds_what_a_chain_made(self, engine):
        engine.apply(job("parent"), job("a", after=["parent"]))
        engine.run("parent")
        engine.finish(engine.claim())
        engine.scheduler.pause("a")
        assert engine.work() == []
        engine.scheduler.resume("a")
        assert [run.job_name for run in engine.work()] == ["a"]

    @pytest.mark.parametrize("overlap", ["queue", "forbid", "replace"])
    def test_what_a_person_asks_for_goes_past_the_held_row(self, engine, overlap):
        slot = fire_a_slot(engine, overlap=overlap)
        engine.scheduler.pause("a")
        by_hand = engine.run("a")
        assert [run.id for run in engine.work(FAILURE)] == [by_hand]
        engine.scheduler.replay(by_hand)
        past = engine.row(slot).scheduled_at - HOUR
        engine.scheduler.backfill("a", past, past + timedelta(seconds=1))
        assert [engine.row(run.id).cause for run in engine.work()] == ["replay", "backfill"]
        assert engine.state(slot) == ("PREPARING", "job_paused")

    def test_a_trigger_that_is_paused_too_goes_on_holding(self, engine):
        slot = fire_a_slot(engine)
        engine.scheduler.pause("a", trigger="hourly")
        engine.scheduler.pause("a")
        assert engine.work() == []
        engine.scheduler.resume("a")
        assert (engine.work(), engine.state(slot)) == ([], ("PREPARING", "trigger_paused"))

    def test_a_held_row_keeps_no_place_in_a_semaphore_and_can_become_late_again(self, engine):
        needs = {"semaphores": ["erp"], "when_full": "wait"}
        engine.apply(job("holder", **needs), job("aborts", semaphores=["erp"]), semaphores={"erp": 1})
        engine.run("holder")
        holder = engine.claim()
        slot = fire_a_slot(engine, "skip", **needs)
        assert (engine.claim(), engine.state(slot)) == (None, ("PREPARING", "waiting_for_semaphore"))
        engine.scheduler.pause("a")
        engine.finish(holder)
        later = engine.run("aborts")
        running = engine.claim()
        assert (running.id, engine.claim()) == (later, None)

        engine.age(slot, 600)
        expiry.excuse_waits(database_now())
        engine.finish(running)
        engine.scheduler.resume("a")
        assert (engine.work(), delay_of(engine, slot)) == ([], ("SKIPPED", "missed", "pause"))

    @pytest.mark.parametrize(("misfire", "status"), [("skip", "SKIPPED"), ("run_once", "SUCCESS")])
    def test_the_misfire_policy_applies_when_it_ends(self, engine, misfire, status):
        slot = fire_a_slot(engine, misfire)
        engine.scheduler.pause("a")
        engine.age(slot, 600)
        expiry.skip_overdue()
        assert (engine.work(), engine.state(slot)) == ([], ("PREPARING", "job_paused"))
        engine.scheduler.resume("a")
        engine.work()
        assert engine.row(slot).status == status

    def test_a_start_deadline_passes_meanwhile(self, engine):
        slot = fire_a_slot(engine, start_deadline="5m")
        engine.scheduler.pause("a")
        engine.age(slot, 600)
        expiry.skip_overdue()
        assert delay_of(engine, slot) == ("SKIPPED", "start_deadline", "pause")


class TestHold:
    def test_nothing_of_that_company_starts_and_pauses_are_untouched(self, engine, configure):
        configure(multi_tenant_enabled=True)
        engine.scheduler.add_company("acme")
        acme = Scheduler("acme")
        engine.apply(job("a"), scheduler=acme)
        engine.apply(job("off", paused=True), job("not-deployed", python="missing"))
        slot = fire_a_slot(engine)
        engine.scheduler.hold()
        held, others = [slot, engine.run("off"), engine.run("not-deployed")], acme.run("a").id
        assert [run.id for run in engine.work()] == [others]
        assert {engine.state(key) for key in held} == {("PREPARING", "company_on_hold")}

        assert engine.scheduler.end_hold().was_on
        assert [run.id for run in engine.work()] == held[:2]
        assert [view.name for view in engine.scheduler.jobs(paused=True)] == ["off"]
        assert not engine.scheduler.end_hold().was_on
        assert [entry.action for entry in engine.scheduler.audit(limit=3)].count("company.hold_off") == 1

    def test_one_with_a_duration_ends_by_itself(self, engine):
        engine.apply(job("a"))
        state = engine.scheduler.hold(HOUR)
        assert (state.on, state.until - state.since, state) == (True, HOUR, engine.scheduler.hold_state())
        key = engine.run("a")
        assert engine.work() == []
        Hold.objects.update(ends_at=F("ends_at") - HOUR)
        assert ([run.id for run in engine.work()], engine.scheduler.hold_state().on) == ([key], False)
        assert engine.scheduler.hold().since > state.since

    @pytest.mark.parametrize(
        ("misfire", "while_on", "afterwards"),
        [
            ("skip", "missed missed company_on_hold", "missed missed missed"),
            ("run_once", "superseded superseded company_on_hold", "superseded superseded completed"),
            ("run_all", "company_on_hold " * 3, "completed " * 3),
        ],
    )
    def test_every_slot_has_its_row_and_meets_its_policy(self, engine, misfire, while_on, afterwards):
        began = database_now() - 3.5 * HOUR
        engine.apply(job("a", {"every": "1h", "misfire": misfire}), now=began)
        engine.scheduler.hold()
        for hours in (1, 2, 3):
            engine.fire(began + hours * HOUR + timedelta(seconds=1))
        assert engine.work() == []
        expiry.skip_overdue()
        assert [engine.state(row.pk)[1] for row in engine.rows()] == while_on.split()
        engine.scheduler.end_hold()
        engine.work()
        assert [row.reason for row in engine.rows()] == afterwards.split()
        assert all(row.reason_values == {"cause": "hold"} for row in engine.rows() if not row.started_at)

    @pytest.mark.parametrize("gate", [{"overlap": "queue"}, {"overlap": "allow", "semaphores": ["erp"]}])
    def test_a_long_backlog_changes_lines_in_a_few_steps(self, engine, gate, django_assert_max_num_queries):
        engine.apply(job("a", {"every": "1m"}, when_full="wait", **gate), semaphores={"erp": 1})
        engine.scheduler.hold()
        engine.scheduler.backfill("a", database_now() - HOUR, database_now())
        with django_assert_max_num_queries(60):
            assert claim_for(engine.boot) == []
            engine.scheduler.end_hold()
            assert len(claim_for(engine.boot, Room(4, 4, 4))) == 1
        assert not Execution.objects.filter(gate__startswith="hold").exists()

    def test_it_is_refused_while_an_older_server_runs(self, engine):
        Boot.objects.all().delete()
        with pytest.raises(Refused, match="A hold needs a newer version"):
            engine.scheduler.hold()
        assert not engine.scheduler.hold_state().on

    @pytest.mark.parametrize("duration", [timedelta(0), -HOUR, timedelta.max])
    def test_a_wrong_duration_is_refused(self, engine, duration):
        with pytest.raises(Refused, match="at most 366d"):
            engine.scheduler.hold(duration)

    def test_ending_it_can_skip_what_was_due_by_a_time(self, engine):
        engine.apply(job("lost", rerun_if_lost=True), job("a", overlap="allow"))
        engine.run("lost")
        lost = engine.claim()
        engine.scheduler.hold()
        earlier, later = engine.run("a"), engine.run("a")
        for key in (lost.id, earlier):
            engine.age(key, 7200)
        engine.finish(lost, LOST)
        assert engine.scheduler.end_hold(skip_until=database_now() - HOUR).skipped == 2
        assert [run.id for run in engine.work()] == [later]
        assert [view.id for view in engine.scheduler.dead_letters()] == [lost.id]

    def test_a_skip_takes_the_one_offs_that_were_due_though_no_beat_has_routed_them(self, engine):
        now = database_now()
        engine.apply(job("a"))
        engine.scheduler.hold()
        earlier, later = (engine.run("a", at=now + hours * HOUR) for hours in (1, 3))
        for key in (earlier, later):
            Execution.objects.filter(pk=key).update(due_at=engine.row(key).due_at - 3 * HOUR)
        assert engine.scheduler.end_hold(skip_until=now - HOUR).skipped == 1
        assert [engine.state(key)[0] for key in (earlier, later)] == ["SKIPPED", "PREPARING"]

    def test_a_skip_that_could_mislead_is_refused_and_the_hold_stays(self, engine):
        now = database_now()
        engine.apply(job("a", {"every": "1h"}), now=now - 2 * HOUR)
        with pytest.raises(Refused, match="not on hold"):
            engine.scheduler.end_hold(skip_until=now)
        engine.scheduler.hold()
        wrong = {now: "not been fired", now + HOUR: "still to come", now.replace(tzinfo=None): "time zone"}
        for until, message in wrong.items():
            with pytest.raises(Refused, match=message):
                engine.scheduler.end_hold(skip_until=until)
        assert engine.scheduler.hold_state().on

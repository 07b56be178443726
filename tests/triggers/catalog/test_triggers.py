from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction

from tests.support.waiting import wait_until
from tests.triggers.catalog.conftest import at, job
from triggers import catalog
from triggers.models import Job, Trigger
from triggers.specs import Invalid

HOURLY = {"cron": "0 * * * *"}


def only():
    return Trigger.objects.values_list("state", "next_fire_at").get()


def test_an_edited_trigger_waits_for_its_new_time(apply):
    apply(job({"cron": "30 13 * * *"}))
    applied = apply(job({"cron": "0 16 * * *"}))
    assert only() == ("NORMAL", at("16:00"))
    assert (applied.changes[0].keys, applied.overtaken) == (("triggers.cron",), [])


def test_a_resumed_job_does_not_make_up_for_its_pause(apply):
    apply(job(HOURLY), now=at("00:30"))
    assert catalog.set_paused(Job.objects.all(), True, at("00:55")) == []
    assert only() == ("PAUSED", None)
    assert catalog.set_paused(Job.objects.all(), False, at("01:55")) == []
    assert only() == ("NORMAL", at("02:00"))


def test_resuming_what_is_not_paused_keeps_a_due_slot(apply):
    apply(job(HOURLY))
    assert catalog.set_paused(Job.objects.all(), False, at("13:01")) == []
    assert catalog.set_trigger_paused(Trigger.objects.get(), False, at("13:01")) == []
    assert only() == ("NORMAL", at("13:00"))


def test_a_paused_trigger_stays_paused_when_its_job_resumes(apply):
    apply(job(HOURLY, paused=True))
    catalog.set_trigger_paused(Trigger.objects.get(), True, at("12:30"))
    apply(job(HOURLY, paused=False))
    assert only() == ("PAUSED", None)


@pytest.mark.parametrize(
    ("trigger", "key"),
    [
        ({"cron": "0 0 31 2 *"}, "cron"),
        ({"cron": "0 0 0 1 1 ? 2020"}, "cron"),
        ({"at": "2027-03-01T12:00"}, "at"),
        ({"every": "200ms"}, "every"),
        ({"every": 0, "paused": True}, "every"),
        ({**HOURLY, "end": "2027-02-28"}, "end"),
        ({"business_day": 5, "time": "06:00"}, "calendar"),
        ({"business_day": 28, "time": "06:00", "calendar": "week"}, "business_day"),
        ({"cron": "0 8 * * SUN", "calendar": "week"}, "calendar"),
        ({**HOURLY, "calendar": "weak"}, "calendar"),
    ],
)
def test_a_schedule_that_can_never_fire_is_refused_at_its_key(apply, trigger, key):
    with pytest.raises(Invalid) as refusal:
        apply(job(name="fine"), job(HOURLY, trigger), calendars={"week": {}})
    assert [fault.path for fault in refusal.value.faults] == [("jobs", 1, "triggers", 1, key)]
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda apply, now: apply(job({"cron": "5 * * * *"}), now=now).overtaken,
        lambda apply, now: apply(job(HOURLY, paused=True), now=now).overtaken,
        lambda apply, now: apply(job(), now=now).overtaken,
        lambda apply, now: apply(now=now, prune=True).overtaken,
        lambda apply, now: catalog.set_paused(Job.objects.all(), True, now),
        lambda apply, now: catalog.set_trigger_paused(Trigger.objects.get(), True, now),
        lambda apply, now: catalog.delete_jobs(Job.objects.all(), now),
    ],
)
def test_slots_already_due_are_handed_back_with_the_old_timetable(apply, change):
    apply(job(HOURLY))
    trigger = Trigger.objects.get()
    (overtaken,) = change(apply, at("13:00:01"))
    assert (overtaken.trigger_id, overtaken.job_name, overtaken.next_fire_at) == (
        trigger.id,
        "a",
        at("13:00"),
    )
    assert overtaken.timetable.rule.expression == "0 * * * *"


def test_an_edit_beside_the_schedule_leaves_a_due_slot_to_beat(apply):
    apply(job(HOURLY))
    applied = apply(job({**HOURLY, "params": {"a": 1}}, timeout=5), now=at("13:00:01"))
    assert (applied.overtaken, only()) == ([], ("NORMAL", at("13:00")))


def test_every_is_anchored_at_its_start_or_one_interval_after_the_save(apply):
    apply(job({"every": "1h"}))
    assert only() == ("NORMAL", at("13:20"))
    apply(job({"every": "1h", "end": "2028-01-01"}), now=at("12:50"))
    assert only() == ("NORMAL", at("13:20"))
    apply(job({"every": "1h", "start": "2027-01-01T00:05"}), now=at("12:50"))
    assert only() == ("NORMAL", at("13:05"))


def test_a_pause_and_a_zone_that_the_file_leaves_out_are_kept(apply, configure):
    configure(timezone="America/Sao_Paulo")
    apply(job({"at": "2027-03-02T09:00"}))
    assert only() == ("NORMAL", at("12:00", day=2))
    catalog.set_paused(Job.objects.all(), True, at("12:30"))
    configure(timezone="Asia/Tokyo")
    assert apply(job({"at": "2027-03-02T09:00"})).changes == []
    assert (only(), Trigger.objects.get().timezone) == (("PAUSED", None), "America/Sao_Paulo")


@pytest.mark.parametrize(
    ("typed", "instant"), [("2027-03-14T02:30", "2027-03-14T07:00"), ("2027-11-07T01:30", "2027-11-07T05:30")]
)
def test_a_naive_time_follows_the_clock_change_rule(apply, typed, instant):
    apply(job({"at": typed, "timezone": "america/new_york"}))
    assert only()[1].isoformat() == f"{instant}:00+00:00"


def test_triggers_keep_their_ids_by_name_then_schedule_then_position(apply):
    apply(job({"name": "n", "every": 5}, HOURLY, {"every": 7}))
    named, hourly, third = Trigger.objects.values_list("id", flat=True)
    apply(job(HOURLY, {"name": "n", "every": 6}, {"every": 8}))
    assert list(Trigger.objects.values_list("id", "every")) == [(hourly, None), (named, 6), (third, 8)]


def test_a_finished_one_off_applies_again_and_never_runs_again(apply, company):
    once = job({"at": "2027-03-01T13:00", "spread": "1m"})
    apply(once)
    Trigger.objects.update(state="COMPLETE", next_fire_at=None)
    assert apply(once, now=at("14:00")).changes == []
    exported = catalog.export(company)
    assert exported.jobs[0].triggers[0].paused
    assert catalog.apply(company, exported, at("14:00")).changes == []
    for paused in (True, False):  # Even with the clock set back.
        catalog.set_paused(Job.objects.all(), paused, at("12:30"))
    assert only() == ("COMPLETE", None)
    Job.objects.all().delete()
    catalog.apply(company, exported, at("14:00"))
    assert only() == ("COMPLETE", None)


def test_a_new_time_revives_a_finished_one_off(apply):
    apply(job({"at": "2027-03-01T13:00"}))
    Trigger.objects.update(state="COMPLETE", next_fire_at=None)
    apply(job({"at": "2027-03-01T15:00"}), now=at("14:00"))
    assert only() == ("NORMAL", at("15:00"))


@pytest.mark.parametrize("damage", [{}, {"cron": "0 0 31 2 *"}, {"timezone": "Mars/Olympus"}])
def test_saving_a_valid_schedule_heals_an_error(apply, damage):
    apply(job(HOURLY))
    Trigger.objects.update(state="ERROR", error="broken", next_fire_at=None, **damage)
    assert apply(job({**HOURLY, "timezone": "UTC"}), now=at("15:10")).changes
    assert (only(), Trigger.objects.get().error) == (("NORMAL", at("16:00")), "")


def test_a_spread_is_stable_and_differs_between_jobs(apply):
    jobs = [job({**HOURLY, "spread": "10m"}, name=f"j{n}") for n in range(20)]
    apply(*jobs)
    fires = dict(Trigger.objects.values_list("job__name", "next_fire_at"))
    assert all(at("13:00") <= fire < at("13:10") for fire in fires.values())
    assert len(set(fires.values())) > 10
    Job.objects.all().delete()
    apply(*reversed(jobs))
    assert dict(Trigger.objects.values_list("job__name", "next_fire_at")) == fires


def test_a_closed_slot_is_still_due_and_a_calendar_edit_moves_the_others(apply):
    daily = {"cron": "0 8 * * *", "calendar": "Week"}
    apply(job(daily, {**daily, "on_closed_day": "next"}), calendars={"week": {}})
    apply(calendars={"week": {"closed": ["2027-03-02"]}})
    assert [row.next_fire_at for row in Trigger.objects.all()] == [at("08:00", day=2), at("08:00", day=3)]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")
@pytest.mark.django_db(transaction=True)
def test_what_beat_writes_during_an_apply_is_kept(apply):
    apply(job(HOURLY), job(HOURLY, name="b"))

    def apply_elsewhere(*jobs):
        try:
            return apply(*jobs, now=at("13:00:01"))
        finally:
            connection.close()

    def someone_waits():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

    with ThreadPoolExecutor(1) as pool:
        with transaction.atomic():
            Trigger.objects.update(next_fire_at=at("13:00") + timedelta(hours=1))
            # Unchanged triggers are not locked, so this does not wait for Beat.
            assert pool.submit(apply_elsewhere, job(HOURLY, timeout=5)).result(60).changes
            edit = pool.submit(apply_elsewhere, job({**HOURLY, "misfire": "skip"}), job(name="b"))
            wait_until(someone_waits)
        assert edit.result(60).overtaken == []
    assert only() == ("NORMAL", at("14:00"))

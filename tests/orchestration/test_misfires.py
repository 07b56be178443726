import random
from datetime import UTC, date, datetime, timedelta

import pytest

from orchestration.scheduling.misfires import CATCH_UP_LIMIT, plan
from triggers.schedules import BusinessCalendar, Cron, Every, Timetable, zone

MONDAY = datetime(2027, 3, 1, tzinfo=UTC)
GRACE = timedelta(seconds=60)
HOURLY = Timetable(Cron("0 * * * *"), zone("UTC"))


def hours(slots):
    return [slot.scheduled_at.hour for slot in slots]


@pytest.mark.parametrize("policy", ["run_once", "skip", "run_all"])
def test_a_slot_on_time_runs_under_every_policy(policy):
    result = plan(HOURLY, MONDAY, MONDAY + timedelta(seconds=59), policy, GRACE)
    assert (hours(result.run), result.skip, result.next_due) == ([0], [], MONDAY + timedelta(hours=1))


@pytest.mark.parametrize(
    ("policy", "runs", "reasons"),
    [("run_once", [2], ["superseded"] * 2), ("skip", [], ["missed"] * 3), ("run_all", [0, 1, 2], [])],
)
def test_late_slots_follow_the_policy(policy, runs, reasons):
    result = plan(HOURLY, MONDAY, MONDAY + timedelta(hours=2, minutes=30), policy, GRACE)
    assert hours(result.run) == runs
    assert [skip.reason for skip in result.skip] == reasons


def test_run_all_keeps_the_newest_up_to_its_limit_and_names_the_rest():
    minutely = Timetable(Cron("* * * * *"), zone("UTC"))
    now = MONDAY + timedelta(days=2)
    result = plan(minutely, MONDAY, now, "run_all", GRACE)
    [span] = result.skip
    assert (len(result.run), result.run[-1].scheduled_at) == (CATCH_UP_LIMIT, now)
    assert span.values["count"] == 2 * 1440 + 1 - CATCH_UP_LIMIT
    assert span.values["last"] == (result.run[0].scheduled_at - timedelta(minutes=1)).isoformat()


def test_a_closed_day_does_not_supersede_the_last_open_slot():
    daily = Timetable(Cron("0 6 * * *"), zone("UTC"), calendar=BusinessCalendar())
    friday = datetime(2027, 3, 5, 6, tzinfo=UTC)
    result = plan(daily, friday, friday + timedelta(days=2, hours=1), "run_once", GRACE)
    assert [slot.scheduled_at for slot in result.run] == [friday]
    assert [skip.reason for skip in result.skip] == ["weekend", "weekend"]


def test_every_due_slot_is_accounted_for_exactly_once():
    chance = random.Random(20270301)
    for _ in range(300):
        rule = chance.choice([Cron("*/7 * * * *"), Cron("30 2 * * *"), Every(timedelta(minutes=13), MONDAY)])
        calendar = chance.choice([None, BusinessCalendar(closed=frozenset({date(2027, 3, 15)}))])
        moves = chance.choice(["skip", "next", "previous"])
        timetable = Timetable(rule, zone("America/New_York"), calendar=calendar, on_closed_day=moves)
        first = next(timetable.slots(MONDAY + timedelta(days=chance.uniform(8, 14)))).due_at
        now = first + timedelta(seconds=10 ** chance.uniform(0, 5.8))
        result = plan(timetable, first, now, chance.choice(["run_once", "skip", "run_all"]), GRACE)

        listed = [slot.scheduled_at for slot in result.run] + [skip.slot.scheduled_at for skip in result.skip]
        in_spans = sum(s.values["count"] - 1 for s in result.skip if s.reason == "missed_span")
        assert len(listed) == len(set(listed))
        assert len(listed) + in_spans == timetable.count(first - timedelta(microseconds=1), now)
        assert result.next_due == next(timetable.slots(now)).due_at

import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise, takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triggers.schedules import BusinessCalendar, Cron, Every, Timetable, next_fires, zone

at = datetime.fromisoformat
CHANGES = [
    ("America/New_York", at("2027-03-14T07:00Z")),
    ("America/New_York", at("2027-11-07T06:00Z")),
    ("Australia/Lord_Howe", at("2027-04-03T15:00Z")),  # by 30 minutes
    ("Australia/Lord_Howe", at("2027-10-02T15:30Z")),
    ("America/Santiago", at("2027-04-04T03:00Z")),  # at midnight
    ("America/Santiago", at("2027-09-05T04:00Z")),
    ("America/Havana", at("2027-11-07T05:00Z")),  # midnight comes twice
    ("America/Nuuk", at("2027-03-28T01:00Z")),  # the day's last hour is lost
    ("Antarctica/Troll", at("2027-10-31T01:00Z")),  # by two hours
    ("Pacific/Apia", at("2011-12-30T10:00Z")),  # a whole day is lost
]
QUARTER = timedelta(minutes=15)


def in_utc(moments):
    return [f"{moment.astimezone(UTC):%d %H:%M:%S}" for moment in moments]


def test_a_daily_time_fires_once_on_the_day_the_clock_goes_forward():
    fires = next_fires("4 16 * * *", "America/New_York", at("2025-03-09T05:00Z"), 2)
    assert in_utc(fires) == ["09 20:04:00", "10 20:04:00"]


def test_an_hourly_schedule_fires_in_both_passes_of_a_repeated_hour():
    fires = next_fires("0 * * * *", "America/Los_Angeles", at("2026-11-01T07:30Z"), 3)
    assert in_utc(fires) == ["01 08:00:00", "01 09:00:00", "01 10:00:00"]
    assert fires[0] < fires[1] < fires[2]
    assert [fire.hour for fire in fires] == [1, 1, 2]


def test_a_daily_time_in_a_repeated_hour_fires_on_the_first_pass_only():
    def fires_after(instant):
        return in_utc(next_fires("10 0 1 * * ?", "America/New_York", instant, 2))

    assert fires_after(at("2025-11-02T04:00Z")) == ["02 05:00:10", "03 06:00:10"]
    second_pass = at("2025-11-02T06:00:05Z").astimezone(zone("America/New_York"))
    assert fires_after(second_pass) == ["03 06:00:10", "04 06:00:10"]


@pytest.mark.parametrize(
    "rule", [Cron("*/10 * * * * ?"), Every(timedelta(seconds=10), at("2026-01-01T00:00Z"))]
)
def test_every_ten_seconds_does_not_pause_when_the_clock_goes_forward(rule):
    fires = Timetable(rule, zone("America/Los_Angeles")).upcoming(at("2026-03-08T09:59:40Z"), 3)
    assert in_utc(fires) == ["08 09:59:50", "08 10:00:00", "08 10:00:10"]


@pytest.mark.parametrize("host_zone", ["UTC", "America/Sao_Paulo", "Asia/Tokyo"])
def test_the_zone_of_the_host_does_not_matter(host_zone):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", host_zone)
        time.tzset()
        fires = next_fires("55 22 * * 1-5", "Asia/Shanghai", at("2027-01-08T00:00Z"), 2)
    time.tzset()
    assert in_utc(fires) == ["08 14:55:00", "11 14:55:00"]


def test_times_lost_in_a_gap_run_once_at_its_end():
    fires = next_fires("0,30 2,3 * * *", "America/New_York", at("2027-03-14T05:00Z"), 3)
    assert in_utc(fires) == ["14 07:00:00", "14 07:30:00", "15 06:00:00"]


def watch_the_clock(matches, real_time, tz, after, until):
    """The clock-change rule, the slow way: look at the wall clock every quarter of an hour."""
    highest = after.astimezone(tz).replace(tzinfo=None)
    for step in range(1, (until - after) // QUARTER + 1):
        instant = after + step * QUARTER
        wall = instant.astimezone(tz).replace(tzinfo=None)
        newly_passed = [highest + n * QUARTER for n in range(1, (wall - highest) // QUARTER + 1)]
        highest = max(highest, wall)
        if any(map(matches, [wall] if real_time else newly_passed)):
            yield instant


@pytest.mark.parametrize(("name", "change"), CHANGES, ids=lambda value: str(value)[:19])
@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(
    minutes=st.just(()) | st.sets(st.sampled_from([0, 15, 30, 45]), min_size=1),
    hours=st.sets(st.sampled_from([22, 23, 0, 1, 2, 3]), min_size=1),
    weekdays=st.sets(st.integers(1, 7), min_size=4),
)
def test_cron_keeps_the_rule_through_each_kind_of_change(name, change, minutes, hours, weekdays):
    tz, after, until = zone(name), change - timedelta(days=1), change + timedelta(days=1)
    assert after.astimezone(tz).utcoffset() != until.astimezone(tz).utcoffset()
    minute, hour, weekday = (",".join(map(str, values)) for values in (minutes, hours, weekdays))
    timetable = Timetable(Cron(f"{minute or '*/15'} {hour} * * {weekday}"), tz)

    def matches(wall):
        return (
            wall.hour in hours and wall.isoweekday() in weekdays and (wall.minute in minutes or not minutes)
        )

    expected = list(watch_the_clock(matches, not minutes, tz, after, until))
    for since in (after, change - QUARTER, change, change + QUARTER):
        due = takewhile(lambda instant: instant <= until, (slot.due_at for slot in timetable.slots(since)))
        assert list(due) == [instant for instant in expected if instant > since]
    assert timetable.count(after, until) == len(expected)


@pytest.mark.parametrize(("name", "change"), CHANGES, ids=lambda value: str(value)[:19])
def test_an_interval_on_a_calendar_keeps_real_time(name, change):
    always_open = BusinessCalendar(workweek=frozenset(range(7)))
    timetable = Timetable(
        Every(timedelta(minutes=7), at("2010-01-01T00:00Z")), zone(name), calendar=always_open
    )
    fires = timetable.upcoming(change - timedelta(days=1), 420)
    assert {b - a for a, b in pairwise(fires)} == {timedelta(minutes=7)}

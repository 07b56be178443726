from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django_celery_beat.models import ClockedSchedule, CrontabSchedule, IntervalSchedule, PeriodicTask
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.triggers.importers.reading import HERE, NOW, job_of, only, revealed
from triggers.importers.celery_beat import read_celery_beat
from triggers.importers.entries import Destination

HOUR = timedelta(hours=1)
# Their clocks do not change: where one does, Agenda keeps its own rule.
ZONES = ["UTC", "America/Sao_Paulo", "Asia/Kolkata", "Pacific/Kiritimati"]


def row(**columns):
    return PeriodicTask(**{"name": "sync", "task": "shop.sync", "date_changed": NOW} | columns)


def read(**columns):
    return only(read_celery_beat([row(**columns)], HERE))


def hourly():
    return IntervalSchedule(every=1, period="hours")


def field(low, high, *names):
    value = st.integers(low, high).map(str) | st.sampled_from(names or [str(low)])
    step = st.integers(1, high + 9)
    span = st.builds("{}-{}".format, value, value)
    term = value | span | st.builds("{}/{}".format, span | st.just("*"), step)
    return st.just("*") | st.lists(term, min_size=1, max_size=3).map(",".join)


def fires_in_beat(schedule, after):
    """The times at which django-celery-beat says that the task is due, each run taken as the last."""
    for _ in range(3):
        schedule.nowfun = lambda now=after: now.astimezone(schedule.tz)
        after += schedule.remaining_estimate(after)
        yield after


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.tuples(
        field(0, 59), field(0, 23), field(1, 31), field(1, 12, "jan", "oct"), field(0, 6, "sun", "fri")
    ),
    st.sampled_from(ZONES),
    st.integers(0, 4 * 365 * 86400),
)
@example(("0", "9", "13", "*", "fri"), "UTC", 0)
@example(("0", "9", "8-14", "*", "mon"), "UTC", 0)
@example(("0", "9", "29-31", "*", "sun"), "UTC", 0)
@example(("0", "9", "*/2", "*", "*/2"), "UTC", 0)
@example(("0", "9", "31", "2", "*"), "UTC", 0)
def test_a_crontab_fires_when_it_does_in_django_celery_beat(fields, zone, seconds):
    names = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")
    crontab = CrontabSchedule(**dict(zip(names, fields, strict=True)), timezone=ZoneInfo(zone))
    now = NOW + timedelta(seconds=seconds)
    entry = only(read_celery_beat([row(crontab=crontab)], Destination(now, "Asia/Tokyo")))
    try:
        schedule = crontab.schedule
    except ValueError:
        assert entry.verdict == "refused"
    else:
        assert list(entry.upcoming) == list(fires_in_beat(schedule, now))
        assert entry.trigger.timezone == zone


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(1, 500), st.sampled_from(["seconds", "minutes", "hours", "days"]), st.floats(0, 0.99))
def test_an_interval_keeps_its_phase(every, period, gone):
    interval = IntervalSchedule(every=every, period=period)
    last_run = NOW - interval.schedule.run_every * gone
    entry = read(interval=interval, last_run_at=last_run)
    assert list(entry.upcoming) == list(fires_in_beat(interval.schedule, last_run))


def test_the_first_monday_needs_no_calendar():
    entry = read(
        crontab=CrontabSchedule(minute="*/15", hour="9-11,14", day_of_month="1-7", day_of_week="mon")
    )
    assert (entry.trigger.cron, entry.candidate.calendars) == ("*/15 9-11,14 * * MON#1", {})


@pytest.mark.parametrize(
    ("columns", "hours"),
    [
        ({"interval": hourly()}, [1, 2, 3]),
        ({"interval": hourly(), "start_time": NOW + 5 * HOUR, "last_run_at": NOW}, [5, 6, 7]),
        ({"interval": hourly(), "expires": NOW + 3 * HOUR}, [1, 2]),
        ({"interval": hourly(), "one_off": True}, [1]),
        ({"crontab": CrontabSchedule(minute="0"), "start_time": NOW + 4.5 * HOUR}, [5, 6, 7]),
        ({"clocked": ClockedSchedule(clocked_time=NOW + 9 * HOUR), "one_off": True}, [9]),
    ],
)
def test_start_end_and_one_off(columns, hours):
    assert list(read(**columns).upcoming) == [NOW + count * HOUR for count in hours]


def test_arguments_and_options():
    kwargs = '{"region": "sul", "api_key": "hunter2"}'
    entry = read(interval=hourly(), args='[1, "b", [2.5]]', kwargs=kwargs, expire_seconds=90, queue="slow")
    job = job_of(entry)
    assert (job["task"], job["args"], job["start_deadline"]) == ("shop.sync", [1, "b", [2.5]], "1m30s")
    assert revealed(entry, "params") == {"region": "sul", "api_key": "hunter2"}
    assert "hunter2" not in repr(entry)
    assert "Left out: queue" in entry.reason
    assert "does not know the task shop.sync" in entry.reason


def test_a_disabled_row_is_paused():
    assert read(interval=hourly(), enabled=False).verdict == "paused"


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"solar_id": 1}, "solar"),
        ({}, "no schedule"),
        ({"clocked": ClockedSchedule(clocked_time=datetime(2020, 1, 1, tzinfo=UTC))}, "in the past"),
        ({"interval": hourly(), "one_off": True, "total_run_count": 1}, "to run once"),
        ({"interval": hourly(), "expires": NOW}, "It ends at"),
        ({"interval": IntervalSchedule(every=5000, period="microseconds")}, "too short"),
        ({"interval": IntervalSchedule(every=2**31 - 1, period="days")}, "days"),
        ({"crontab": CrontabSchedule(minute="1,,2")}, "empty part"),
        ({"interval": hourly(), "args": "['a']"}, "args are not JSON"),
        ({"interval": hourly(), "kwargs": "[1]"}, "kwargs are not a JSON object"),
        ({"interval": hourly(), "kwargs": '{"a": {"secret": "b"}}'}, "a secret's name"),
    ],
)
def test_rows_that_stay_as_they_are(columns, cause):
    entry = read(**columns)
    assert entry.verdict == "refused"
    assert cause in entry.reason
    assert entry.reason.endswith("The row stays as it is.")

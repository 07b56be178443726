from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice, takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triggers.schedules import (
    At,
    Blackout,
    BusinessCalendar,
    BusinessDay,
    Closure,
    Cron,
    Every,
    ScheduleError,
    Slot,
    Timetable,
    zone,
)

at = datetime.fromisoformat
NOW = at("2027-01-01T00:00Z")
DAY = timedelta(days=1)
BRAZIL = BusinessCalendar("BR")


def table(rule, **options):
    return Timetable(Cron(rule) if isinstance(rule, str) else rule, zone("UTC"), **options)


def up_to(until, slots):
    return list(takewhile(lambda slot: slot.due_at <= until, slots))


def test_an_interval_starts_at_its_anchor_and_keeps_its_phase():
    anchor = at("2027-01-01T00:00:00.250Z")
    timetable = table(Every(timedelta(seconds=1.5), anchor))
    assert timetable.upcoming(NOW - DAY, 2) == [anchor, at("2027-01-01T00:00:01.750Z")]
    assert timetable.upcoming(anchor + DAY, 1) == [at("2027-01-02T00:00:01.750Z")]


def test_a_one_off_has_one_slot():
    assert list(table(At(NOW)).slots(NOW - timedelta.resolution)) == [Slot(NOW, NOW, None)]
    assert list(table(At(NOW)).slots(NOW)) == []


def test_the_two_passes_of_a_repeated_hour_are_different_one_offs():
    first = datetime(2027, 11, 7, 1, 30, tzinfo=zone("America/New_York"))
    assert At(first) != At(first.replace(fold=1))


@pytest.mark.parametrize("rule", ["@daily", Every(DAY, NOW)])
def test_start_and_end_are_inclusive_and_bound_the_nominal_time(rule):
    hour = timedelta(hours=1)
    timetable = table(rule, start=NOW + DAY, end=NOW + 2 * DAY, offset=hour)
    assert list(timetable.slots(NOW)) == [Slot(NOW + n * DAY, NOW + n * DAY + hour) for n in (1, 2)]


def test_the_extremes_of_datetime_do_not_overflow():
    earliest, latest = at("0001-01-01T00:00+09:00"), at("9999-12-31T23:59-09:00")
    timetable = table("@yearly", start=earliest, end=latest)
    assert timetable.upcoming(NOW, 1) == [at("2028-01-01T00:00Z")]
    assert timetable.upcoming(latest, 1) == []
    assert table(At(NOW)).count(earliest, latest) == 1


@pytest.mark.parametrize("rule", [Cron("* * * * * ?"), Every(timedelta(seconds=1), NOW)])
def test_a_year_of_seconds_is_counted_and_its_newest_are_found(rule):
    timetable, until = Timetable(rule, zone("America/New_York")), NOW + 365 * DAY
    assert timetable.count(NOW, until) == 365 * 86_400
    assert [slot.due_at for slot in timetable.last(NOW, until, 2)] == [until - timedelta(seconds=1), until]


def test_upcoming_passes_over_years_of_blacked_out_seconds():
    calendar = BusinessCalendar(blackouts=(Blackout(NOW, at("2030-01-01T10:00Z")),))
    assert table("* * * * * ?", calendar=calendar).upcoming(NOW, 1) == [at("2030-01-01T10:00Z")]


@pytest.mark.parametrize(
    ("field", "build"),
    [
        ("cron", lambda: table("0 0 9 * * ? 2020-2026")),
        ("cron", lambda: Timetable(Cron("* 2 8-14 3 */7"), zone("America/New_York"))),
        ("at", lambda: table(At(NOW))),
        ("at", lambda: table(At(NOW - DAY), end=NOW + DAY)),
        ("at", lambda: At(at("2027-06-01T00:00"))),
        ("start", lambda: table(At(NOW + DAY), start=NOW + 2 * DAY)),
        ("start", lambda: table("@daily", start=at("2027-06-01T00:00"))),
        ("end", lambda: table("@daily", start=NOW + 9 * DAY, end=NOW + 5 * DAY)),
        ("end", lambda: table("@monthly", end=NOW + 5 * DAY)),
        ("end", lambda: table(Every(DAY, NOW - 9 * DAY), end=NOW - DAY)),
        ("every", lambda: Every(timedelta(milliseconds=999), NOW)),
        ("calendar", lambda: table("0 9 * * SUN", calendar=BRAZIL)),
        ("calendar", lambda: table("0 9 25 12 *", calendar=BRAZIL)),
        ("calendar", lambda: table(Every(7 * DAY, NOW + DAY), calendar=BRAZIL)),
        ("calendar", lambda: table(BusinessDay(5, time(6)))),
        ("business_day", lambda: table(BusinessDay(24, time(6)), calendar=BRAZIL)),
        ("business_day", lambda: BusinessDay(0, time(6))),
        ("time", lambda: BusinessDay(1, time(6, tzinfo=UTC))),
        ("on_closed_day", lambda: table("@daily", calendar=BRAZIL, on_closed_day="later")),
    ],
)
def test_a_schedule_that_cannot_run_is_refused_by_the_key_at_fault(field, build):
    with pytest.raises(ScheduleError) as caught:
        build().check(NOW)
    assert caught.value.field == field
    assert caught.value.worded("pt-br") != str(caught.value)


@pytest.mark.parametrize(
    ("timetable", "first"),
    [
        (table("0 0 9 ? 2 MON#5"), "2044-02-29T09:00Z"),
        (table("0 9 * * SUN", calendar=BRAZIL, on_closed_day="next"), "2027-01-04T09:00Z"),
        (table(BusinessDay(23, time(6)), calendar=BRAZIL), "2027-12-31T06:00Z"),
        (table("@daily", start=at("2100-01-01T00:00Z")), "2100-01-01T00:00Z"),
    ],
)
def test_a_rare_schedule_is_accepted(timetable, first):
    timetable.check(NOW + 100 * DAY if isinstance(timetable.rule, BusinessDay) else NOW)
    assert at(first) in timetable.upcoming(NOW, 3)


# Around a Friday and a Sunday on which Cairo and New York lose an hour, and others on which they repeat one.
PLACES = [
    ("America/New_York", at("2027-03-10T00:00Z")),
    ("America/New_York", at("2027-11-03T00:00Z")),
    ("Africa/Cairo", at("2027-04-26T00:00Z")),
    ("Africa/Cairo", at("2027-10-24T00:00Z")),
]
CRONS = ["*/30 0-2,23 * * *", "20 0,12 * * *", "30 0 23 * * ?", "0 9 * * SAT", "0 */5 * * *"]


@st.composite
def timetables(draw):
    name, origin = draw(st.sampled_from(PLACES))
    moments = st.integers(0, 8 * 48).map(lambda n: origin + n * timedelta(minutes=30))
    intervals = st.integers(50, 3000).map(lambda n: timedelta(minutes=n))
    rule = st.sampled_from(CRONS).map(Cron) | st.builds(Every, intervals, moments) | st.builds(At, moments)
    calendar = st.builds(
        BusinessCalendar,
        workweek=st.frozensets(st.integers(0, 6), min_size=3),
        closed=st.frozensets(moments.map(datetime.date), max_size=3),
        blackouts=st.lists(
            st.builds(lambda t, n: Blackout(t, t + n, "upgrade"), moments, intervals), max_size=2
        ),
    )
    timetable = Timetable(
        draw(rule),
        zone(name),
        start=draw(st.none() | moments.map(lambda t: t - 4 * DAY)),
        end=draw(st.none() | moments.map(lambda t: t + 4 * DAY)),
        calendar=draw(calendar | st.none()),
        on_closed_day=draw(st.sampled_from(["next", "previous", "skip"])),
        offset=timedelta(seconds=draw(st.sampled_from([0, 77, 100_000]))),
    )
    after = draw(moments) - 2 * DAY + draw(st.sampled_from([-1, 0, 1])) * timedelta.resolution
    return timetable, after, after + draw(st.integers(1, 9)) * DAY


def placed_by_hand(timetable, nominal):
    """One slot's due time and closure, the slow way."""
    calendar, tz, due, closure = timetable.calendar, timetable.zone, nominal, None
    wall = nominal.astimezone(tz).replace(tzinfo=None, fold=0)
    if calendar and timetable.on_closed_day == "skip":
        closure = calendar.closure(wall.date())
    elif calendar and calendar.closure(wall.date()):
        while calendar.closure(wall.date()):
            wall += DAY if timetable.on_closed_day == "next" else -DAY
        while wall.replace(tzinfo=tz).astimezone(UTC).astimezone(tz).replace(tzinfo=None) != wall:
            wall = wall.replace(second=0) + timedelta(minutes=1)
        due = wall.replace(tzinfo=tz).astimezone(UTC)
    due += timetable.offset
    if calendar and not closure and any(b.start <= due < b.end for b in calendar.blackouts):
        closure = Closure("blackout", "upgrade")
    return Slot(nominal, due, closure)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(timetables(), st.integers(0, 30))
def test_slots_count_last_and_upcoming_agree_with_placing_each_slot_by_hand(drawn, count):
    timetable, after, until = drawn
    plain = Timetable(timetable.rule, timetable.zone)
    nominal = [slot.scheduled_at for slot in up_to(until + 16 * DAY, plain.slots(after - 16 * DAY))]
    # A time lost in a gap keeps its own wall time when it moves; test_calendars.py shows that.
    if timetable.rule == Cron("20 0,12 * * *") and any(
        t.astimezone(timetable.zone).minute != 20 for t in nominal
    ):
        timetable = replace(timetable, on_closed_day="skip")
    placed = [
        placed_by_hand(timetable, t) for t in nominal if (timetable.start or t) <= t <= (timetable.end or t)
    ]
    expected = sorted(
        (s for s in placed if after < s.due_at <= until), key=lambda s: (s.due_at, s.scheduled_at)
    )

    assert up_to(until, timetable.slots(after)) == expected
    assert timetable.count(after, until) == len(expected)
    assert timetable.last(after, until, count) == expected[max(0, len(expected) - count) :]
    running = [slot.due_at for slot in expected if not slot.closure]
    assert timetable.upcoming(after, len(running)) == running
    assert hash(timetable) == hash(replace(timetable))


def test_a_long_closure_gathers_all_its_slots_on_the_day_it_ends():
    closed = frozenset(date(2027, 1, 1) + n * DAY for n in range(1000))
    timetable = table("@daily", calendar=BusinessCalendar(closed=closed), on_closed_day="next")
    slots = list(islice(timetable.slots(NOW + 500 * DAY), 1001))
    assert {slot.due_at for slot in slots} == {NOW + 1000 * DAY}
    assert [slot.scheduled_at for slot in slots] == [NOW + n * DAY for n in range(1001)]

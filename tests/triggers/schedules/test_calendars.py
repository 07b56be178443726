from datetime import date, datetime, time, timedelta
from itertools import islice

import pytest

from triggers.schedules import (
    Blackout,
    BusinessCalendar,
    BusinessDay,
    Closure,
    Cron,
    ScheduleError,
    Slot,
    Timetable,
    zone,
)

at = datetime.fromisoformat
SAO_PAULO = zone("America/Sao_Paulo")
BRAZIL = BusinessCalendar("BR")
NEW_YEAR = at("2027-01-01T00:00-03:00")
CARNAVAL = date(2027, 2, 9)


def shown(timetable, count, after=NEW_YEAR):
    return [f"{due:%m-%d %H:%M}" for due in timetable.upcoming(after, count)]


@pytest.mark.parametrize(
    ("calendar", "day", "closure"),
    [
        (BRAZIL, date(2027, 9, 7), Closure("holiday", "Independência do Brasil")),
        (BRAZIL, date(2027, 7, 9), None),
        (BusinessCalendar("BR", "SP"), date(2027, 7, 9), Closure("holiday", "Revolução Constitucionalista")),
        (BRAZIL, CARNAVAL, None),
        (BusinessCalendar("BR", optional=True), CARNAVAL, Closure("holiday", "Carnaval")),
        (BusinessCalendar(market="BVMF"), CARNAVAL, Closure("holiday", "Carnaval")),
        (BusinessCalendar("BR", "SP", market="BVMF"), CARNAVAL, Closure("holiday", "Carnaval")),
        (BusinessCalendar("DE", optional=True), date(2027, 1, 1), Closure("holiday", "Neujahr")),
        (BRAZIL, date(2027, 1, 9), Closure("weekend", "")),
        (BusinessCalendar(workweek=frozenset(range(6))), date(2027, 1, 9), None),
        (BusinessCalendar(closed=frozenset({CARNAVAL})), CARNAVAL, Closure("closed_day", "")),
        (BusinessCalendar("BR", open=frozenset({date(2027, 5, 1)})), date(2027, 5, 1), None),
    ],
)
def test_why_a_day_is_closed(calendar, day, closure):
    assert calendar.closure(day) == closure


def test_names_may_be_typed_loosely():
    assert BusinessCalendar(" br ", "sao paulo", "b3") == BusinessCalendar("BR", "SP", "BVMF")
    assert BusinessCalendar("Brazil", "br-sp") == BusinessCalendar("BRA", "SP")


@pytest.mark.parametrize(
    ("options", "field", "words"),
    [
        ({"country": "Brasil"}, "country", "Did you mean BR?"),
        ({"country": "BR", "subdivision": "Sao Paolo"}, "subdivision", "Did you mean SP?"),
        ({"country": "BR", "subdivision": "XX"}, "subdivision", "AC, AL"),
        ({"subdivision": "SP"}, "country", "needs its country"),
        ({"market": "BMVF"}, "market", "Did you mean"),
        ({"workweek": frozenset()}, "workweek", "at least one day"),
        ({"workweek": frozenset({7})}, "workweek", "Sunday (6)"),
        ({"closed": {CARNAVAL}, "open": {CARNAVAL}}, "open", "2027-02-09"),
        ({"closed": {CARNAVAL + timedelta(n) for n in range(5001)}}, "closed", "at most 5000"),
    ],
)
def test_a_wrong_calendar_is_refused(options, field, words):
    with pytest.raises(ScheduleError) as caught:
        BusinessCalendar(**options)
    assert caught.value.field == field
    assert words in str(caught.value)


def test_a_blackout_must_end_after_it_starts():
    with pytest.raises(ScheduleError, match="must end later"):
        Blackout(NEW_YEAR, NEW_YEAR, "upgrade")


def test_the_fifth_business_day_counts_past_holidays():
    timetable = Timetable(BusinessDay(5, time(6)), SAO_PAULO, calendar=BRAZIL)
    assert shown(timetable, 3) == ["01-08 06:00", "02-05 06:00", "03-05 06:00"]
    assert shown(timetable, 1, after=at("2027-08-20T00:00Z")) == ["09-08 06:00"]


def test_the_last_business_day_depends_on_the_calendar():
    def last(calendar):
        timetable = Timetable(BusinessDay(-1, time(18)), SAO_PAULO, calendar=calendar)
        return shown(timetable, 3, after=at("2027-10-01T00:00Z"))

    assert last(BRAZIL) == ["10-29 18:00", "11-30 18:00", "12-31 18:00"]
    assert last(BusinessCalendar(market="BVMF"))[-1] == "12-30 18:00"


def test_a_business_day_time_lost_in_a_gap_runs_at_its_end():
    timetable = Timetable(BusinessDay(-1, time(0, 30)), zone("Africa/Cairo"), calendar=BusinessCalendar())
    assert shown(timetable, 1, after=at("2027-04-01T00:00Z")) == ["04-30 01:00"]


@pytest.mark.parametrize(
    ("policy", "due", "closure"),
    [
        ("skip", "2027-04-21T11:00Z", Closure("holiday", "Tiradentes")),
        ("next", "2027-04-22T11:00Z", None),
        ("previous", "2027-04-20T11:00Z", None),
    ],
)
def test_a_slot_on_a_holiday_keeps_its_nominal_time(policy, due, closure):
    timetable = Timetable(Cron("0 8 21 * *"), SAO_PAULO, calendar=BRAZIL, on_closed_day=policy)
    slot = next(timetable.slots(at(due) - timedelta(seconds=1)))
    assert slot == Slot(at("2027-04-21T11:00Z"), at(due), closure)


def test_moved_slots_are_not_merged():
    timetable = Timetable(Cron("0 8 * * *"), SAO_PAULO, calendar=BRAZIL, on_closed_day="next")
    slots = islice(timetable.slots(NEW_YEAR), 5)
    assert [(s.scheduled_at.day, s.due_at.day) for s in slots] == [(1, 4), (2, 4), (3, 4), (4, 4), (5, 5)]


def test_a_time_lost_in_a_gap_moves_to_its_own_wall_time():
    timetable = Timetable(
        Cron("30 2 * * SUN"), zone("America/New_York"), calendar=BRAZIL, on_closed_day="next"
    )
    assert shown(timetable, 1, after=at("2027-03-13T00:00Z")) == ["03-15 02:30"]


def test_a_blackout_closes_the_slots_due_from_its_start_up_to_its_end():
    window = Blackout(at("2027-01-05T01:00Z"), at("2027-01-05T03:00Z"), "ERP upgrade")
    timetable = Timetable(Cron("@hourly"), SAO_PAULO, calendar=BusinessCalendar(blackouts=(window,)))
    closures = [slot.closure for slot in islice(timetable.slots(at("2027-01-04T23:30Z")), 4)]
    assert closures == [None, Closure("blackout", "ERP upgrade"), Closure("blackout", "ERP upgrade"), None]


def closed_weekdays(calendar, year):
    days = (date(year, 1, 1) + timedelta(days=n) for n in range(365))
    return {f"{day:%m-%d}" for day in days if day.weekday() < 5 and calendar.closure(day)}


def test_brazils_banks_close_on_two_of_the_optional_holidays():
    banks = BusinessCalendar("BR", optional=frozenset({"Carnaval", "Corpus Christi"}))
    assert closed_weekdays(banks, 2027) == {
        *("01-01", "02-08", "02-09", "03-26", "04-21", "05-27", "09-07", "10-12", "11-02", "11-15")
    }
    assert banks.closure(date(2060, 3, 2)).name == "Carnaval"


@pytest.mark.parametrize("typed", ["Véspera de Natal", " vespera de natal", "Christmas Eve"])
def test_an_optional_holiday_has_one_spelling(typed):
    assert BusinessCalendar("BR", optional=frozenset({typed})).optional == {"Véspera de Natal"}


@pytest.mark.parametrize(
    ("country", "cause"),
    [("BR", "which has Carnaval, Corpus Christi"), ("US", "none on record"), ("", "needs its country")],
)
def test_an_unknown_optional_holiday_is_refused(country, cause):
    with pytest.raises(ScheduleError, match=cause):
        BusinessCalendar(country, optional=frozenset({"Natal"}))

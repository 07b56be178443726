from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triggers.schedules import ScheduleError, format_duration, parse_duration, stable_offset, zone
from triggers.schedules.zone_suggestions import _ALSO_CALLED
from triggers.schedules.zones import known_zones

seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("typed", ["America/Sao_Paulo", " america/sao_paulo\r\n", "America/São Paulo"])
def test_a_zone_is_found_however_it_is_typed(typed):
    assert zone(typed).key == "America/Sao_Paulo"


@pytest.mark.parametrize("typed", ["America/Sao_Paolo", "São Paulo"])
def test_an_unknown_zone_gets_a_suggestion(typed):
    with pytest.raises(ScheduleError, match="Did you mean America/Sao_Paulo") as caught:
        zone(typed)
    assert caught.value.field == "timezone"


@pytest.mark.parametrize("typed", ["", "America", "localtime", "../UTC", "\0", "x" * 5000], ids=len)
def test_only_real_zones_are_accepted(typed):
    with pytest.raises(ScheduleError, match="not a known time zone"):
        zone(typed)


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        ("30s", 30),
        ("5m", 300),
        ("7d", 604_800),
        (" 1H 30m ", 5400),
        ("500ms", 0.5),
        ("1.5h", 5400),
        ("90", 90),
        (90, 90),
        (0.25, 0.25),
        (0, 0),
    ],
)
def test_durations_are_read(typed, seconds):
    assert parse_duration(typed) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    "typed",
    ["", "s", "-5s", -1, "1h30", "5 weeks", "1,5h", True, float("nan"), float("inf"), 1e300, "40000d"],
)
def test_other_text_is_not_a_duration(typed):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(typed)


def test_durations_are_written_largest_unit_first():
    written = [format_duration(timedelta(seconds=seconds)) for seconds in (0, 0.5, 90, 5400, 604_800)]
    assert written == ["0s", "500ms", "1m30s", "1h30m", "7d"]


@seeded
@given(st.timedeltas(timedelta(0), timedelta(days=36_500)))
def test_a_written_duration_reads_back_the_same(duration):
    assert parse_duration(format_duration(duration)) == duration


def test_offsets_use_every_whole_second_of_the_spread_and_no_other():
    offsets = {stable_offset(f"job-{n}", timedelta(seconds=10)) for n in range(300)}
    assert offsets == {timedelta(seconds=n) for n in range(10)}
    assert stable_offset("job", timedelta(0)) == timedelta(0)


def test_an_offset_never_changes():
    # The SHA-256 of "abc" starts with these eight bytes.
    assert stable_offset("abc", timedelta(hours=1)) == timedelta(seconds=0xBA7816BF8F01CFEA % 3600)


@pytest.mark.parametrize(
    ("typed", "minutes"),
    [
        *(
            (typed, -180)
            for typed in ("GMT-3", "utc-03:00", "-03:00", "-0300", "-3", "GMT \u22123", "UTC-3h")
        ),
        ("UTC+14", 840),
        ("GMT+5:30", 330),
        ("+00:00", 0),
        ("GMT-0", 0),
        ("Etc/GMT-3", 180),
    ],
)
def test_an_offset_is_taken_as_people_mean_it(typed, minutes):
    found = zone(typed)
    assert {datetime(2027, n, 1, tzinfo=found).utcoffset() for n in (1, 7)} == {timedelta(minutes=minutes)}
    assert found.key in known_zones()  # Which is all that version 0.1.0 reads.


@pytest.mark.parametrize("typed", ["GMT-13", "+15", "-03:30", "UTC+01:75"])
def test_an_offset_that_no_zone_keeps_is_refused(typed):
    with pytest.raises(ScheduleError, match="No time zone stays at"):
        zone(typed)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((typed, "America/Sao_Paulo") for typed in ("BRT", "Brasília", "America/Brasilia", "Sao-Paulo")),
        ("Horário de Brasília", "America/Sao_Paulo"),
        ("(UTC-03:00) Brasília", "America/Sao_Paulo"),
        ("E. South America Standard Time", "America/Sao_Paulo"),
        ("Brazil/Salvador", "America/Bahia"),
        ("Lisboa", "Europe/Lisbon"),
        ("PST", "America/Los_Angeles"),
        ("CST", "America/Chicago or Asia/Shanghai"),
        *((typed, None) for typed in ("XRT", "GMT3", "GMT-3.5", "Etc/GMT-03", "Londrina", "Santos", "local")),
    ],
)
def test_a_zone_is_suggested_only_if_it_is_the_one_meant(typed, meant):
    with pytest.raises(ScheduleError) as caught:
        zone(typed)
    assert (f"Did you mean {meant}?" if meant else "Use a name such as") in str(caught.value)


def test_every_zone_that_may_be_suggested_exists():
    assert {*_ALSO_CALLED} <= {*known_zones()}

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from triggers.schedules import ScheduleError, format_duration, parse_duration, stable_offset, zone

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

import json
import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from pathlib import Path

import pytest
from cronsim import CronSim, CronSimError
from hypothesis import given, settings
from hypothesis import strategies as st

from triggers.schedules import Cron, ScheduleError, Timetable, next_fires, zone

at = datetime.fromisoformat
CASES = [json.loads(line) for line in Path(__file__).with_name("cron.jsonl").read_text("utf-8").splitlines()]
NEW_YEAR = at("2027-01-01T00:00Z")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def refusal(cron):
    with pytest.raises(ScheduleError) as caught:
        Cron(cron)
    assert caught.value.field == "cron"
    return caught.value


@pytest.mark.parametrize("source", sorted({case["source"] for case in CASES if "source" in case}))
def test_recorded_cases_fire_when_their_source_says(source):
    for case in (case for case in CASES if case.get("source") == source):
        fires = next_fires(case["cron"], case["timezone"], at(case["after"]))
        assert fires == [at(instant) for instant in case["next"]], case


@pytest.mark.parametrize("cron", [case["cron"] for case in CASES if "invalid" in case])
def test_recorded_faults_are_refused_in_both_languages(cron):
    error = refusal(cron)
    assert error.worded("en") == str(error) != error.worded("pt-BR")


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("0 24 * * *", ["hour field", "'24'", "0 to 23"]),
        ("0 0 31 2 *", ["day of month", "'31'", "never fire"]),
        ("0 0 9 ? 2 MON#5 2027", ["day of week", "never fire"]),
        ("0 0 9 29 2 ? 2027", ["never fire"]),
        ("0 0 9 * * 1", ["ambiguous", "'0 0 9 ? * SUN'", "'0 0 9 ? * MON'"]),
        ("0 0 9 * * 1-5", ["'0 0 9 ? * SUN-THU'", "'0 0 9 ? * MON-FRI'"]),
        ("0 0 9 * * 2#1", ["'0 0 9 ? * MON#1'", "'0 0 9 ? * TUE#1'"]),
        ("0 0/90 * * * ?", ["minute field", "`every`"]),
        ("0 0 */45 * *", ["day of month", "`every`"]),
        ("0 9 1, * *", ["'1,'", "commas"]),
        ("@reboot", ["@daily"]),
        ("", ["5 fields"]),
        ("0," * 500 + "0 * * * *", ["at most 1000 characters"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_refusal_says_what_is_wrong_and_what_to_do(cron, words):
    message = str(refusal(cron))
    assert [word for word in words if word not in message] == []


def test_an_error_survives_pickling():
    error = refusal("0 24 * * *")
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.field, copy.worded("pt-br")) == ("cron", "O campo hora tem '24': use de 0 a 23.")


def test_spelling_does_not_make_another_rule():
    typed = Cron("\ufeff 0\t9  * *\u00a0mon\u2013fri\r\n")
    assert typed.expression == "0 9 * * MON-FRI"
    assert {typed, Cron("0 9 * * MON-FRI")} == {typed}
    assert Cron(" @Daily").expression == "@daily"


def test_fires_run_out_with_the_years():
    assert next_fires("0 0 9 1 1 ? 2026-2028", after=NEW_YEAR) == [
        at("2027-01-01T09:00Z"),
        at("2028-01-01T09:00Z"),
    ]
    assert next_fires("0 0 9 1 1 ? 2020", after=NEW_YEAR) == []


def test_fires_are_from_now_by_default():
    before = datetime.now(UTC)
    (fire,) = next_fires("* * * * * ?", count=1)
    assert before < fire <= datetime.now(UTC) + timedelta(seconds=1)


def test_a_naive_after_is_refused():
    with pytest.raises(ValueError, match="no time zone"):
        next_fires("@daily", after=at("2027-01-01T00:00"))


def test_cron_needs_neither_django_nor_holidays():
    script = (
        "import sys; from triggers.schedules import next_fires; next_fires('@daily');"
        "print({'django', 'holidays'} & set(sys.modules))"
    )
    root = Path(__file__).parents[3]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "set()\n"


def field(low, high):
    numbers = st.integers(low, high)
    ranges = st.tuples(numbers, numbers).map(lambda pair: f"{min(pair)}-{max(pair)}")
    steps = st.builds("{}/{}".format, st.just("*") | ranges | numbers, st.integers(1, high))
    return st.just("*") | st.lists(numbers.map(str) | ranges | steps, min_size=1, max_size=3).map(",".join)


@seeded
@given(
    st.tuples(field(0, 59), field(0, 23), field(1, 31), field(1, 12), field(0, 7)).map(" ".join),
    st.integers(0, 10**8),
)
def test_unix_expressions_agree_with_cronsim(cron, seconds):
    after = NEW_YEAR + timedelta(seconds=seconds)
    try:
        expected = list(islice(CronSim(cron, after), 5))
    except CronSimError:
        assert "never fire" in str(refusal(cron))
    else:
        assert next_fires(cron, after=after) == expected


PIECES = [*"*?/-,#LW0157²٣", "31", "60", "2030", "MON", "FEB", "@", "9" * 30]
odd_fields = st.sampled_from("**?1") | st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)


@settings(seeded, max_examples=400)
@given(st.text(max_size=30) | st.lists(odd_fields, min_size=5, max_size=7).map(" ".join))
def test_garbage_is_either_refused_or_a_working_schedule(text):
    try:
        timetable = Timetable(Cron(text), zone("UTC"))
    except ScheduleError:
        return
    fires = timetable.upcoming(at("1969-01-01T00:00Z"), 3)
    assert fires
    assert all(a < b for a, b in pairwise(fires))
    assert timetable.describe("en") != timetable.describe("pt-br")

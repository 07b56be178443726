from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from executors.clock import database_now
from orchestration.timing.deadlines import deadline, deadlines_of
from tests.support.engine import FAILURE, Engine, job
from triggers.specs import AlertSpec, Invalid

OPS = "ops@example.com"


@pytest.mark.parametrize(
    ("done_by", "due", "expected"),
    [
        ("08:00", "2027-03-01T02:00-05:00", "2027-03-01T08:00-05:00"),
        ("08:00", "2027-03-01T22:00-05:00", "2027-03-02T08:00-05:00"),
        ("08:00", "2027-03-01T08:00-05:00", "2027-03-02T08:00-05:00"),
        ("00:00", "2027-03-01T22:00-05:00", "2027-03-02T00:00-05:00"),
        ("08:00", "2027-03-13T22:00-05:00", "2027-03-14T08:00-04:00"),
        ("10h", "2027-03-13T22:00-05:00", "2027-03-14T09:00-04:00"),
        ("02:30", "2027-03-14T01:45-05:00", "2027-03-14T03:00-04:00"),
        ("01:30", "2027-11-07T00:00-04:00", "2027-11-07T01:30-04:00"),
        ("01:30", "2027-11-07T01:15-05:00", "2027-11-07T01:30-05:00"),
    ],
)
def test_a_clock_time_is_the_next_after_the_slot(done_by, due, expected):
    limit = AlertSpec.parse({"to": OPS, "done_by": done_by}).done_by
    found = deadline(limit, datetime.fromisoformat(due).astimezone(UTC), ZoneInfo("America/New_York"))
    assert found == datetime.fromisoformat(expected)


def test_a_spread_wins_no_further_day():
    due = datetime(2027, 3, 1, 8, 10, tzinfo=UTC)
    assert deadline(time(8), due, ZoneInfo("UTC"), shift=1200) == due.replace(minute=0)


@pytest.mark.parametrize(("typed", "stored"), [(" 8:00 ", "08:00"), ("90M", "1h30m"), (45, "45s")])
def test_it_is_read_as_people_type_it(typed, stored):
    assert AlertSpec.parse({"to": OPS, "events": [], "done_by": typed}).as_data()["done_by"] == stored


@pytest.mark.parametrize("typed", ["25:00", "8am", "0s", "-1h", True, ["08:00"]])
def test_anything_else_is_refused(typed):
    with pytest.raises(Invalid) as refusal:
        AlertSpec.parse({"to": OPS, "done_by": typed})
    assert [fault.path for fault in refusal.value.faults] == [("done_by",)]


def test_attempts_and_steps_share_their_slots_deadlines_and_a_backfill_has_none(db):
    engine, slot = Engine(), database_now().replace(microsecond=0) - timedelta(seconds=1)
    earlier, tokyo = slot - timedelta(days=1), (slot + timedelta(hours=3)).astimezone(ZoneInfo("Asia/Tokyo"))
    daily = {"every": "24h", "start": earlier.isoformat(), "timezone": "Asia/Tokyo"}
    own = {"to": OPS, "done_by": tokyo.time()}
    steps = [{"name": "erp", "command": "true"}]
    closing = job("closing", daily, steps=steps, retries={"attempts": 2, "delay": 0}, alerts=own)
    engine.apply(closing, alerts={"to": OPS, "done_by": "1h"}, now=slot - timedelta(hours=1))
    engine.fire()
    engine.work(FAILURE)
    engine.scheduler.backfill("closing", earlier, earlier)
    engine.work(FAILURE)
    both = [slot + timedelta(hours=1), slot + timedelta(hours=3)]
    assert [deadlines_of(row) for row in engine.rows()] == [[]] * 4 + [both] * 4

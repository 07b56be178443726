from datetime import timedelta

import pytest

from executors.clock import database_now
from tests.support.engine import job
from triggers.models import Trigger

DAY = timedelta(days=1)


@pytest.fixture
def missed(engine):
    """The 44 daily slots of a job, which no Beat has fired. Another job has the same schedule."""
    first = database_now().replace(microsecond=0) - 43 * DAY - timedelta(hours=1)
    trigger = {"every": "24h", "start": first.isoformat(), "misfire": "skip", "timezone": "UTC"}
    engine.apply(job("a", trigger), job("b", trigger), now=first - DAY)
    assert {row.next_fire_at for row in Trigger.objects.all()} == {first}
    return [first + number * DAY for number in range(44)]


@pytest.mark.parametrize("recorded_by", ["a tick", "a pause"])
@pytest.mark.parametrize("backfilled", [[0], [0, 1, 2, 20], [43], range(44)])
def test_a_span_of_missed_slots_leaves_out_those_that_were_backfilled(
    engine, missed, backfilled, recorded_by
):
    for index in backfilled:
        engine.scheduler.backfill("a", missed[index], missed[index])

    engine.fire() if recorded_by == "a tick" else engine.scheduler.pause(["a", "b"])

    left = [slot for index, slot in enumerate(missed) if index not in backfilled]
    for name, slots in (("a", left), ("b", missed)):
        spans = [
            (row.scheduled_at, row.reason_values["first"], row.reason_values["count"])
            for row in engine.rows(name)
            if row.reason == "missed_span"
        ]
        assert spans == ([(slots[0], slots[0].isoformat(), len(slots))] if slots else [])


def test_the_slots_of_several_triggers_run_oldest_first(engine):
    engine.apply(job("a", {"cron": "0 18 * * *"}, {"cron": "0 6 * * *"}))
    now = database_now()

    slots = engine.scheduler.backfill("a", now - 4 * DAY, now - DAY)

    runs = engine.work()
    assert len(runs) == 6
    assert [run.scheduled_at for run in runs] == sorted(slot.scheduled_at for slot in slots)
    assert [run.id for run in runs] == [slot.execution for slot in slots]

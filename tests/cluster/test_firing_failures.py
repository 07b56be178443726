"""A trigger that one server cannot fire."""

import time
from contextlib import contextmanager
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from shutil import copytree

import pytest

from executors.clock import database_now
from orchestration.models import Execution
from orchestration.scheduling import firing, firing_failures
from tests.cluster.evidence import function
from tests.cluster.rig import QUICK
from tests.support.waiting import wait_until
from triggers.catalog.reviving import revive_readable_triggers
from triggers.models import Trigger

ZONE = "America/Ciudad_Juarez"


@pytest.fixture
def due(fleet):
    """The jobs `juarez` and `other`, each with one slot that is due."""
    fleet.define("juarez", triggers=[{"every": "1h", "timezone": ZONE}])
    fleet.define("other", triggers=[{"every": "1h"}])
    make_due()
    return fleet


@pytest.fixture
def later(monkeypatch):
    """`later(seconds)` moves the clock by which a Beat times its failures."""

    class Clock:
        ahead = 0.0

        def __call__(self, seconds):
            self.ahead += seconds

        def monotonic(self):
            return time.monotonic() + self.ahead

    monkeypatch.setattr(firing_failures, "time", clock := Clock())
    return clock


def make_due(ago=1):
    moment = database_now().replace(microsecond=0) - timedelta(seconds=ago)
    Trigger.objects.update(anchor=moment, next_fire_at=moment)


@contextmanager
def failing_here(error):
    def timetable_for(schedule, real=firing.timetable_for):
        if schedule.timezone == ZONE:
            raise error
        return real(schedule)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(firing, "timetable_for", timetable_for)
        yield


def juarez():
    rows = Execution.objects.filter(job_name="juarez").order_by("id")
    return Trigger.objects.get(job__name="juarez").state, [row.reason or row.status for row in rows]


@pytest.mark.parametrize("error", [ValueError("no such zone"), MemoryError()])
def test_a_beat_leaves_what_it_cannot_fire_to_another(due, error):
    with failing_here(error):
        beat = firing.Firer()
        beat.step()
        assert beat.step() == firing.LONGEST_SLEEP
    assert Execution.objects.get().job_name == "other"
    assert juarez() == ("NORMAL", [])
    firing.Firer().step()
    assert juarez() == ("NORMAL", ["PREPARING"])


def test_more_failing_triggers_than_a_batch_hold_up_no_other(due, monkeypatch):
    monkeypatch.setattr(firing, "BATCH", 1)
    Trigger.objects.filter(job__name="juarez").update(next_fire_at=database_now() - timedelta(seconds=30))
    with failing_here(ValueError()):
        beat = firing.Firer()
        beat.step(), beat.step()
    assert Execution.objects.get().job_name == "other"


def test_with_ha_off_a_passing_fault_costs_no_slot(due, configure, later):
    configure(ha_enabled=False)
    beat = firing.Firer()
    with failing_here(OSError("Too many open files")):
        beat.step()
    later(firing_failures.RETRY_AFTER)
    beat.step()
    assert juarez() == ("NORMAL", ["PREPARING"])


def test_it_is_in_error_only_when_nobody_has_fired_that_same_slot_for_offline_after(due, configure, later):
    configure(offline_after=100)
    with failing_here(ValueError("no such zone")):
        beat = firing.Firer()
        beat.step()
        later(99)
        make_due(ago=20)
        beat.step()
        later(50)
        beat.step()
        assert juarez() == ("NORMAL", [])
        later(50)
        beat.step()
    assert juarez() == ("ERROR", ["bad_trigger"])


def test_a_server_that_can_read_a_trigger_takes_it_out_of_error(due):
    for name in ("broken", "paused"):
        due.define(name, triggers=[{"every": "1h"}], paused=name == "paused")
    Trigger.objects.update(state="ERROR", error="no such zone", next_fire_at=None)
    Trigger.objects.filter(job__name="broken").update(timezone="Mars/Olympus")
    revive_readable_triggers()
    states = dict(Trigger.objects.values_list("job__name", "state"))
    assert states == {"juarez": "NORMAL", "other": "NORMAL", "broken": "ERROR", "paused": "PAUSED"}
    revived = Trigger.objects.get(job__name="juarez")
    assert revived.error == ""
    assert revived.next_fire_at > database_now()


@pytest.mark.slow
def test_an_older_tzdata_on_one_server_stops_no_trigger(make_cluster):
    cluster = make_cluster(2, links=False, **QUICK)
    site, (a, b) = cluster.site, cluster.servers
    older = Path(copytree(str(files("tzdata")), site.folder / "older" / "tzdata"))
    (older / "zones").write_text((older / "zones").read_text().replace(f"{ZONE}\n", ""))
    a.start(PYTHONPATH=f"{older.parent}:{site.env['PYTHONPATH']}")
    b.start()
    cluster.start()
    cluster.apply(function("juarez", overlap="allow", triggers=[{"every": "1s", "timezone": ZONE}]))
    a.process.wait_for_log("trigger.not_fired_here")
    first = cluster.next_success("juarez")
    beyond = first["scheduled_at"] + timedelta(seconds=QUICK["AGENDA_OFFLINE_AFTER"] + 3)
    wait_until(lambda: cluster.history("juarez")[-1]["scheduled_at"] > beyond)
    assert not cluster.history(reason="bad_trigger")

    b.process.stop()
    cluster.wait_for("juarez", reason="bad_trigger")
    b.start()
    cluster.next_success("juarez")

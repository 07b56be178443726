from datetime import timedelta

import pytest

from executors import presence
from orchestration.scheduling import declarations
from scheduler_project import job
from triggers import handlers
from triggers.models import Job, Trigger


@pytest.fixture
def sync(fleet, monkeypatch):
    """`sync("a", report="1h")`: the executor a syncs, with code that declares `report` for every hour."""

    def as_executor(name, watched_for=10_000, company=None, **declared):
        monkeypatch.setattr(handlers, "_handlers", {})
        for job_name, every in declared.items():
            job(job_name, every=every, company=company)(print)
        declarations.sync(fleet.boots[name], watched_for=timedelta(seconds=watched_for))
        return {name: every / 3600 for name, every in Trigger.objects.values_list("job__name", "every")}

    return as_executor


def test_a_declared_job_is_registered_once_and_later_syncs_leave_it_alone(sync):
    assert sync("a", report="1h") == {"report": 1}
    before = list(Trigger.objects.values())
    sync("b", report="1h")
    sync("a", report="1h")
    assert list(Trigger.objects.values()) == before


def test_the_newest_declaration_wins_through_a_rolling_upgrade(fleet, sync):
    sync("a", report="1h")
    sync("b", report="1h")
    assert sync("a", report="2h") == {"report": 2}
    fleet.boot("b")
    assert sync("b", report="1h") == {"report": 2}
    fleet.silence("a", 2000)
    assert sync("b", report="1h", watched_for=0) == {"report": 2}
    assert sync("b", report="1h") == {"report": 1}


def test_an_operators_pause_outlasts_a_new_declaration_and_an_absence(fleet, sync):
    sync("a", report="1h")
    fleet.scheduler.pause("report")
    sync("a", report="2h")
    sync("a")
    assert sync("a", report="3h") == {"report": 3}
    assert Trigger.objects.get().next_fire_at is None


def test_an_orphan_goes_when_no_executor_short_of_offline_declares_it(fleet, sync):
    fleet.define("by-hand", triggers=[{"every": "5h"}])
    sync("a", report="1h")
    sync("b", report="1h")
    fleet.silence("a", 1000)
    assert "report" in sync("b")
    fleet.silence("a", 1000)
    assert "report" in sync("b", watched_for=1999)
    assert sync("b") == {"by-hand": 5}
    assert not Job.objects.filter(name="report").exists()


def test_a_clean_stop_orphans_nothing(fleet, sync):
    sync("a", report="1h")
    presence.sign_off(fleet.boots["a"])
    assert sync("b") == {"report": 1}


def test_a_restart_does_not_bring_back_what_a_dead_server_once_declared(fleet, sync):
    sync("b", report="1h")
    sync("a", report="2h", gone="1h")
    fleet.silence("a", 100_000)
    assert sync("b", report="1h") == {"report": 1}
    assert sync("b", report="1h", watched_for=0) == {"report": 1}


def test_an_executor_declares_only_for_the_companies_that_it_serves(sync, configure):
    configure(multi_tenant_enabled=True, companies=("acme",))
    assert sync("a", company="other", report="1h") == {}
    assert sync("a", company="ACME", report="1h") == {"report": 1}
    assert Job.objects.get().company.slug == "acme"


def test_with_ha_off_only_the_running_code_counts(sync, configure):
    sync("a", report="1h")
    configure(ha_enabled=False)
    assert sync("b", watched_for=0) == {}

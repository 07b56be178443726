from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from executors import presence
from orchestration.scheduling import declarations
from scheduler_project import Scheduler, job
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


@pytest.fixture
def sync_for_all(fleet, monkeypatch, configure):
    """Takes each job's keys by its name, and gives the names of each company's jobs."""
    configure(multi_tenant_enabled=True)
    fleet.scheduler.add_company("acme")

    def as_executor(name="a", **declared):
        monkeypatch.setattr(handlers, "_handlers", {})
        for job_name, keys in declared.items():
            job(job_name, **{"all_companies": True, "every": "1h", **keys})(print)
        declarations.sync(fleet.boots[name], watched_for=timedelta(hours=3))
        return sorted(f"{one.company.slug}/{one.name}" for one in Job.objects.all())

    return as_executor


def test_a_job_for_all_companies_reaches_later_ones_and_leaves_with_its_code(fleet, sync_for_all):
    assert sync_for_all(report={}) == ["acme/report", "default/report"]
    Scheduler("acme").pause("report")
    fleet.scheduler.add_company("globex")
    assert sync_for_all(report={"every": "2h"}) == ["acme/report", "default/report", "globex/report"]
    assert set(Trigger.objects.values_list("every", flat=True)) == {7200}
    assert Job.objects.get(paused=True).company.slug == "acme"
    Scheduler("acme").resume("report")
    assert sync_for_all() == []


def test_all_companies_are_those_that_the_executor_serves(sync_for_all, configure):
    configure(companies=("acme", "not-made-yet"))
    assert sync_for_all(report={}) == ["acme/report"]
    configure(companies=(), multi_tenant_enabled=False)
    assert sync_for_all(report={}) == ["default/report"]


def test_a_job_that_one_company_refuses_holds_up_no_other(sync_for_all, caplog):
    Scheduler("acme").save_semaphore("erp", 1)
    assert sync_for_all(report={}, sync={"semaphores": ["erp"]}) == [
        "acme/report",
        "acme/sync",
        "default/report",
    ]
    refused = [(one.company, one.job) for one in caplog.records if one.message == "declaration.refused"]
    assert refused == [("default", "sync")]


def test_a_sync_with_nothing_to_do_costs_the_same_for_any_number_of_companies(fleet, sync_for_all):
    def statements():
        sync_for_all(report={}, tidy={})
        with CaptureQueriesContext(connection) as made:
            declarations.sync(fleet.boots["a"], watched_for=timedelta(hours=3))
        return len(made)

    few = statements()
    for number in range(5):
        fleet.scheduler.add_company(f"c{number}")
    assert statements() == few


def test_an_orphan_that_is_declared_again_before_its_turn_stays(fleet, sync):
    sync("a", report="1h")
    handlers.registered().clear()
    [removal] = declarations.pending_writes(fleet.boots["a"], watched_for=timedelta(hours=3))
    sync("b", report="1h")
    removal()
    assert Trigger.objects.exists()


@pytest.mark.parametrize("keys", [{}, {"every": "1h", "company": "acme"}])
def test_all_companies_needs_a_schedule_and_no_company(keys):
    with pytest.raises(TypeError, match="needs a schedule and takes no company"):
        job("report", all_companies=True, **keys)

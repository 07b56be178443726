"""`companies delete`, with the engine stepped by hand."""

import json
import threading
from datetime import timedelta

import pytest
from click.testing import CliRunner
from django.apps import apps
from django.contrib.auth.models import User
from django.db import connection, connections, models, transaction

from executors.clock import database_now
from executors.models import Company, Executor
from orchestration.alerts.watching import watch
from orchestration.housekeeping import company_removal
from orchestration.models import AuditEntry, Execution, OutputChunk
from orchestration.scheduling import declarations
from scheduler_project import NotFound, Refused, Scheduler
from scheduler_project import job as declare
from scheduler_project.cli import main
from tests.support.engine import FAILURE, Engine, job
from tests.support.waiting import wait_until
from triggers import handler_access, handlers

# These hold nothing of any one company.
SHARED = {"Executor", "Boot", "KeyRing", "FeatureFloor", "Identity", "NameLock", "Submission", "Tally"}
OURS = [
    model
    for app in ("executors", "triggers", "orchestration")
    for model in apps.get_app_config(app).get_models()
]


@pytest.fixture(autouse=True)
def _one_slice_is_enough(monkeypatch):
    """However busy the machine is."""
    monkeypatch.setattr("scheduler_project.facade.company_deletion._REMOVAL_SLICE", 600)


@pytest.fixture
def engine(db, configure, monkeypatch):
    configure(multi_tenant_enabled=True, ha_enabled=True)
    monkeypatch.setattr(handlers, "_handlers", {})
    return Engine()


@pytest.fixture
def acme(engine):
    engine.scheduler.add_company("acme", "Acme")
    Scheduler("acme").apply({"jobs": [job("sync", {"every": "1h"}), job("other")]})
    return Scheduler("acme")


def fill(engine, slug):
    """Gives the company rows of every kind."""
    engine.scheduler.add_company(slug)
    company, server = Scheduler(slug), Executor.objects.get().name
    steps = [{"name": "a", "command": "true"}, {"name": "b", "command": "true", "after": ["a"]}]
    watched = {"to": "ops@example.com", "done_by": "1m"}
    company.apply(
        {
            "tags": {"fast": server},
            "semaphores": {"erp": 1},
            "calendars": {"banks": {"workweek": "mon-sun"}},
            "alerts": ["ops@example.com"],
            "jobs": [
                job("sync", {"every": "1h", "calendar": "banks"}, semaphores=["erp"], alerts=[watched]),
                job("follower", after=["sync"]),
                job("closing", steps=steps),
            ],
        }
    )
    company.import_jobs("crontab", b"0 3 * * * true\n")
    company.apply(
        {"templates": {"erp": {"jobs": [job("made")]}}, "companies": {slug: {"use": "erp", "concurrency": 9}}}
    )
    company.set_group("support", "viewer")
    company.silence("follower", duration=timedelta(hours=1), reason="Testing")
    company.set_secret("KEY", "value")
    company.set_member(User.objects.get_or_create(username="ana")[0].username, "admin")
    company.create_token("deploy")
    declarations.sync(engine.boot, watched_for=timedelta(hours=1))
    company.run("closing")
    engine.work()
    failed = company.run("sync").id
    engine.work(FAILURE)
    for position in range(5):
        OutputChunk.objects.create(execution_id=failed, position=position, text="x")
    company.hold(timedelta(hours=1))
    company.run("sync")
    watch(database_now() + timedelta(minutes=5))


def keys_of_all_rows():
    return {model: set(model._base_manager.values_list("pk", flat=True)) for model in OURS}


def goes_with_its_company(model, seen=()):
    """Django itself deletes every row of it that has to do with a company."""
    return model is Company or any(
        field.remote_field.on_delete is models.CASCADE
        and goes_with_its_company(field.related_model, (*seen, model))
        for field in model._meta.concrete_fields
        if field.is_relation and field.related_model not in (*seen, model)
    )


@pytest.mark.exhaustive
def test_nothing_of_it_is_left_in_any_table_and_nothing_of_another_is_touched(engine, monkeypatch):
    monkeypatch.setattr(company_removal, "BATCH", 2)
    declare("tidy", every="1h", all_companies=True)(print)
    fill(engine, "globex")
    before = keys_of_all_rows()
    fill(engine, "acme")
    with_acme = keys_of_all_rows()
    filled = {model for model, keys in with_acme.items() if keys - before[model]}
    unknown = [m.__name__ for m in OURS if m not in filled and not goes_with_its_company(m)]
    assert set(unknown) <= SHARED, "Give a new model a row in `fill`, or name it in SHARED."

    assert engine.scheduler.delete_company(" ACME ").removed

    before[AuditEntry] |= set(AuditEntry.objects.filter(company=None).values_list("pk", flat=True))
    after = keys_of_all_rows()
    assert {m.__name__: keys for m in OURS if (keys := after[m] - before[m])} == {}, "left behind"
    assert {m.__name__: keys for m in OURS if (keys := (before[m] & with_acme[m]) - after[m])} == {}, (
        "another's"
    )
    assert User.objects.filter(username="ana").exists()
    entry = engine.scheduler.audit()[0]
    assert (entry.action, entry.subject, entry.details["jobs"]) == ("company.deleted", "acme", 6)


def test_it_starts_nothing_and_loses_nothing_until_its_runs_have_ended(engine, acme):
    acme.run("sync")
    run = engine.claim()
    acme.run("other")
    assert "first wait for 1 run to end" in CliRunner().invoke(main, ["companies", "delete", "acme"]).stderr
    state = engine.scheduler.delete_company("acme", wait=False)
    assert (state.runs_left, state.deleted, engine.claim()) == (1, False, None)
    with pytest.raises(TimeoutError, match="stays on hold"):
        engine.scheduler.delete_company("acme", timeout=0)
    assert (
        "`agenda hold off --company acme`" in CliRunner().invoke(main, ["hold", "--company", "acme"]).stdout
    )
    assert len(acme.jobs()) == len(acme.history()) == 2

    told = []

    def finish_it(state):
        told.append((state.runs_left, state.deleted, state.removed))
        if state.runs_left:
            engine.finish(run)

    engine.scheduler.delete_company("acme", on_progress=finish_it)
    assert told == [(1, False, False), (0, True, False), (0, True, True)]
    assert not Execution.objects.exists()


def test_ending_the_hold_calls_it_off(engine, acme, monkeypatch):
    acme.run("sync")
    engine.claim()
    monkeypatch.setattr("time.sleep", lambda seconds: acme.end_hold())
    with pytest.raises(Refused, match="ended the hold of acme, so it stays"):
        engine.scheduler.delete_company("acme")
    assert len(Scheduler("acme").jobs()) == 2


def test_a_run_of_steps_is_waited_for_only_as_far_as_its_running_step(engine, acme):
    steps = [{"name": "a", "command": "true"}, {"name": "b", "command": "true", "after": ["a"]}]
    acme.save_job(job("closing", steps=steps))
    acme.run("closing")
    step = engine.claim()
    assert engine.scheduler.delete_company("acme", wait=False).runs_left == 1
    engine.finish(step)
    assert engine.claim() is None
    assert engine.scheduler.delete_company("acme", wait=False).removed


@pytest.mark.parametrize("by", ["the same call", "beat"])
def test_one_that_is_cut_short_is_found_by_nobody_and_is_carried_on(engine, acme, by):
    with pytest.raises(TimeoutError, match="not all removed yet"):
        engine.scheduler.delete_company("acme", timeout=0)
    company_removal.carry_on()
    assert [one.slug for one in engine.scheduler.companies()] == ["default"]
    for use in (Scheduler("acme").jobs, lambda: acme.save_job(job("new"))):
        with pytest.raises(NotFound):
            use()
    for make in (engine.scheduler.add_company, lambda slug: engine.scheduler.apply({"company": slug})):
        with pytest.raises(Refused, match="is being deleted"):
            make("acme")
    if by == "beat":
        while company_removal.carry_on():
            pass
    else:
        assert engine.scheduler.delete_company("acme").removed
    assert AuditEntry.objects.filter(action="company.deleted").count() == 1
    engine.scheduler.add_company("acme")
    assert Scheduler("acme").jobs() == []


def test_what_cannot_be_deleted_is_refused_and_not_even_held(engine, acme):
    declare("tidy", every="1h", company="acme")(print)
    Executor.objects.update(handlers=handler_access.report([]))
    declarations.sync(engine.boot, watched_for=timedelta(hours=1))
    refusals = {
        "acme": "Remove that @job",
        "Default": "always exists",
        **dict.fromkeys(("", "ac\0me", "b"), "no company"),
    }
    for slug, words in refusals.items():
        with pytest.raises(Refused, match=words):
            engine.scheduler.delete_company(slug)
    assert not acme.hold_state().on


def test_the_command_says_what_will_go_and_needs_a_yes(acme, caplog, monkeypatch):
    # Not on the root logger, whose handlers a command replaces.
    monkeypatch.setattr(company_removal.log, "handlers", [caplog.handler])
    asked = CliRunner().invoke(main, ["companies", "delete", "acme"])
    assert asked.exit_code == 1
    assert "This removes acme (Acme) for good, with its\n  jobs: 2\n" in asked.stderr
    assert not acme.hold_state().on
    done = CliRunner().invoke(main, ["companies", "delete", "acme", "--yes", "--json"])
    assert (done.exit_code, json.loads(done.stdout)["removed"]) == (0, True)
    assert "jobs: 2" in done.stderr
    assert "company.removed" not in caplog.messages


def test_the_screen_wants_the_slug_and_says_what_is_still_running(engine, acme, client):
    client.defaults["HTTP_ACCEPT_LANGUAGE"] = "en"
    client.force_login(User.objects.create(username="root", is_superuser=True))
    page = "/admin/c/acme/companies/delete/"
    assert page in client.get("/admin/c/acme/companies/").text
    assert "nothing was deleted" in client.post(page, {"slug": "acne", "back": page}, follow=True).text
    acme.run("sync")
    run = engine.claim()
    assert "still has 1 run" in client.post(page, {"slug": "Acme"}, follow=True).text
    engine.finish(run)
    assert "The company acme is deleted." in client.post(page, {"slug": "acme"}, follow=True).text
    assert "deleted the company" in client.get("/admin/c/default/audit/").text


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")
@pytest.mark.django_db(transaction=True)
def test_a_claim_that_began_just_before_the_hold_is_waited_for(engine, acme):
    acme.run("sync")
    states = []

    def delete():
        states.append(Scheduler().delete_company("acme", wait=False))
        connections.close_all()

    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            )
            return cursor.fetchone() or states

    deleting = threading.Thread(target=delete)
    with transaction.atomic():
        Execution.objects.update(status="RUNNING")
        deleting.start()
        wait_until(is_waiting)
    deleting.join()
    assert [(state.runs_left, state.deleted) for state in states] == [(1, False)]

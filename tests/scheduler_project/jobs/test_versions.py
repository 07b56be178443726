"""Versions of a job, the search of the audit trail, and the guard against stale saves."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from executors.access import Actor
from executors.errors import Forbidden, NotFound, Refused, Stale
from orchestration.models import AuditEntry
from orchestration.scheduling import declarations
from scheduler_project.facade import Scheduler
from tests.support.engine import Engine
from triggers import handlers
from triggers.models import Job

SYNC = {"name": "sync", "command": "one", "triggers": [{"cron": "0 6 * * *", "timezone": "UTC"}]}
HOURLY = {"every": "1h", "timezone": "UTC"}


def by(name):
    return Scheduler(actor=Actor(name, "python", superuser=True))


def as_member(name, role):
    user = User.objects.create(username=name)
    Scheduler().set_member(name, role)
    return Scheduler(actor=Actor.of_user(user))


def changed(view):
    return [(one.key, one.before, one.after) for one in view.differences]


def test_each_save_is_a_version_with_its_author_and_its_values(scheduler):
    by("ana").save_job(SYNC)
    scheduler.pause("sync")
    scheduler.apply({"jobs": [SYNC | {"paused": False}]})
    by("bia").apply({"jobs": [SYNC | {"command": "two", "triggers": [HOURLY, *SYNC["triggers"]]}]})

    second, first = scheduler.versions("sync")

    assert [(v.number, v.actor, v.current) for v in (second, first)] == [(2, "bia", True), (1, "ana", False)]
    assert (
        changed(second)
        == changed(scheduler.audit()[0])
        == [("command", "one", "two"), ("triggers[0]", None, HOURLY)]
    )


def test_restoring_makes_a_new_version_and_keeps_the_name_and_the_pause(scheduler):
    scheduler.save_job(SYNC)
    scheduler.save_job({"name": "erp", "command": "two", "timeout": "5m", "paused": True}, rename_from="sync")

    scheduler.restore_version("sync", 1)

    assert scheduler.job("erp").spec.as_data() == SYNC | {"name": "erp", "paused": True}
    assert [version.spec["command"] for version in scheduler.versions("erp")] == ["one", "two", "one"]
    assert scheduler.restore_version("erp", 1).changes == ()
    with pytest.raises(NotFound, match="no version 9"):
        scheduler.restore_version("erp", 9)


@pytest.mark.parametrize("remove", [lambda s: s.delete("sync"), lambda s: s.apply({}, prune=True)])
def test_a_deleted_job_comes_back_paused_even_if_no_save_of_it_was_recorded(scheduler, remove):
    scheduler.save_job(SYNC)
    AuditEntry.objects.update(after=None)
    remove(scheduler)

    assert [(v.actor, v.current) for v in scheduler.versions("sync")] == [(None, False)]
    scheduler.restore_version("sync", 1)
    assert scheduler.job("sync").spec.as_data() == SYNC | {"paused": True}


def test_a_save_by_an_older_server_is_a_version_and_makes_others_stale(scheduler):
    by("ana").save_job(SYNC)
    read = scheduler.job("sync")
    Job.objects.update(target="two")

    with pytest.raises(Stale):
        scheduler.save_job(SYNC, if_revision=read.revision)
    by("bia").save_job(SYNC | {"command": "three"})
    assert [(v.actor, v.spec["command"]) for v in scheduler.versions("sync")] == [
        ("bia", "three"),
        (None, "two"),
        ("ana", "one"),
    ]


def test_what_code_declares_has_versions_too(db, monkeypatch):
    engine = Engine()
    for cron in ("0 6 * * *", "0 7 * * *"):
        monkeypatch.setattr(handlers, "_handlers", {})
        handlers.job("declared", cron=cron)(print)
        declarations.sync(engine.boot, watched_for=timedelta())

    newest, _ = engine.scheduler.versions("declared")
    assert (newest.via, changed(newest)) == (
        "code",
        [("declared_triggers[0].cron", "0 6 * * *", "0 7 * * *")],
    )
    with pytest.raises(Refused, match="Change its @job"):
        engine.scheduler.restore_version("declared", 1)
    handlers.registered().clear()
    declarations.sync(engine.boot, watched_for=timedelta())
    assert engine.scheduler.audit(job="declared")[0].action == "job.deleted"


def test_old_values_are_for_admins_and_a_restored_command_needs_server_access(scheduler):
    scheduler.save_job(SYNC | {"alerts": ["json://127.0.0.1:1/hunter2"]})
    scheduler.save_job(SYNC | {"command": "two"})
    operator, admin = as_member("olga", "operator"), as_member("ana", "admin")

    assert "hunter2" not in str(list(AuditEntry.objects.values()))
    assert [entry.differences for entry in operator.audit(job="sync")] == [[], []]
    assert all(entry.differences for entry in admin.audit(job="sync"))
    with pytest.raises(Forbidden):
        operator.versions("sync")
    with pytest.raises(Forbidden, match="server access"):
        admin.restore_version("sync", 1)


def test_the_audit_follows_a_job_through_renames_and_leaves_out_its_namesakes(scheduler):
    def actions(job):
        return [f"{entry.action} {entry.subject}" for entry in reversed(scheduler.audit(job=job))]

    scheduler.save_job(SYNC)
    scheduler.save_semaphore("sync", 1)
    scheduler.save_job(SYNC | {"name": "b"}, rename_from="sync")
    scheduler.run("b")
    scheduler.save_job(SYNC | {"name": "c"}, rename_from="b")
    scheduler.save_job(SYNC)
    scheduler.pause("sync")

    assert actions("C") == actions("b") == ["job.created sync", "job.renamed b", "job.run b", "job.renamed c"]
    assert actions("sync") == ["job.created sync", "job.paused sync"]
    assert actions("yn") == ["job.created sync", "job.created sync", "job.paused sync"]
    assert actions("other") == actions("\0") == []


def test_the_audit_is_searched_by_person_and_date(scheduler):
    by("Ana Lima").save_job(SYNC)
    yesterday = timezone.now() - timedelta(days=1)
    AuditEntry.objects.update(at=yesterday)
    by("bia").pause("sync")

    def actors(**wanted):
        return [entry.actor for entry in scheduler.audit(**wanted)]

    assert actors(actor="ana") == actors(until=yesterday) == ["Ana Lima"]
    assert actors(since=yesterday + timedelta(hours=1), job="sync") == ["bia"]


SAVES = {
    "job": (lambda s, n, **o: s.save_job(SYNC | {"timeout": f"{n}m"}, **o), Scheduler.jobs),
    "semaphore": (lambda s, n, **o: s.save_semaphore("erp", n, **o), Scheduler.semaphores),
    "calendar": (
        lambda s, n, **o: s.save_calendar("br", {"closed": [f"2030-01-0{n}"]}, **o),
        Scheduler.calendars,
    ),
    "alerts": (lambda s, n, **o: s.save_alerts(["a@example.com", f"{n}@example.com"], **o), Scheduler.alerts),
    "secret": (lambda s, n, **o: s.set_secret("KEY", str(n), **o), Scheduler.secrets),
    "member": (
        lambda s, n, **o: s.set_member("ana", ("admin", "operator", "viewer")[n - 1], **o),
        Scheduler.members,
    ),
}


@pytest.mark.parametrize("kind", SAVES)
def test_a_save_that_names_a_revision_overwrites_no_other(scheduler, kind):
    save, read = SAVES[kind]
    User.objects.create(username="ana")
    with pytest.raises(Stale, match="no longer exists"):
        save(scheduler, 1, if_revision="0123")
    save(scheduler, 1, if_revision="none")
    first = read(scheduler)[0].revision
    save(scheduler, 2, if_revision=first)
    second = read(scheduler)

    for revision, why in ((first, "changed meanwhile"), ("none", "already exists")):
        with pytest.raises(Stale, match=why):
            save(scheduler, 3, if_revision=revision)
    assert read(scheduler) == second


def test_a_connection_stays_one_unless_that_is_said(scheduler):
    scheduler.set_secret("ERP", "redis://127.0.0.1:1", connection=True)
    scheduler.set_secret("erp", "redis://127.0.0.1:2")
    with pytest.raises(Refused, match="connection"):
        scheduler.set_secret("ERP", "no URL")
    assert scheduler.secrets()[0].is_connection

    scheduler.set_secret("ERP", "no URL", connection=False)
    assert not scheduler.secrets()[0].is_connection


def test_the_only_admin_cannot_step_down(scheduler):
    ana = as_member("ana", "admin")
    as_member("left", "admin")
    User.objects.filter(username="left").update(is_active=False)

    for step_down in (lambda: ana.set_member("ana", "operator"), lambda: ana.remove_member("ana")):
        with pytest.raises(Refused, match="only admin"):
            step_down()
    bia = as_member("bia", "admin")
    ana.remove_member("bia")
    # Her request began while she was still an admin.
    with pytest.raises(Refused, match="only admin"):
        bia.remove_member("ana")
    scheduler.remove_member("ana")

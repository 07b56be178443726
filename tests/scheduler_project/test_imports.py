from datetime import timedelta

import pytest
from django.db import DatabaseError
from django.utils import timezone
from django_celery_beat.models import (
    CrontabSchedule,
    IntervalSchedule,
    PeriodicTask,
    PeriodicTasks,
    SolarSchedule,
)

from executors import companies, secrets
from executors.access import Actor, Grant
from executors.errors import Forbidden, Refused
from executors.models import Secret
from orchestration.models import AuditEntry
from scheduler_project.facade import Scheduler
from tests.triggers.importers.reading import SAMPLES, quartz_file, quartz_job, quartz_trigger
from triggers import catalog, handlers
from triggers.models import Calendar, Job, Trigger
from triggers.specs import Document

pytestmark = pytest.mark.django_db

FILES = [
    ("crontab", "integra.crontab", None),
    ("crontab", "relatorios_crlf.crontab", "cp1252"),
    ("quartz", "quartz_jobs_legado.xml", None),
]


@pytest.fixture
def company():
    return companies.resolve(None)


def crontab(*lines, **options):
    return Scheduler().import_jobs("crontab", "\n".join(lines).encode(), **options)


def import_samples(**options):
    reports = [
        Scheduler().import_jobs(kind, (SAMPLES / name).read_bytes(), encoding=encoding, **options)
        for kind, name, encoding in FILES
    ]
    return [entry for report in reports for entry in report.entries]


def apply(company, **document):
    catalog.apply(company, Document.parse(document), timezone.now())


def results(report):
    return [(entry.job and entry.job["name"], entry.verdict, entry.action) for entry in report.entries]


def schedules():
    return sorted(Trigger.objects.values_list("job__name", "cron"))


def stored_secrets():
    return {secret.name: secrets.reveal(secret) for secret in Secret.objects.all()}


def test_a_dry_run_saves_nothing_and_shows_what_the_import_then_does():
    preview = import_samples(dry_run=True)
    assert not any(model.objects.exists() for model in (Job, Secret, AuditEntry))
    entries = import_samples()
    assert [(e.verdict, e.reason, e.job) for e in entries] == [(e.verdict, e.reason, e.job) for e in preview]
    assert Job.objects.count() == 14 + 8 + 3
    assert stored_secrets() == {"PGPASSWORD": "valor-ficticio", "smtp.senha": "valor-ficticio"}
    assert "valor-ficticio" not in repr([entries, *AuditEntry.objects.values(), *Job.objects.values()])
    live = Trigger.objects.filter(next_fire_at__isnull=False)
    assert live.count() == sum(entry.verdict == "imported" for entry in entries) == 13 + 6 + 1


def test_importing_again_changes_nothing():
    import_samples()
    before = [*Job.objects.values(), *Trigger.objects.values(), *AuditEntry.objects.values()]
    assert {entry.action for entry in import_samples()} == {"unchanged", None}
    assert [*Job.objects.values(), *Trigger.objects.values(), *AuditEntry.objects.values()] == before


def test_lines_that_have_moved_keep_their_jobs():
    crontab("0 1 * * * sync", "0 2 * * * sync", "@daily twice", "@daily twice")
    report = crontab(
        "0 0 * * * sync new", "@daily twice", "# Later", "0 2 * * * sync", "0 1 * * * sync", "@daily twice"
    )
    assert [(name, action) for name, _, action in results(report)] == [
        ("sync-3", "created"),
        ("twice", "unchanged"),
        ("sync-2", "updated"),
        ("sync", "unchanged"),
        ("twice-2", "unchanged"),
    ]
    assert Job.objects.get(name="sync-2").description == "Later"


def test_an_edited_file_updates_its_jobs_and_deletes_none():
    crontab("TOKEN=old", "0 1 * * * sync", "0 2 * * * sync", "@daily gone", filename="a")
    report = crontab("TOKEN=new", "0 2 * * * sync", "0 5 * * * sync", filename="a")
    assert results(report) == [("sync-2", "imported", "updated"), ("sync", "imported", "updated")]
    assert schedules() == [("gone", "0 0 * * *"), ("sync", "0 5 * * *"), ("sync-2", "0 2 * * *")]
    assert report.entries[1].reason == "It updates sync: env, triggers.cron."
    assert stored_secrets() == {"TOKEN": "old", "TOKEN-2": "new"}
    assert "The job gone is left as it is" in report.notes[0]


@pytest.mark.parametrize(("filename", "verdict"), [("b", "imported"), ("", "paused")])
def test_the_same_command_from_elsewhere_replaces_nothing(filename, verdict):
    crontab("0 1 * * * sync", filename="a")
    report = crontab("0 2 * * * sync", filename=filename)
    assert results(report) == [("sync-2", verdict, "created")]
    assert "An earlier import made sync " in report.entries[0].reason
    assert results(crontab("0 2 * * * sync", filename=filename)) == [("sync-2", verdict, "unchanged")]


def test_unrelated_jobs_and_secrets_of_the_same_name_are_left_alone(company):
    apply(company, jobs=[{"name": "Backup", "command": "mine"}])
    secrets.store(company, "pgpassword", "mine")
    report = crontab("PGPASSWORD=one", "@daily backup", "PGPASSWORD=two", "@daily dump", "@hourly dump")
    assert [(e.job["name"], e.job["env"]["PGPASSWORD"]["secret"]) for e in report.entries] == [
        ("backup-2", "PGPASSWORD-2"),
        ("dump", "PGPASSWORD-3"),
        ("dump-2", "PGPASSWORD-3"),
    ]
    assert Job.objects.get(name="Backup").target == "mine"
    assert stored_secrets() == {"pgpassword": "mine", "PGPASSWORD-2": "one", "PGPASSWORD-3": "two"}


def test_what_was_changed_in_agenda_outlives_another_import(company):
    lines = ["TOKEN=old", "0 1 * * * edited", "0 2 * * * stopped", "0 3 * * * renamed"]
    crontab(*lines, filename="a")
    apply(company, jobs=[{"name": "edited", "command": "edited", "triggers": [{"cron": "7 7 * * *"}]}])
    catalog.set_paused(Job.objects.filter(name="stopped"), True, timezone.now())
    Job.objects.filter(name="renamed").update(name="other")
    secrets.store(company, "TOKEN", "rotated")

    report = crontab(*lines, filename="a")
    assert results(report) == [
        ("edited", "imported", "unchanged"),
        ("stopped", "paused", "unchanged"),
        ("other", "imported", "unchanged"),
    ]
    assert report.entries[0].next_fires[0].minute == 7
    assert stored_secrets() == {"TOKEN": "rotated"}

    (conflict,) = crontab("0 9 * * * edited", filename="a").entries
    assert conflict.verdict == "refused"
    assert "Both this entry and the job edited have changed" in conflict.reason
    assert ("edited", "7 7 * * *") in schedules()


def test_paused_holds_everything_until_an_import_without_it():
    lines = ["@daily live", "#@daily parked"]
    assert [entry.verdict for entry in crontab(*lines, paused=True).entries] == ["paused", "paused"]
    assert not Trigger.objects.filter(next_fire_at__isnull=False).exists()
    assert results(crontab(*lines)) == [("live", "imported", "updated"), ("parked", "paused", "unchanged")]


def test_a_quartz_job_starts_once_its_handler_and_calendar_exist(company, monkeypatch):
    data = quartz_file(quartz_job(), quartz_trigger(), quartz_trigger(name="u", calendar_name="br"))

    def verdicts():
        return [entry.verdict for entry in Scheduler().import_jobs("quartz", data, filename="q.xml").entries]

    assert verdicts() == ["paused", "paused"]
    monkeypatch.setattr(handlers, "_handlers", {})
    handlers.job("example.Report")(print)
    assert verdicts() == ["imported", "paused"]
    apply(company, calendars={"br": {"country": "BR"}})
    assert verdicts() == ["imported", "imported"]
    assert Trigger.objects.filter(next_fire_at__isnull=False).count() == Trigger.objects.count() == 2


def test_jobs_that_came_back_in_a_job_file_are_not_imported_twice(company):
    import_samples()
    exported = catalog.export(company).as_data()
    Job.objects.all().delete()
    apply(company, **exported)
    assert catalog.export(company).as_data() == exported
    assert {entry.action for entry in import_samples()} == {"unchanged", None}


@pytest.mark.parametrize(
    ("kind", "data", "options", "cause"),
    [
        ("crontabs", b"", {}, "Did you mean 'crontab'"),
        ("crontab", None, {}, "Give the crontab file"),
        ("crontab", b"@daily a", {"timezone": "Mars"}, "--timezone"),
        ("crontab", b"#" * 5_000_001, {}, "over 5 MB"),
        ("quartz", b"", {"system": True}, "--system"),
        ("celery-beat", b"", {}, "takes no file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_requests(kind, data, options, cause):
    with pytest.raises(Refused, match=cause):
        Scheduler().import_jobs(kind, data, **options)


@pytest.mark.parametrize(
    ("grant", "kind", "data", "cause"),
    [
        (Grant("operator", True), "crontab", b"", "role admin"),
        (Grant("admin", False), "crontab", b"", "server access"),
        (Grant("admin", True), "celery-beat", None, "superuser"),
    ],
)
def test_who_may_not_import(company, grant, kind, data, cause):
    scheduler = Scheduler(actor=Actor("ana", "screen", grants={company.pk: grant}))
    with pytest.raises(Forbidden, match=cause):
        scheduler.import_jobs(kind, data, dry_run=True)


@pytest.fixture
def rows():
    friday_13th = CrontabSchedule.objects.create(minute="0", hour="9", day_of_month="13", day_of_week="fri")
    hourly = IntervalSchedule.objects.create(every=1, period="hours")
    sunset = SolarSchedule.objects.create(event="sunset", latitude=0, longitude=0)
    ran = timezone.now() - timedelta(minutes=10)
    PeriodicTask.objects.create(name="luck", task="shop.luck", crontab=friday_13th)
    PeriodicTask.objects.create(name="sync", task="shop.sync", interval=hourly, args="[1]", last_run_at=ran)
    PeriodicTask.objects.create(name="off", task="shop.off", interval=hourly, enabled=False)
    PeriodicTask.objects.create(name="lights", task="shop.lights", solar=sunset)


def enabled_rows():
    return set(PeriodicTask.objects.filter(enabled=True).values_list("name", flat=True))


def test_periodic_tasks_move_and_their_originals_are_disabled(rows, company):
    apply(company, calendars={"only-fri": {"workweek": "mon"}})
    watched = PeriodicTasks.last_change()
    report = Scheduler().import_jobs("celery-beat")
    assert [entry.verdict for entry in report.entries] == ["imported", "imported", "paused", "refused"]
    assert enabled_rows() == {"lights"}
    assert PeriodicTasks.last_change() > watched
    luck, sync = (Trigger.objects.get(job__name=name) for name in ("luck", "sync"))
    assert f"{luck.next_fire_at:%d %H}" == "13 09"
    assert (luck.calendar.name, luck.calendar.definition) == ("only-fri-2", {"workweek": ["fri"]})
    assert sync.next_fire_at == PeriodicTask.objects.get(name="sync").last_run_at + timedelta(hours=1)

    again = Scheduler().import_jobs("celery-beat")
    assert results(again)[:2] == [("luck", "imported", "unchanged"), ("sync", "imported", "unchanged")]
    assert Calendar.objects.count() == 2


@pytest.mark.parametrize("options", [{"dry_run": True}, {"paused": True}])
def test_originals_run_until_their_jobs_do(rows, options):
    Scheduler().import_jobs("celery-beat", **options)
    assert enabled_rows() == {"luck", "sync", "lights"}
    PeriodicTask.objects.filter(name="sync").update(last_run_at=timezone.now())
    Scheduler().import_jobs("celery-beat")
    assert enabled_rows() == {"lights"}
    assert dict(Job.objects.values_list("name", "paused")) == {"luck": False, "sync": False, "off": True}


@pytest.mark.django_db(transaction=True)
def test_jobs_and_originals_change_together_or_not_at_all(rows, monkeypatch):
    def fail():
        raise DatabaseError("connection lost")

    monkeypatch.setattr(PeriodicTasks, "update_changed", fail)
    with pytest.raises(DatabaseError):
        Scheduler().import_jobs("celery-beat")
    assert not Job.objects.exists()
    assert enabled_rows() == {"luck", "sync", "lights"}

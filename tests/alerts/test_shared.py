import threading
from datetime import timedelta

import pytest
from click.testing import CliRunner
from django.db import connection

from executors import secrets
from executors.access import Actor, Grant
from executors.clock import database_now
from executors.errors import Forbidden, NotFound, Refused, Stale
from executors.models import Company, Executor, FeatureFloor
from orchestration.alerts.sending import Sender
from orchestration.alerts.watching import watch
from orchestration.models import Delivery, Execution, Incident, UngroupedAlert
from scheduler_project.cli.alerts import alerts as cli_alerts
from scheduler_project.cli.tenancy import secrets as cli_secrets
from scheduler_project.facade import Scheduler
from tests.alerts.companies import ONCALL, SLUGS, add, play, told
from tests.orchestration.test_feature_floor import register_as_0_1_0
from tests.support.engine import FAILURE, SUCCESS, Engine, job
from tests.support.waiting import wait_until
from triggers import jobfile
from triggers.specs import Invalid

pytestmark = pytest.mark.usefixtures("multi_tenant")


def share(*rules):
    Scheduler().save_shared_alerts(rules or [ONCALL])


def test_one_job_in_many_companies_is_one_message_and_so_is_its_recovery(engine):
    share()
    add(engine, job("sync"), job("other"))
    play(engine, "sync", FAILURE, SLUGS[:1])
    assert told() == []
    play(engine, "sync", FAILURE, SLUGS[1:])
    play(engine, "other", FAILURE, ["globex"])
    assert told(seconds=30) == []
    assert told(seconds=41) == ["[Agenda] sync failed in 3 companies"]
    assert told(seconds=71) == ["[Agenda, globex] other failed"]
    first = Scheduler().shared_deliveries()[-1]
    assert first.companies == SLUGS
    assert first.body.startswith("Companies: acme, globex, initech.\nIn acme, for example:")
    assert "exited with code 3" in first.body
    assert first.body.endswith("/admin/all-companies/grid/?job=sync")

    play(engine, "sync", SUCCESS, SLUGS[:2])
    assert told(minutes=3) + told(minutes=4) == ["[Agenda] sync recovered in 2 companies"]
    assert "Not recovered yet: initech." in Scheduler().shared_deliveries()[0].body
    assert not UngroupedAlert.objects.exists()


def test_a_later_company_is_covered_and_its_message_names_the_earlier_ones(engine):
    share()
    add(engine, job("sync"))
    play(engine, "sync", FAILURE)
    told(), told(seconds=41)
    add(engine, job("sync"), slugs=["late"])
    play(engine, "sync", FAILURE, ["late"])
    assert told(seconds=42) + told(seconds=83) == ["[Agenda, late] sync failed"]
    assert "also has this trouble in: acme, globex, initech." in Scheduler().shared_deliveries()[0].body


@pytest.mark.exhaustive
def test_a_job_that_fails_company_by_company_does_not_flood(engine):
    share(ONCALL, "boss@example.com")
    slugs = [f"company-{number}" for number in range(8)]
    add(engine, job("sync"), slugs=slugs)

    def messages_after(outcome, slug, minute):
        play(engine, "sync", outcome, [slug])
        Execution.objects.filter(status="SUCCESS").update(
            prepared_at=database_now() + timedelta(minutes=minute)
        )
        return (told(minutes=minute) + told(minutes=minute, seconds=41))[::2]

    counts = [len(messages_after(FAILURE, slug, minute)) for minute, slug in enumerate(slugs[:7])]
    assert counts == [1, 1, 1, 1, 1, 0, 0]
    assert told(minutes=10, seconds=1)[::2] == ["[Agenda] sync failed in 2 companies"]

    assert messages_after(FAILURE, slugs[7], 11) == []
    assert messages_after(SUCCESS, slugs[0], 12) == [
        "[Agenda, company-7] sync failed",
        "[Agenda, company-0] sync recovered",
    ]


def miss(engine):
    long_ago = database_now() - timedelta(hours=5, minutes=30)
    add(engine, job("sync", {"every": "1h", "misfire": "skip"}), now=long_ago)
    engine.fire()


def abort(engine):
    add(engine, job("sync", overlap="forbid"))
    for _ in range(2):
        play(engine, "sync", None)
        while engine.claim():
            pass


def hang(engine):
    add(engine, job("sync"))
    play(engine, "sync", None)
    while engine.claim():
        pass


def ask_for_approval(engine):
    add(engine, job("sync", wait_for={"approval": "operator"}))
    play(engine, "sync", SUCCESS)


def succeed(engine):
    add(engine, job("sync"))
    play(engine, "sync", SUCCESS)


def never_start(engine):
    add(engine, job("sync"))
    play(engine, "sync", None)


def go_offline(engine):
    add(engine, job("sync"))
    long_ago = database_now() - timedelta(hours=1)
    Executor.objects.update(name="a", alive_until=long_ago, pinged_at=long_ago)


@pytest.mark.parametrize(
    ("rule", "happen", "title"),
    [
        ({"events": "missed"}, miss, "sync missed a run in 3 companies"),
        ({"events": "aborted"}, abort, "sync was aborted before it could start in 3 companies"),
        ({"running_longer_than": "1m"}, hang, "sync has been running for over 1m in 3 companies"),
        ({"events": "approval_needed"}, ask_for_approval, "sync needs an approval in 3 companies"),
        ({"events": "succeeded"}, succeed, "sync succeeded in 3 companies"),
        ({"done_by": "1m"}, never_start, "sync missed its deadline in 3 companies"),
        ({"events": "executor_offline"}, go_offline, "The executor a is offline"),
    ],
)
def test_every_event_is_grouped(engine, rule, happen, title):
    share({"to": ONCALL, **rule})
    happen(engine)
    assert told(minutes=2) + told(minutes=3) + told(minutes=4) == [f"[Agenda] {title}"]


def test_a_group_is_released_by_whichever_step_has_the_turn(engine):
    share()
    add(engine, job("sync"))
    play(engine, "sync", FAILURE)
    told()
    watch(database_now() + timedelta(seconds=41), full_check=False)
    assert Delivery.objects.count() == 1


def test_a_recovery_never_overtakes_its_own_failure(engine):
    share()
    add(engine, job("sync"))
    play(engine, "sync", FAILURE, ["acme"])
    told(), told(seconds=41)
    play(engine, "sync", SUCCESS, ["acme"])
    told(seconds=60)
    play(engine, "sync", FAILURE, ["globex"])
    play(engine, "sync", SUCCESS, ["globex"])
    assert told(seconds=90) + told(seconds=101) + told(seconds=131) == [
        "[Agenda, acme] sync recovered",
        "[Agenda, globex] sync failed",
        "[Agenda, globex] sync recovered",
    ]


def test_old_troubles_that_end_together_are_one_recovery_within_a_minute(engine):
    share()
    add(engine, job("sync"))
    play(engine, "sync", FAILURE)
    told()
    Incident.objects.update(last_at=database_now() - timedelta(hours=1))
    told(seconds=41)
    Incident.objects.exclude(company__slug="acme").update(check_at=database_now() + timedelta(hours=2))
    play(engine, "sync", SUCCESS)
    titles = told(seconds=41 + 12) + told(seconds=41 + 53)
    assert titles == ["[Agenda] sync recovered in 3 companies"]


def test_each_destination_hears_what_it_asked_in_its_language(engine):
    share(ONCALL, {"to": "plantao@example.com", "events": "failed", "language": "pt-BR"})
    add(engine, job("sync"))
    play(engine, "sync", FAILURE)
    play(engine, "sync", SUCCESS)
    assert told() + told(seconds=41) == [
        "[Agenda] sync failed in 3 companies",
        "[Agenda] sync falhou em 3 empresas",
        "[Agenda] sync recovered in 3 companies",
    ]


def test_a_member_learns_neither_the_destination_nor_another_company(engine, webhook):
    share(webhook.url, ONCALL)
    add(engine, job("sync"), alerts=["own@example.com"])
    play(engine, "sync", FAILURE)
    told(), told(seconds=41)
    acme = Company.objects.get(slug="acme")
    admin = Scheduler("acme", actor=Actor("ana", "api", grants={acme.pk: Grant("admin", True)}))

    seen = str([admin.alerts(), admin.deliveries(), admin.secrets(), admin.audit(), admin.export()])

    assert [one.title for one in admin.deliveries()] == ["[Agenda, acme] sync failed"]
    assert not [word for word in ("oncall", "alert-json", "127.0.0.1", "globex") if word in seen]
    with pytest.raises(NotFound):
        secrets.find(acme, "alert-json-1")
    with pytest.raises(Forbidden):
        admin.shared_deliveries()


def test_a_url_is_kept_in_a_shared_secret_which_a_change_of_key_reaches(engine, webhook, configure, settings):
    share(webhook.url)
    [rule] = Scheduler().shared_alerts()
    assert (rule.destinations, rule.services) == (["alert-json-1"], {"alert-json-1": "JSON, 127.0.0.1"})
    assert not Scheduler().save_shared_alerts([webhook.url]).changes
    assert "t0ken" not in str([rule, Scheduler().audit()])

    Executor.objects.update(alive_until=database_now())
    configure(secret_key="n" * 50, old_secret_keys=(settings.AGENDA.secret_key,))
    assert Scheduler().rekey_secrets(check=True).under_old_keys == 1
    assert [one.status for one in Scheduler().test_shared_alert()] == ["SENT"]


def test_the_job_file_sets_them_and_only_prune_or_an_empty_list_removes_them(engine, webhook):
    scheduler, file = Scheduler(), f"shared:\n  alerts: [{ONCALL}, '{webhook.url}']\n".encode()
    assert [one.action for one in scheduler.apply(file, dry_run=True).changes] == ["created"]
    assert (scheduler.shared_alerts(), scheduler.shared_secrets()) == ([], [])
    scheduler.apply(file)
    assert not scheduler.apply(file).changes
    assert not scheduler.apply({"shared": {}}).changes
    assert not scheduler.apply({"jobs": []}, prune=True).changes
    assert len(scheduler.shared_alerts()) == 2
    exported = jobfile.dump(scheduler.all_companies().export())
    assert "t0ken" not in exported
    assert not scheduler.apply(exported.encode(), prune=True).changes
    for read in (scheduler.apply, scheduler.check):
        with pytest.raises(Invalid, match=r"(?i)line 4.*shared.alerts\[1\]"):
            read(b"shared:\n  alerts:\n    - a@example.com\n    - nosuchservice://x\n")
    for shared, prune in (({}, True), ({"alerts": []}, False)):
        scheduler.apply(file)
        scheduler.apply({"shared": shared}, prune=prune)
        assert scheduler.shared_alerts() == []


def test_bad_rules_change_nothing(engine):
    share()
    with pytest.raises(Invalid) as raised:
        share("ana@example.com", "nosuchservice://x")
    assert [fault.path for fault in raised.value.faults] == [(1, "to", 0)]
    with pytest.raises(Stale):
        Scheduler().save_shared_alerts([], if_revision="0" * 16)
    assert [rule.destinations for rule in Scheduler().shared_alerts()] == [[ONCALL]]
    assert "--shared" in Scheduler().save_shared_alerts([{"secret": "unset"}]).warnings[0]


def test_what_waits_for_a_removed_rule_or_a_deleted_company_is_dropped(engine):
    share(ONCALL, "gone@example.com")
    add(engine, job("sync"))
    play(engine, "sync", FAILURE)
    told()
    share()
    Company.objects.filter(slug="acme").update(deleted_at=database_now())
    assert told(seconds=41) == ["[Agenda] sync failed in 2 companies"]
    Scheduler().save_shared_alerts([])
    assert [one.status for one in Scheduler().shared_deliveries()] == ["FAILED"]


@pytest.mark.parametrize(
    "change",
    [
        share,
        lambda: Scheduler().set_shared_secret("hook", "json://127.0.0.1"),
        lambda: Scheduler().silence(duration=timedelta(hours=1), reason="Upgrade"),
    ],
)
def test_what_version_0_1_0_would_ignore_is_refused_while_it_runs(db, change):
    register_as_0_1_0(alive_for=600)
    with pytest.raises(Refused, match="needs a newer version"):
        change()
    assert not FeatureFloor.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_several_beats_send_a_group_once(webhook):
    engine = Engine()
    share(webhook.url)
    add(engine, job("sync"))
    play(engine, "sync", FAILURE)
    told(seconds=-41)
    together = threading.Barrier(3)

    def beat():
        sender = Sender()
        together.wait(30)
        try:
            while not Delivery.objects.filter(status="SENT").exists() and not together.broken:
                watch(database_now())
                sender.step()
        finally:
            connection.close()

    beats = [threading.Thread(target=beat) for _ in range(3)]
    for one in beats:
        one.start()
    try:
        wait_until(lambda: not any(one.is_alive() for one in beats))
    finally:
        together.abort()
    assert webhook.titles == ["[Agenda] sync failed in 3 companies"]
    assert Delivery.objects.count() == 1


def test_the_command_line(engine, webhook):
    def agenda(command, *words, **options):
        return CliRunner().invoke(command, [*words, "--shared"], **options)

    assert agenda(cli_secrets, "set", "PAGER", input=webhook.url).exit_code == 0
    share({"secret": "pager"})
    assert "pager (JSON, 127.0.0.1)" in agenda(cli_alerts).output
    assert agenda(cli_alerts, "test").exit_code == 0
    assert webhook.titles == ["[Agenda] Test alert"]
    assert "SENT" in agenda(cli_alerts, "deliveries").output
    assert Scheduler().secrets() == Scheduler().deliveries() == []
    assert "deliveries --shared" in CliRunner().invoke(cli_alerts, ["deliveries", "--all-companies"]).output
    for words in (["--company", "default"], ["--all-companies"], ["list", "sync"]):
        assert agenda(cli_alerts, *words).exit_code == 2
    assert agenda(cli_secrets, "delete", "pager").exit_code == 0
    assert "no shared secret" in agenda(cli_alerts).output

import pytest

from executors import companies
from executors.access import Actor, Grant
from executors.errors import Forbidden
from executors.models import Secret
from orchestration.models import AuditEntry
from scheduler_project.facade import Scheduler
from triggers import jobfile
from triggers.models import AlertRule
from triggers.specs import AlertSpec, Document, Invalid

URL = "json://user:hunter22@127.0.0.1:1/t0ken-in-the-path"
FILE = f"""
alerts:
  - Ops@Example.COM, ana@example.com
  - {{to: "{URL}", events: [Executor-Offline, failed]}}
jobs:
  - name: sync
    python: sync
    alerts: {{to: ["{URL}", {{secret: CHAT}}], events: [], running_longer_than: 30m, no_success_for: 26h}}
"""


@pytest.fixture
def scheduler(db):
    return Scheduler()


@pytest.fixture
def admin_without_server_access(db):
    return Scheduler(actor=Actor("ana", "api", grants={companies.resolve().pk: Grant("admin")}))


def test_rules_survive_export_and_apply(scheduler):
    scheduler.apply(FILE)
    before, exported = scheduler.alerts(), jobfile.dump(scheduler.export())
    assert [rule.destinations for rule in before] == [
        ["Ops@example.com", "ana@example.com"],
        ["alert-json-1"],
        ["alert-json-1", "CHAT"],
    ]
    assert scheduler.apply(FILE).changes == scheduler.apply(exported, prune=True).changes == ()

    scheduler.apply("jobs: []", prune=True)
    assert scheduler.alerts() == []
    scheduler.apply(exported)
    assert [(rule.job, rule.spec) for rule in scheduler.alerts()] == [
        (rule.job, rule.spec) for rule in before
    ]


def test_a_url_is_kept_and_shown_nowhere_in_the_clear(scheduler):
    shown = [scheduler.apply(FILE), scheduler.export(), scheduler.alerts(), scheduler.job("sync")]
    stored = [list(model.objects.values()) for model in (AlertRule, Secret, AuditEntry)]
    assert "hunter22" not in repr([shown, stored])
    assert "t0ken" not in repr([shown, stored])


def test_a_dry_run_keeps_no_secret(scheduler):
    assert scheduler.apply(FILE, dry_run=True).changes
    assert scheduler.secrets() == scheduler.alerts() == []


def test_company_rules_stay_unless_the_file_speaks_of_them(scheduler):
    scheduler.save_alerts(["ops@example.com"])
    assert scheduler.apply("jobs: []").changes == ()
    [change] = scheduler.apply("alerts: []").changes
    assert (change.action, change.kind, scheduler.alerts()) == ("deleted", "alerts", [])


def test_one_jobs_rules_are_replaced_and_the_rest_of_it_stays(scheduler):
    scheduler.save_job({"name": "sync", "python": "sync", "triggers": [{"every": "1h"}], "timeout": "5m"})
    [change] = scheduler.save_alerts([{"to": "ana@example.com"}], job="SYNC").changes
    assert change.keys == ("alerts",)
    with pytest.raises(Invalid) as refusal:
        scheduler.save_alerts([{"to": "nobody"}], job="sync")
    assert refusal.value.faults[0].path == (0, "to", 0)


def test_what_cannot_be_delivered_is_said_when_saving_and_when_listing(scheduler, configure):
    warnings = " ".join(scheduler.apply(FILE).warnings)
    assert "Set smtp_url" in warnings
    assert "no secret 'CHAT'" in warnings
    assert [len(rule.problems) for rule in scheduler.alerts()] == [1, 0, 1]

    configure(smtp_url="smtp://127.0.0.1:1")
    scheduler.set_secret("chat", "syslog://")
    assert [rule.problems for rule in scheduler.alerts()][:2] == [[], []]
    assert "acts on the server itself" in scheduler.alerts("sync")[0].problems[0]


@pytest.mark.parametrize("destination", [URL, {"secret": "CHAT"}])
@pytest.mark.parametrize("job", [None, "sync"])
def test_a_url_needs_server_access_and_an_address_does_not(
    scheduler, admin_without_server_access, destination, job
):
    admin = admin_without_server_access
    admin.save_job({"name": "sync", "python": "sync"})
    admin.save_alerts(["ana@example.com"], job=job)
    with pytest.raises(Forbidden, match="An alert to a URL"):
        admin.save_alerts([{"to": destination}], job=job)
    assert scheduler.secrets() == []

    scheduler.save_alerts([{"to": destination}], job=job)
    [rule] = admin.alerts()
    assert admin.save_alerts([rule.spec, "ana@example.com"], job=job).changes
    with pytest.raises(Forbidden, match="Alerts go to the URL"):
        admin.set_secret(rule.destinations[0].upper(), "json://127.0.0.1:2")


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("://host", "one URL"),
        *(
            (f"{scheme}://x", "the server itself")
            for scheme in ("syslog", "DBus", "gnome", "macosx", "windows", "cups")
        ),
        ("slack://a/b/c?Template=notes.txt", "can read a file"),
        ("mailto://127.0.0.1?to=a@example.com;pgp%70rv=key", "can read a file"),
        ("json://127.0.0.1 syslog://x", "one URL"),
        ("root", "Expected an e-mail address"),
        ("a@example.com\nBcc: b@example.com", "Expected an e-mail address"),
        ({"to": []}, "from 1 to 20"),
        ({"to": "a@example.com", "on": "failed"}, "Did you mean 'events'"),
        ({"to": "a@example.com", "events": "faild"}, "Did you mean 'failed'"),
        ({"to": "a@example.com", "events": "recovered"}, "never alert"),
    ],
)
def test_a_wrong_rule_is_refused(rule, complaint):
    with pytest.raises(Invalid, match=complaint):
        AlertSpec.parse(rule)


def test_a_rule_in_the_wrong_place_is_refused():
    with pytest.raises(Invalid, match=r"alerts\[0\].no_success_for: .*a job's own"):
        Document.parse({"alerts": {"to": "a@example.com", "no_success_for": "1h"}})
    job = {"name": "a", "python": "a", "alerts": {"to": "a@example.com", "events": "executor_offline"}}
    with pytest.raises(Invalid, match="belongs in the company's"):
        Document.parse({"jobs": [job]})


@pytest.mark.parametrize(
    ("url", "advice"),
    [("https://127.0.0.1/t0ken", "begin it with jsons://"), ("slak://t0ken", "not a slak://")],
)
def test_a_url_that_apprise_cannot_use_is_refused_by_its_line_and_not_quoted(scheduler, url, advice):
    with pytest.raises(Invalid, match=f"line 2, .*{advice}") as refusal:
        scheduler.apply(f"alerts:\n  - to: [{url}]\n")
    assert "t0ken" not in str(refusal.value)
    assert scheduler.secrets() == []

"""Applying and exporting a file for many companies."""

import json
import re

import pytest
import yaml
from click.testing import CliRunner
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from executors.access import Actor, Grant
from executors.errors import Forbidden, NotFound
from executors.models import Company
from orchestration.models import AuditEntry
from scheduler_project.cli import main
from scheduler_project.facade import Scheduler
from triggers import jobfile
from triggers.catalog import stored_companies
from triggers.models import AppliedTemplate, Job, Trigger
from triggers.specs import Invalid

FILE = """\
templates:
  erp:
    vars: {cnpj: null, zone: America/Sao_Paulo}
    semaphores: {db: 2}
    jobs:
      - name: sync
        command: ./sync.sh
        env: {CNPJ: {var: cnpj}}
        semaphores: [db]
        triggers: [{cron: "0 3 * * *", timezone: {var: zone}}]
      - {name: report, python: report, after: [sync]}
companies:
  acme: {name: Acme, use: [erp], vars: {cnpj: 00123}}
  globex: {use: [erp], vars: {cnpj: "00456", zone: UTC}, without: [report]}
"""


@pytest.fixture(autouse=True)
def many_companies(db, configure):
    configure(multi_tenant_enabled=True)


def jobs():
    return sorted(f"{slug}/{name}" for slug, name in Job.objects.values_list("company__slug", "name"))


def member(role="admin", *slugs, server_access=True):
    rows = Company.objects.filter(slug__in=slugs)
    return Actor("ana", "api", grants={row.pk: Grant(role, server_access) for row in rows})


def test_it_makes_the_companies_and_their_jobs_and_a_second_apply_changes_nothing():
    progress = []

    result = Scheduler().apply(FILE, on_progress=lambda *counts: progress.append(counts))

    assert jobs() == ["acme/report", "acme/sync", "globex/sync"]
    assert Scheduler("acme").job("sync").spec.env == {"CNPJ": "00123"}
    assert Company.objects.get(slug="acme").name == "Acme"
    assert result.companies == ("acme", "globex")
    assert [one.slugs for one in result.grouped() if one.change.name == "sync"] == [["acme", "globex"]]
    assert progress[-1] == (3, 3)
    assert Scheduler().apply(FILE).changes == ()


def test_it_renames_a_company():
    Scheduler().apply(FILE)

    [change] = Scheduler().apply(FILE.replace("name: Acme", "name: Acme Ltda"), diff=True).changes

    assert [(one.key, one.before, one.after) for one in change.differences] == [("name", "Acme", "Acme Ltda")]
    assert Company.objects.get(slug="acme").name == "Acme Ltda"


def test_a_fault_in_the_last_company_saves_none():
    with pytest.raises(Invalid) as refusal:
        Scheduler().apply(FILE.replace("without: [report]", "without: [sync]"))

    assert str(refusal.value).startswith(
        "line 11, templates.erp.jobs[1].after[0], for globex: There is no job"
    )
    assert not Company.objects.filter(slug="acme").exists()
    assert not AuditEntry.objects.exists()


def test_a_dry_run_saves_nothing():
    assert Scheduler().apply(FILE, dry_run=True).changes
    assert not Company.objects.filter(slug="acme").exists()


def test_it_needs_multi_tenant_mode(configure):
    configure(multi_tenant_enabled=False)

    with pytest.raises(Invalid, match=r"line 13, companies\.acme: .* multi-tenant mode is off"):
        Scheduler().apply(FILE)


def test_a_scheduler_for_one_company_does_not_change_others_unasked():
    with pytest.raises(Invalid, match="The file is for 'globex', but 'acme' was asked for"):
        Scheduler("acme").apply(FILE)


@pytest.mark.parametrize(
    ("rights", "more", "refusal", "words"),
    [
        (lambda: member("admin", "acme"), "", NotFound, "There is no company 'globex'"),
        (lambda: member("admin", "acme", "globex"), "  new: {}", NotFound, "There is no company 'new'"),
        (lambda: member("operator", "acme", "globex"), "", Forbidden, "role admin in acme"),
        (lambda: member("admin", "acme", "globex"), "shared: {}", Forbidden, "is for a superuser"),
        (lambda: member("admin", "acme", "globex", server_access=False), "", Forbidden, "acme: What the job"),
    ],
)
def test_it_takes_the_right_to_change_each_company(rights, more, refusal, words):
    Scheduler().apply(FILE)
    changed = FILE.replace("./sync.sh", "./new.sh")

    with pytest.raises(refusal, match=words):
        Scheduler(actor=rights()).apply(changed + more)

    assert not Job.objects.filter(target="./new.sh").exists()
    assert Scheduler(actor=member("admin", "acme", "globex")).apply(changed).changes


def exported():
    """The export, once applying it in either format is seen to change no job."""
    export = Scheduler().all_companies().export()
    for source in (jobfile.dump(export), json.dumps(export.as_data())):
        changes = Scheduler().apply(source, dry_run=True, prune=True).changes
        assert [change for change in changes if change.kind != "template"] == []
    return export.as_data()


def edit(company, job, **keys):
    scheduler = Scheduler(company)
    return scheduler.save_job(scheduler.job(job).spec.as_data() | keys, rename_from=job)


def test_the_export_gives_the_file_back():
    spare = "  spare: {vars: {a: 1}, jobs: [{name: x, python: x}]}\ncompanies:"
    Scheduler().apply(FILE.replace("companies:", spare))
    Scheduler("acme").pause("sync")

    assert exported() == yaml.safe_load(FILE.replace("companies:", spare).replace("00123", '"00123"'))
    assert Scheduler().apply(Scheduler().all_companies().export(), prune=True).changes == ()


def test_what_was_changed_by_hand_is_exported_as_the_companys_own():
    Scheduler().apply(FILE)
    acme, globex = Scheduler("acme"), Scheduler("globex")
    edit("acme", "report", name="summary")
    edit("globex", "sync", timeout="5m")
    globex.apply({"semaphores": {"db": 7}, "alerts": ["it@example.com"]})
    acme.save_job({"name": "extra", "python": "extra"})

    entries = exported()["companies"]

    assert [job["name"] for job in entries["acme"]["jobs"]] == ["extra", "summary"]
    assert entries["acme"]["without"] == ["report"]
    assert "semaphores" not in entries["acme"]
    assert [job["timeout"] for job in entries["globex"]["jobs"]] == ["5m"]
    assert entries["globex"]["semaphores"] == {"db": 7}


def test_an_edit_is_warned_of_and_the_next_apply_undoes_it():
    Scheduler().apply(FILE)
    acme = Scheduler("acme")
    assert (acme.job("sync").template, acme.job("sync").edited_by_hand) == ("erp", False)

    assert "the next apply undoes this edit" in edit("acme", "sync", timeout="5m").warnings[0]
    assert "the next apply makes it again" in edit("acme", "report", name="summary").warnings[0]
    assert (acme.job("sync").edited_by_hand, acme.job("summary").template) == (True, None)

    Scheduler().apply(FILE)
    assert (acme.job("sync").spec.timeout, acme.job("sync").edited_by_hand) == (None, False)


def test_a_company_that_a_file_leaves_out_keeps_its_version_of_the_template():
    Scheduler().apply(FILE)

    result = Scheduler().apply(FILE.replace("./sync.sh", "./new.sh").partition("  globex")[0], prune=True)

    assert any("The file leaves out globex" in warning for warning in result.warnings)
    export = exported()
    versions = {slug: export["templates"][entry["use"][0]] for slug, entry in export["companies"].items()}
    assert {slug: one["jobs"][0]["command"] for slug, one in versions.items()} == {
        "acme": "./new.sh",
        "globex": "./sync.sh",
    }


def test_a_member_exports_only_their_own_companies():
    Scheduler().apply(FILE.replace("companies:", "  private: {}\ncompanies:"))

    export = Scheduler("acme", actor=member("viewer", "acme")).all_companies().export().as_data()

    assert (list(export["templates"]), list(export["companies"])) == (["erp"], ["acme"])


def test_an_alerts_url_is_neither_kept_nor_exported():
    file = """
templates:
  t:
    vars: {hook: "json://127.0.0.1/private-1", site: "http://127.0.0.1/public"}
    alerts: [{to: ["json://127.0.0.1/private-2"]}]
    jobs: [{name: a, http: {var: site}, alerts: [{to: {var: hook}}]}]
  unused: {alerts: "json://127.0.0.1/private-3"}
companies:
  acme: {use: t}
  globex: {use: t, vars: {hook: "json://127.0.0.1/private-4"}}
"""
    Scheduler().apply(file)

    export = exported()
    assert "private" not in str([export, *AppliedTemplate.objects.values(), *AuditEntry.objects.values()])
    assert list(export["templates"]) == ["t", "unused"]
    assert Scheduler().apply(file).changes == ()


def test_a_template_with_alert_urls_stays_one_whatever_secrets_its_companies_have():
    file = """
templates:
  t:
    vars: {hook: "json://127.0.0.1/usual"}
    alerts: [{var: hook}]
    jobs: [{name: a, python: a, alerts: ["json://127.0.0.1/old"]}]
companies:
  acme: {use: t, vars: {hook: "json://127.0.0.1/acme"}}
  globex: {use: t}
"""
    Scheduler().apply(file)
    file = file.replace("/old", "/new") + "  initech: {use: t}"

    [change] = (
        one
        for one in Scheduler().apply(file, diff=True).changes
        if one.differences and one.keys and one.company == "acme"
    )

    [rule] = exported()["templates"]["t"]["jobs"][0]["alerts"]
    assert [one.after for one in change.differences] == [rule["secret"]]
    assert AuditEntry.objects.get(action="job.updated", company__slug="acme").after["alerts"] == [
        {"to": [rule]}
    ]
    assert list(exported()["templates"]) == ["t"]
    assert Scheduler().apply(file).changes == ()
    assert Scheduler().apply(exported(), prune=True).changes == ()


def test_a_company_whose_use_was_taken_out_is_warned_of():
    Scheduler().apply(FILE)

    result = Scheduler().apply(FILE.replace("use: [erp], vars: {cnpj: 00123}", ""))

    assert result.changes == ()
    assert any("has no `use` for acme, whose jobs stay" in warning for warning in result.warnings)


SWITCHED = """
templates:
  t:
    vars: {off: false, command: a}
    jobs:
      - name: a
        command: {var: command}
        paused: {var: off}
        triggers: [{name: t, every: 1h, paused: {var: off}}]
companies: {acme: {use: t, vars: {%s}}}
"""


def test_an_apply_lifts_the_templates_own_pauses_and_never_an_operators():
    def paused_after(variables):
        Scheduler().apply(SWITCHED % variables)
        job = Scheduler("acme").job("a")
        return job.paused, bool(job.triggers[0].spec.paused), job.edited_by_hand

    assert paused_after("off: true") == (True, True, False)
    assert paused_after("") == (False, False, False)
    Scheduler("acme").pause("a")
    Scheduler("acme").pause("a", trigger="t")
    assert not Scheduler("acme").job("a").edited_by_hand
    assert paused_after("command: b") == (True, True, False)


def test_only_prune_deletes_what_a_template_no_longer_gives():
    Scheduler().apply(FILE)
    Scheduler("globex").save_job({"name": "extra", "python": "extra"})
    smaller = FILE.replace("name: Acme,", "without: report,")

    assert any("'report' no longer comes from" in warning for warning in Scheduler().apply(smaller).warnings)
    assert Scheduler("acme").job("report").template is None
    Scheduler().apply(smaller, prune=True)
    assert jobs() == ["acme/sync", "globex/sync"]


def companies_with(count, job, **keys):
    template = {"jobs": [{"name": "sync", "command": "true", **job}], **keys}
    return {"templates": {"erp": template}, "companies": {f"c{n}": {"use": "erp"} for n in range(count)}}


def test_companies_are_read_many_at_a_time_and_each_gets_its_own(monkeypatch):
    monkeypatch.setattr(stored_companies, "_MOST_COMPANIES", 3)
    file = companies_with(
        7, {"semaphores": ["db"], "triggers": [{"cron": "0 3 * * *"}]}, semaphores={"db": 1}
    )
    Scheduler().apply(file)
    Scheduler("c4").save_job({"name": "sync", "command": "false"})

    with CaptureQueriesContext(connection) as queries:
        changes = Scheduler().apply(file).changes

    assert [(change.company, change.name) for change in changes] == [("c4", "sync")]
    assert sum('FROM "triggers_link"' in query["sql"] for query in queries) == 3
    assert Job.objects.filter(semaphores__company=F("company")).count() == 7


def test_a_job_that_is_resumed_follows_the_calendar_that_the_same_file_changes():
    def file(paused, workweek):
        job = {
            "paused": paused,
            "triggers": [{"cron": "0 12 * * *", "calendar": "open", "on_closed_day": "next"}],
        }
        return companies_with(2, job, calendars={"open": {"workweek": [workweek]}})

    Scheduler().apply(file(True, "mon"))
    Scheduler().apply(file(False, "thu"))

    assert [trigger.next_fire_at.strftime("%a") for trigger in Trigger.objects.all()] == ["Thu", "Thu"]


def test_limits_change_after_every_companys_jobs():
    Scheduler().apply(FILE)

    with CaptureQueriesContext(connection) as queries:
        Scheduler().apply(FILE.replace("db: 2", "db: 3").replace("0 3 *", "0 4 *"))

    tables = re.findall(
        r'^(?:UPDATE|INSERT INTO) "?triggers_(semaphore|trigger)\b',
        "\n".join(q["sql"] for q in queries),
        re.M,
    )
    assert tables == ["trigger", "trigger", "semaphore", "semaphore"]
    assert Scheduler("globex").semaphores()[0].limit == 3


def test_the_queries_do_not_grow_with_a_companys_jobs():
    def queries(slug, count):
        jobs = [{"name": f"j{n}", "python": "a", "triggers": [{"every": "1h"}]} for n in range(count)]
        with CaptureQueriesContext(connection) as made:
            Scheduler().apply({"templates": {slug: {"jobs": jobs}}, "companies": {slug: {"use": slug}}})
        return len(made)

    queries("first", 1)
    assert queries("few", 2) == queries("many", 15)


def test_the_command_line_applies_a_folder_and_exports_it(tmp_path):
    templates, _, entries = FILE.partition("companies:")
    (tmp_path / "erp.yaml").write_text(templates)
    (tmp_path / "customers.yaml").write_text("companies:" + entries)

    applied = CliRunner().invoke(main, ["apply", str(tmp_path)])
    export = CliRunner().invoke(main, ["export", "--all-companies"])

    assert "+ job sync in acme, globex\n" in applied.stdout
    assert CliRunner().invoke(main, ["apply", "-"], input=export.stdout).stdout == "No changes.\n"

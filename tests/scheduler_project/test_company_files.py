"""Applying and exporting a file for many companies."""

import pytest

from executors.access import Actor, Grant
from executors.errors import Forbidden, NotFound
from executors.models import Company
from orchestration.models import AuditEntry
from scheduler_project.facade import Scheduler
from triggers.models import Job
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
    assert [slugs for change, slugs in result.grouped() if change.name == "sync"] == [["acme", "globex"]]
    assert progress[-1] == (3, 3)
    assert Scheduler().apply(FILE).changes == ()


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

"""What reaches a screen from below it: refusals, warnings, stored errors and an import's reasons."""

import re
from pathlib import Path

import pytest

from health.phrases import in_language
from orchestration.states import Reason, error_values
from tests.console.conftest import an_execution, filled_in, url
from tests.console.test_editor import new_job
from tests.console.test_saving import words
from tests.support.ports import free_port
from triggers.models import Trigger
from triggers.schedules import Cron, ScheduleError

SAMPLES = Path(__file__).parents[1] / "triggers/importers/samples"


@pytest.fixture
def client(signed_in):
    return signed_in("superuser", language="pt-br")


def english_in(text):
    return re.findall(r"\b(?:[Tt]he|is|are|not|and|with|has|must|[Ii]t|of)\b", text)


def test_a_refusal_names_the_roles_as_the_screens_do(signed_in):
    shown = words(signed_in("operator", language="pt-br").get(url("jobs/new/")))
    assert re.search("papel administrador .* o seu é operador", shown)
    shown = words(signed_in("operator").get(url("jobs/new/")))
    assert "This needs the role admin in acme, and yours is operator." in shown


@pytest.mark.parametrize(
    "value",
    ["ftp://host", "redis://host/zero", "postgresql://host:port/db", "https://", "sqlite:///x", "s3://"],
)
def test_why_a_connection_is_wrong(client, value):
    form = {"name": "ERP", "value": value, "connection": "on", "back": url("companies/")}
    [told] = client.post(url("secrets/save/"), form, follow=True).context["messages"]
    assert told.message.startswith("A conexão ERP")
    assert english_in(told.message) == []


@pytest.mark.parametrize(
    "typed",
    [
        {"triggers-0-cron": "0 25 * * *"},
        {"triggers-0-cron": "0 0 9 * * 2"},
        {"triggers-0-calendar": "nowhere"},
        {"description": "x" * 200_000},
        {"attempts": "0"},
        {"after": "nobody-at-all"},
        {"params": '{"a": NaN}'},
    ],
    ids=lambda typed: str(typed)[:40],
)
def test_the_editors_faults(client, typed):
    form = new_job(client, **typed).context["form"]
    [fault] = [one for part in (form, *form.triggers) for faults in part.errors.values() for one in faults]
    assert english_in(fault) == []


def test_a_warning_on_saving(client):
    shown = words(client.get(new_job(client, tags="NOWHERE").url))
    assert "A tag 'NOWHERE' não está" in shown


@pytest.mark.parametrize(
    "path", [*SAMPLES.glob("*.crontab"), *SAMPLES.glob("*.xml")], ids=lambda path: path.name
)
def test_every_reason_of_an_import(acme, path):
    kind = "quartz" if path.suffix == ".xml" else "crontab"
    encoding = "cp1252" if "crlf" in path.name else None
    for _ in range(2):  # The second time, its jobs are here already.
        report = acme.import_jobs(kind, path.read_bytes(), paused=True, encoding=encoding)
        for said in (*report.notes, *(entry.reason for entry in report.entries)):
            assert english_in(in_language(said, "pt-BR")) == [], said


def test_an_imports_reasons_name_the_forms_fields(client):
    form = {"kind": "crontab", "text": "TZ=UTC\n0 2 * * * root ./a.sh\n@reboot ./b.sh"}
    shown = words(client.post(url("jobs/import/"), form))
    assert "Linha 1: TZ chega aos comandos" in shown
    assert "O usuário root vem antes do comando" in shown
    assert re.findall("--(?:system|timezone)", shown) == []


def test_why_an_alert_was_not_delivered(acme, client, configure):
    configure(smtp_url=f"smtp://127.0.0.1:{free_port()}")
    [told] = client.post(url("alerts/test/"), follow=True).context["messages"]

    assert "A conexão foi recusada" in told.message
    assert "A conexão foi recusada" in words(client.get(url("alerts/deliveries/")))
    assert acme.deliveries()[0].error.startswith("ConnectionRefusedError: ")


def test_why_a_run_could_not_start_and_a_trigger_is_faulty(client):
    with pytest.raises(ScheduleError) as wrong:
        Cron("0 25 * * *")
    values = error_values(str(wrong.value))
    row = an_execution("backup", "FAIL", reason=Reason.COULD_NOT_START, reason_values=values)
    Trigger.objects.update(cron="0 25 * * *", state="ERROR", next_fire_at=None, error=str(wrong.value))

    for path in (f"executions/{row.pk}/", "job/?name=report"):
        assert "O campo hora tem '25'" in words(client.get(url(path)))


def test_a_rule_is_given_its_language(acme, client):
    form = filled_in(client.get(url("alerts/edit/")))
    client.post(url("alerts/edit/"), form | {"form-0-language": "pt-BR"})

    assert [rule.spec.language for rule in acme.alerts()] == ["pt-BR"]
    client.post(url("alerts/edit/"), filled_in(client.get(url("alerts/edit/"))))
    assert [rule.spec.language for rule in acme.alerts()] == ["pt-BR"]

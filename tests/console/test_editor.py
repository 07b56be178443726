from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from orchestration.models import AuditEntry
from tests.console.conftest import filled_in, url
from triggers.models import Trigger

AWKWARD = {
    "command": {
        "command": "echo one\n  echo two",
        "env": {"A": "two\nlines", "B": " padded ", "C": {"secret": "KEY"}, "D": "{secret: text}", "E": ""},
        "stdin": "dos\r\nlines\r\n",
        "cwd": "/srv",
    },
    "http": {
        "http": {"url": "https://erp.example/", "headers": {"X-Key": {"secret": "KEY"}}, "body": {"a": 1}}
    },
    "http-checks": {
        "http": {
            "url": "https://erp.example/",
            "headers": {"Authorization": {"secret": "KEY", "prefix": 'Token "a", } '}},
            "success": [200, 302],
            "verify": False,
        }
    },
    "http-text": {"http": {"url": "https://erp.example/", "method": "PUT", "body": "{}"}},
    "file": {"python": "f", "wait_for": {"file": "/in/RET*.txt", "stable_for": "30s"}},
    "check": {"python": "f", "wait_for": {"check": "true &&\n  true", "every": "5m", "timeout": "5s"}},
    "approval": {"python": "f", "wait_for": {"approval": "admin"}},
    "task": {"task": "shop.recount", "args": [1, "é"], "params": {"items": [1.5, None]}},
}
COMMON = {
    "name": "a/b ../ção",
    "description": "Two\nlines",
    "tags": ["B, with a comma", "A"],
    "fallback_to_primary": False,
    "overlap": "queue",
    "semaphores": ["erp"],
    "timeout": "90s",
    "retries": {"attempts": 3, "delay": "1m"},
    "after": ["report"],
    "paused": True,
    "alerts": [{"to": "ops@example.com"}],
    "triggers": [
        {"name": "n", "cron": "0 8 * * *", "calendar": "br", "on_closed_day": "next", "spread": "5m"},
        {"every": "90s", "start": "2020-01-01T00:00:00.25Z", "misfire": "skip", "paused": True},
        {"at": "2099-11-01T01:30:00-05:00", "timezone": "America/New_York", "tags": ["A"]},
        {"business_day": -1, "time": "06:00", "calendar": "br"},
    ],
}


def new_job(client, **changes):
    form = filled_in(client.get(url("jobs/new/")))
    typed = {"name": "new", "kind": "python", "python": "f", "triggers-0-cron": "0 6 * * *"}
    return client.post(url("jobs/new/"), form | typed | changes)


@pytest.mark.parametrize("kind", AWKWARD)
def test_saving_an_untouched_job_changes_nothing_and_so_needs_no_server_access(kind, acme, signed_in):
    acme.save_job(COMMON | AWKWARD[kind])
    client = signed_in("admin")
    before, entries = acme.job(COMMON["name"]).spec, AuditEntry.objects.count()
    editor = client.get(url("job/edit/"), {"name": COMMON["name"]})

    saved = client.post(editor.wsgi_request.get_full_path(), filled_in(editor), follow=True)

    assert saved.context["job"].spec == before
    assert saved.redirect_chain
    assert AuditEntry.objects.count() == entries


def test_without_server_access_a_command_cannot_be_altered(acme, signed_in):
    client = signed_in("admin", language="pt-br")
    form = filled_in(client.get(url("job/edit/?name=backup")))

    for change in ({"command": "false"}, {"env": "PATH=/tmp"}):
        assert "Peça acesso ao servidor" in client.post(url("job/edit/?name=backup"), form | change).text
    assert acme.job("backup").spec.as_data().items() >= {"command": "true"}.items()
    assert not acme.job("backup").spec.env


def test_only_the_fields_of_the_chosen_kind_and_rule_count(acme, signed_in):
    new_job(signed_in("admin"), command="left over", env="A=1", **{"triggers-0-every": "5m"})

    assert acme.job("new").spec.as_data() == {
        "name": "new",
        "python": "f",
        "triggers": [{"cron": "0 6 * * *", "timezone": "UTC"}],
    }


@pytest.mark.parametrize(
    ("field", "typed", "fault"),
    [
        ("name", "report", "Já existe um job"),
        ("python", " ", "obrigatório"),
        ("timeout", "soon", "não é uma duração"),
        ("attempts", "many", "número inteiro"),
        ("params", "{", "Isto não é JSON"),
        ("after", "reprot", "Você quis dizer 'report'?"),
        ("triggers-0-cron", "", "Informe uma expressão cron"),
        ("triggers-0-timezone", "Mars", "fuso horário"),
    ],
)
def test_a_fault_is_shown_at_its_field_in_portuguese(field, typed, fault, acme, signed_in):
    form = new_job(signed_in("admin", language="pt-br"), **{field: typed}).context["form"]

    faults = {one.html_name: one.errors for part in (form, *form.triggers) for one in part if one.errors}
    assert list(faults) == [field]
    assert fault in faults[field][0]
    assert len(acme.jobs()) == 2


def test_a_fault_finds_its_trigger_when_an_earlier_one_is_removed(signed_in):
    second = {"triggers-TOTAL_FORMS": 2, "triggers-1-rule": "every", "triggers-1-every": "often"}

    form = new_job(signed_in("admin"), **second, **{"triggers-0-DELETE": "on"}).context["form"]

    assert list(form.triggers[1].errors) == ["every"]


def test_a_new_trigger_does_not_inherit_the_pause_of_the_one_it_replaces(acme, signed_in):
    client, editor = signed_in("admin"), url("job/edit/?name=report")
    acme.pause("report", trigger=acme.job("report").triggers[0].id)
    second = {"triggers-TOTAL_FORMS": 2, "triggers-1-rule": "every", "triggers-1-every": "1h"}

    client.post(editor, filled_in(client.get(editor)) | second | {"triggers-0-DELETE": "on"})

    assert [(one.spec.cron, one.state) for one in acme.job("report").triggers] == [(None, "NORMAL")]


def test_the_preview_has_the_words_and_ten_dates_or_the_fault(signed_in):
    client = signed_in("admin", language="pt-br")
    form = {"prefix": "t", "t-rule": "business_day", "t-business_day": 5, "t-time": "06:00"}

    preview = client.post(url("jobs/preview/"), form | {"t-calendar": "br"}).context["preview"]

    assert "dia útil" in preview.words
    assert [run.hour for run in preview.runs] == [6] * 10
    assert "Escolha um" in client.post(url("jobs/preview/"), form).text


def test_the_preview_of_an_interval_has_the_dates_that_saving_would_give(acme, signed_in):
    def previewed(**changes):
        sent = form | {"prefix": "triggers-0"} | changes
        return client.post(url("jobs/preview/"), sent).context["preview"].runs[0]

    acme.save_job({"name": "sync", "python": "sync", "triggers": [{"every": "9h"}]})
    Trigger.objects.filter(job__name="sync").update(anchor=timezone.now() + timedelta(hours=1))
    client = signed_in("admin")
    form = filled_in(client.get(url("job/edit/?name=sync")))

    assert previewed() == acme.upcoming("sync")[0]
    for changes in ({"triggers-0-every": "8h"}, {"triggers-0-place": ""}):
        assert previewed(**changes) > timezone.now() + timedelta(hours=7)


def test_a_calendar_takes_dates_and_blackouts_as_the_viewer_writes_them(acme, signed_in):
    client = signed_in("admin", language="pt-br")
    client.cookies["agenda_zone"] = "America%2FSao_Paulo"
    window = {"blackouts-0-start": "2099-03-06T22:00", "blackouts-0-end": "2099-03-07T04:00"}
    editor = url("calendar/?name=br")

    client.post(editor, filled_in(client.get(editor)) | window | {"closed": "02/01/2099\r\n2099-01-25"})
    spec = acme.calendars()[0].spec
    with timezone.override("America/Sao_Paulo"):
        untouched = filled_in(client.get(editor))
    client.post(editor, untouched)

    assert list(map(str, spec.closed)) == ["2099-01-02", "2099-01-25"]
    assert spec.blackouts[0].start == datetime.fromisoformat("2099-03-07T01:00Z")
    assert acme.calendars()[0].spec == spec


@pytest.mark.parametrize(("remove", "left"), [("", [["dba@example.com"]]), ("on", [])])
def test_an_alert_rule_is_changed_or_removed_while_the_new_one_stays_blank(acme, signed_in, remove, left):
    acme.save_alerts(["ops@example.com"])
    events = ["failed", "missed", "recovered"]
    sent = {"form-TOTAL_FORMS": 2, "form-INITIAL_FORMS": 1, "form-0-DELETE": remove}
    sent |= {"form-0-to": "dba@example.com", "form-0-events": events}
    sent |= {"form-1-to": "", "form-1-events": events}

    assert signed_in("admin").post(url("alerts/edit/"), sent).status_code == 302
    assert [rule.destinations for rule in acme.alerts() if rule.job is None] == left


def test_a_deadline_is_set_in_the_rules_form_and_survives_the_next_save(acme, signed_in):
    client, editor = signed_in("admin"), url("alerts/edit/")
    acme.save_alerts(["ops@example.com"])

    def save(changes):
        return client.post(editor, filled_in(client.get(editor)) | changes)

    assert "is not a time of day" in save({"form-0-done_by": "25:00"}).text
    assert save({"form-0-done_by": " 8:00", "form-0-events": ["succeeded"]}).status_code == 302
    assert save({}).status_code == 302
    [rule] = (view.spec for view in acme.alerts() if view.job is None)
    assert rule.as_data() == {"to": ["ops@example.com"], "events": ["succeeded"], "done_by": "08:00"}
    assert "A run is not done by 08:00" in client.get(url("alerts/")).text


def test_a_surprising_value_is_explained_while_typed_and_on_saving(signed_in):
    client = signed_in("admin", language="pt-br")
    typed = {"triggers-0-rule": "every", "triggers-0-every": "1M", "triggers-0-timezone": "GMT-3"}
    preview = client.post(url("jobs/preview/"), typed | {"prefix": "triggers-0"}).text
    assert "é lido como 1m" in preview
    assert "Etc/GMT+3 = UTC-03:00" in preview
    assert "é lido como 1m" in client.get(new_job(client, **typed).url).text


def test_a_calendar_names_optional_holidays(acme, signed_in):
    client, editor = signed_in("admin"), url("calendar/?name=br")

    def save(**changes):
        return client.post(editor, filled_in(client.get(editor)) | changes)

    save(optional_names="corpus christi\r\nCarnaval")
    assert save().status_code == 302
    assert "one of the two" in save(optional="on").text
    assert (
        "not an optional holiday" in save(optional_names="Natal").context["form"].errors["optional_names"][0]
    )
    assert acme.calendars()[0].spec.optional == ("Carnaval", "Corpus Christi")

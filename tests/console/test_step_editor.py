"""The editor, for jobs with steps."""

import re
from html import unescape

import pytest
from django.http import QueryDict

from orchestration.models import AuditEntry
from tests.console.conftest import filled_in, url
from tests.console.test_editor import AWKWARD

EDITOR = url("job/edit/?name=closing")
TOTAL, LEDGER = {"result": "erp.total"}, {"param": "ledger", "prefix": 'a "b", '}
STEPS = [
    {"name": "erp", "python": "extract", "params": {"deep": [LEDGER]}, "args": [LEDGER]},
    {"name": "bank", "command": "./read.sh", "tags": ["B", "A"], "semaphores": ["spare", "erp"]},
    {
        "name": "books",
        "command": "./close.sh",
        "env": {"TOTAL": TOTAL, "LEDGER": LEDGER, "TEXT": "{result: erp.total}"},
        "after": ["erp", "bank"],
        "retries": {"attempts": 2, "delay": "5s"},
        "fallback_to_primary": False,
    },
    {
        "name": "send",
        "http": {"url": "https://erp.example/", "headers": {"X-Total": TOTAL}, "body": TOTAL},
        "after": ["books"],
        "when": "always",
        "wait_for": {"check": "./ready.sh", "every": "5m"},
    },
]
CLOSING = {"name": "closing", "params": {"ledger": "main"}, "steps": STEPS}


@pytest.fixture
def client(acme, signed_in):
    acme.save_job(CLOSING)
    return signed_in("admin", server_access=True)


def sent(page, **changes):
    """As a browser sends it, once the steps at these places (`at_2={...}`) were opened and changed."""
    data = filled_in(page) | {"step": []}
    for name, value in re.findall(r'type="hidden" name="(step|steps-\d+)" value="([^"]*)"', page.text):
        if name != "step":
            data[name] = unescape(value)
        elif "__prefix__" not in value:
            data["step"].append(value)
    for place, typed in changes.items():
        prefix = place.replace("at_", "steps-")
        values = QueryDict(data.pop(prefix, "")).dict() | typed
        data |= {f"{prefix}-{name}": value for name, value in values.items()}
        data["step"] += [prefix] * (prefix not in data["step"])
    return data


def steps_of(acme):
    return {step["name"]: step for step in acme.job("closing").spec.as_data()["steps"]}


@pytest.mark.parametrize("opened", [False, True])
def test_saving_untouched_steps_changes_nothing_and_so_needs_no_server_access(opened, acme, signed_in):
    steps = [*STEPS, *({"name": name, **keys} for name, keys in AWKWARD.items())]
    acme.save_job(CLOSING | {"steps": steps})
    client, before, entries = signed_in("admin"), acme.job("closing").spec, AuditEntry.objects.count()
    changes = {f"at_{place}": {} for place in range(len(steps)) if opened}

    assert client.post(EDITOR, sent(client.get(EDITOR), **changes)).status_code == 302

    assert (acme.job("closing").spec, AuditEntry.objects.count()) == (before, entries)


def test_steps_are_added_moved_and_removed(acme, client):
    tidy = {"name": "tidy", "kind": "command", "command": "true", "env": "T={ Result: erp.total }"}
    form = sent(client.get(EDITOR), at_7=tidy | {"after": "books\r\n", "when": "failure"})

    client.post(EDITOR, form | {"step": ["steps-1", "steps-0", "steps-7", "steps-2"]})

    steps = steps_of(acme)
    assert list(steps) == ["bank", "erp", "tidy", "books"]
    assert steps["tidy"].items() >= {"env": {"T": TOTAL}, "after": ["books"], "when": "failure"}.items()


def test_what_names_a_renamed_step_follows_it(acme, client):
    client.post(EDITOR, sent(client.get(EDITOR), at_0={"name": "sap"}))

    steps, total = steps_of(acme), {"result": "sap.total"}
    assert steps["books"]["after"] == ["sap", "bank"]
    assert steps["books"]["env"] == STEPS[2]["env"] | {"TOTAL": total}
    assert steps["send"]["http"].items() >= {"headers": {"X-Total": total}, "body": total}.items()


@pytest.mark.parametrize(
    ("changes", "field", "fault"),
    [
        ({"at_1": {"name": "ERP"}}, "steps-1-name", "Duas etapas"),
        ({"at_1": {"command": " "}}, "steps-1-command", "obrigatório"),
        ({"at_1": {"timeout": "soon"}}, "steps-1-timeout", "não é uma duração"),
        ({"at_1": {"semaphores": "erpp"}}, "steps-1-semaphores", "erpp"),
        ({"at_3": {"wait_every": "0s"}}, "steps-3-wait_every", "1s"),
        ({"at_1": {"when": "failure"}}, "steps-1-when", "after"),
        ({"at_2": {"after": "erp\nbnak"}}, "steps-2-after", "'bank'?"),
        ({"at_0": {"after": "send"}}, "steps-0-after", "ciclo"),
        ({"at_0": {"args": '[{"param": "x"}]'}}, "steps-0-args", "'x'"),
        ({"at_2": {"env": "T={result: send.x}"}}, "steps-2-env", "T: "),
        # The fault is in a step that was never opened.
        ({"at_2": {"after": "bank", "env": ""}}, "steps-3-headers", "X-Total: "),
    ],
)
def test_a_fault_is_shown_at_its_field(changes, field, fault, acme, client):
    before = acme.job("closing").spec

    page = client.post(EDITOR, sent(client.get(EDITOR), **changes), headers={"Accept-Language": "pt-br"})

    form = page.context["form"]
    faults = {one.html_name: one.errors for part in (form, *form.steps) for one in part if one.errors}
    assert field in faults
    assert fault in faults[field][0]
    assert f'id="id_{field}_error"' in page.text
    assert acme.job("closing").spec == before


def test_a_job_needs_a_step_but_another_kind_ignores_its_steps(acme, client):
    form = sent(client.get(EDITOR), at_1={"name": ""})

    assert "at least one step" in client.post(EDITOR, form | {"step": []}).context["form"].errors["kind"][0]
    client.post(EDITOR, form | {"kind": "python", "python": "f"})
    assert acme.job("closing").kind == "python"


def test_without_server_access_a_steps_command_cannot_be_altered(acme, client, signed_in):
    client = signed_in("admin")

    page = client.post(EDITOR, sent(client.get(EDITOR), at_1={"command": "false"}))

    assert page.status_code == 200
    assert steps_of(acme)["bank"]["command"] == "./read.sh"


def test_two_peoples_changes_to_steps_are_merged(acme, client):
    mine = sent(client.get(EDITOR), at_1={"timeout": "1m"})
    mine["step"][:2] = ["steps-1", "steps-0"]
    theirs = [{"name": "first", "python": "f"}, STEPS[0], STEPS[1] | {"cwd": "/srv"}, *STEPS[2:]]
    acme.save_job(CLOSING | {"steps": theirs})

    conflict = client.post(EDITOR, mine)
    assert "Step 3 · Working folder" in conflict.text
    assert "timeout" not in steps_of(acme)["bank"]
    client.post(EDITOR, sent(conflict))

    steps = steps_of(acme)
    assert list(steps) == ["bank", "erp", "books", "send", "first"]
    assert (steps["bank"]["timeout"], steps["bank"]["cwd"]) == ("1m", "/srv")


def test_versions_word_a_change_of_a_step_and_bring_it_back(acme, client):
    client.post(EDITOR, sent(client.get(EDITOR), at_2={"env": "TOTAL={result: erp.net}"}))

    page = client.get(url("job/versions/?name=closing")).text

    assert "Step 3 · Environment · TOTAL" in page
    assert "X-Total: {result: erp.total}" in page
    acme.restore_version("closing", 1)
    assert steps_of(acme)["books"]["env"] == STEPS[2]["env"]


@pytest.mark.exhaustive
def test_two_hundred_steps_are_kept_and_one_more_is_refused(acme, client):
    acme.save_job(CLOSING | {"steps": [{"name": f"s{n}", "command": "true"} for n in range(200)]})
    editor = client.get(EDITOR)

    page = client.post(EDITOR, sent(editor, at_200={"name": "more", "kind": "python", "python": "f"}))

    assert "200" in page.context["form"].errors["kind"][0]
    assert client.post(EDITOR, sent(editor, at_199={"name": "last"})).status_code == 302
    assert list(steps_of(acme))[198:] == ["s198", "last"]

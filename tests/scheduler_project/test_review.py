"""`check`, `schema` and `apply --diff`."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from django.contrib.auth.models import User
from django.urls import reverse

from health import redaction
from scheduler_project import Scheduler
from scheduler_project.cli import main
from tests.api.conftest import caller  # noqa: F401
from tests.api.test_rights import everything
from triggers.specs import Invalid

VENDOR = """
templates:
  erp:
    vars: {cnpj: null, hour: "0 3 1 1 *"}
    jobs:
      - name: sync
        command: ./sync.sh
        env: {CNPJ: {var: cnpj}}
        triggers: [{cron: {var: hour}, timezone: UTC}]
companies:
""" + "".join(f"  c{number}: {{use: [erp], vars: {{cnpj: n{number}}}}}\n" for number in range(7))


def agenda(*arguments, stdin=None):
    return CliRunner().invoke(main, arguments, input=stdin)


def test_check_and_schema_read_no_settings_and_write_nothing(tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs" / "vendor.yaml").write_text(VENDOR + "alerts: ['json://example.com/hook']")
    (tmp_path / "config.ini").write_text("not a settings file")
    before = set(tmp_path.rglob("*"))
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "DATABASE_URL": "no URL", "TZ": "UTC"}

    def run(*arguments):
        command = [sys.executable, "-m", "scheduler_project", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    assert run("check", "jobs") == "No faults: 7 jobs in 8 companies.\n"
    assert json.loads(run("schema")) == Scheduler().schema()
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("jobs", "words"),
    [
        ("{name: a, comand: x}", "Did you mean 'command'"),
        ("{name: a, command: x, after: b}, {name: b, command: x, after: A}", "makes a cycle"),
        ("{name: a, command: x, triggers: {business_day: 1, time: '06:00'}}", "counted on a calendar"),
        ("{name: a, command: x, triggers: {every: 1h, start: 2040-01-02, end: 2040-01-01}}", ".end: "),
        ("{name: a, command: x, alerts: 'https://example.com/hook'}", "No known service"),
        ("{name: a/b, command: x}, {name: a, steps: {name: b, command: x}}", "both a job and a job's step"),
    ],
)
def test_check_refuses_what_apply_would_whatever_is_stored(db, django_assert_num_queries, jobs, words):
    text = f"# Jobs\njobs: [{jobs}]"
    with django_assert_num_queries(0):
        checked = agenda("check", "-", stdin=text)
    assert checked.exit_code == 1
    assert "line 2" in checked.stderr
    assert words in checked.stderr
    with pytest.raises(Invalid) as refused:
        Scheduler().apply(text)
    assert words in str(refused.value)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("semaphores: [erb]", "There is no semaphore named 'erb'. Did you mean 'erp'?"),
        ("after: other", "There is no job named 'other'."),
        (
            "triggers: {business_day: 1, time: '06:00', calendar: banks}",
            "There is no calendar named 'banks'.",
        ),
        ("triggers: {at: 2020-01-01T09:00}", "triggers[0].at: "),
    ],
)
def test_what_depends_on_the_database_is_a_warning_that_strict_refuses(keys, words):
    text = f"semaphores: {{erp: 1}}\njobs: [{{name: a, command: x, {keys}}}]"
    checked = agenda("check", "-", stdin=text)
    assert (checked.exit_code, checked.stdout) == (0, "No faults: 1 job, with 1 warning.\n")
    assert words in checked.stderr
    assert "unless it is stored already" in checked.stderr
    assert agenda("check", "-", "--strict", stdin=text).exit_code == 1


def test_check_tells_of_a_template_once_and_of_faults_of_both_kinds_together():
    [warning] = Scheduler().check(VENDOR.replace("timezone: UTC", "calendar: banks")).warnings
    assert warning.startswith("line 9, templates.erp.jobs[0].triggers[0].calendar, for c0, c1, ")
    with pytest.raises(Invalid) as refused:
        Scheduler().check("jobs:\n- {name: a, command: x, after: a}\n- {name: b, command: x, timeot: 1}")
    assert [fault.line for fault in refused.value.faults] == [2, 3]


@pytest.fixture
def vendor(db, configure):
    configure(multi_tenant_enabled=True)
    Scheduler().apply(VENDOR)


EDITED = VENDOR.replace("0 3 1 1", "0 4 1 1").replace("n6}", "n6, hour: 0 5 1 1 *}")


def new_years(hour):
    now = datetime.now(UTC)
    year = now.year + (now.timetuple()[1:4] >= (1, 1, hour))
    return ", ".join(f"{year + later}-01-01T0{hour}:00:00+00:00" for later in range(3))


def test_a_diff_groups_like_values_and_shows_the_next_fires(vendor):
    lines = agenda("apply", "-", "--dry-run", "--diff", stdin=EDITED).stdout.splitlines()
    start = lines.index("~ job sync (triggers.cron) in 7 companies")
    assert lines[start + 1 : start + 5] == [
        '    triggers[0].cron: "0 3 1 1 *" -> "0 4 1 1 *"  (in 6 companies)',
        '    triggers[0].cron: "0 3 1 1 *" -> "0 5 1 1 *"  (in c6)',
        f"    next fires: {new_years(4)}  (in 6 companies)",
        f"    next fires: {new_years(5)}  (in c6)",
    ]
    assert Scheduler("c0").job("sync").spec.triggers[0].cron == "0 3 1 1 *"


def test_a_diff_cuts_short_values_that_differ_everywhere_but_not_in_json(vendor):
    text = VENDOR.replace("{cnpj: n", "{cnpj: m").replace("cnpj: mull", "cnpj: null")
    shown = agenda("apply", "-", "--dry-run", "--diff", stdin=text).stdout
    assert '    env.CNPJ: "n4" -> "m4"  (in c4)\n    env.CNPJ: other values in 2 more.' in shown
    changes = json.loads(agenda("apply", "-", "--dry-run", "--diff", "--json", stdin=text).stdout)
    assert changes[-1]["differences"] == [{"path": ["env", "CNPJ"], "before": "n6", "after": "m6"}]
    plain = json.loads(agenda("apply", "-", "--dry-run", "--json", stdin=text).stdout)
    assert plain[-1].keys() == {"action", "kind", "name", "keys", "company"}


def test_a_diff_shows_what_is_made_and_pruned_and_may_go_with_a_real_apply(db):
    Scheduler().apply("{semaphores: {erp: 1}, jobs: [{name: old, command: ./old.sh}]}")
    text = "{semaphores: {erp: 2}, jobs: [{name: new, command: ./new.sh}]}"
    assert agenda("apply", "-", "--diff", "--prune", stdin=text).stdout.splitlines() == [
        *("+ job new", '    command: "./new.sh"', "    next fires: none"),
        *("- job old", '    command: "./old.sh"', "~ semaphore erp (limit)", "    limit: 1 -> 2"),
        "Applied: 1 created, 1 updated, 1 deleted.",
    ]


@pytest.mark.parametrize(
    "form", ["jobs: [%s]", "{templates: {t: {jobs: [%s]}}, companies: {default: {use: t}}}"]
)
def test_a_diff_shows_no_secret_and_no_written_password(db, monkeypatch, form):
    old = "{name: a, command: x, env: {ERP: hunter1, DB_PASSWORD: hunter2}}"
    new = (
        "{name: a, command: 'curl https://me:hunter3@example.com', alerts: 'json://example.com/hunter4',"
        " env: {ERP: {secret: ERP}, DB_PASSWORD: hunter5, GUESS: a-kept-secret}}"
    )
    monkeypatch.setattr(redaction, "_secrets", {"a-kept-secret"})
    Scheduler().set_secret("ERP", "hunter6")
    Scheduler().apply(form % old)
    shown = Scheduler().apply(form % new, dry_run=True, diff=True).model_dump_json()
    assert "hunter" not in shown
    assert '"before":"***","after":{"secret":"ERP"}' in shown
    assert "a-kept-secret" in shown  # A mask would tell whoever guessed it that they were right.


def test_a_viewers_token_gets_the_diff_of_its_own_company_and_changes_nothing(vendor, caller):  # noqa: F811
    Scheduler().apply(VENDOR.replace("c0:", "default:"))
    Scheduler().set_group("known-to-admins", "operator")
    call, before = caller("viewer"), everything()
    edited = EDITED.replace("c0: {", "default: {concurrency: 5, ").replace("c1:", "not-made:")
    text = (
        "shared: {semaphores: {new: 1}}" + edited.replace("  env:", "  semaphores: new\n        env:")
    ).encode()
    answer = call("POST", "/apply?dry_run=true&diff=true&prune=true", text).json()
    assert {change["company"] for change in answer["changes"]} == {"default"}
    assert "known-to-admins" not in str(answer)
    [job] = (change for change in answer["changes"] if change["kind"] == "job")
    assert (job["differences"][-1]["after"], len(job["next_fires"])) == ("0 4 1 1 *", 3)
    assert answer["warnings"][0].startswith("You could not apply this yourself.")
    left_out = [warning.removeprefix("This comparison leaves out ") for warning in answer["warnings"][1:4]]
    assert left_out == ["`concurrency`.", "`shared`.", "not-made, c2, c3 and 3 more."]
    assert call("POST", "/apply?diff=true", text).status_code == 403
    for others in (EDITED, "{company: c1, jobs: []}"):
        assert call("POST", "/apply?dry_run=true&diff=true", others.encode()).status_code in (404, 422)
    assert everything() == before


def test_the_screens_preview_shows_the_diff(vendor, client):
    client.force_login(User.objects.create(username="root", is_superuser=True))
    page = client.post(reverse("admin:apply_file", args=["default"]), {"text": EDITED}).text
    assert "0 5 1 1 *</ins>" in page


def test_check_and_diff_know_of_shared_semaphores_and_a_companys_limit(vendor):
    text = "{shared: {semaphores: {sefaz: 2}}, companies: {c0: {concurrency: 5, jobs: [%s]}}}"
    text %= "{name: a, command: x, semaphores: sefaz}"
    assert Scheduler().check(text).warnings == ()
    shown = agenda("apply", "-", "--dry-run", "--diff", stdin=text).stdout
    assert "+ semaphore sefaz\n    limit: 2\n" in shown
    assert "    concurrency: (not set) -> 5\n" in shown


def test_check_refuses_a_companys_semaphore_that_the_file_also_shares():
    with pytest.raises(Invalid, match=r"line 2, companies\.a\.semaphores\.ERP: 'ERP' is a shared semaphore"):
        Scheduler().check("shared: {semaphores: {erp: 2}}\ncompanies: {a: {semaphores: {ERP: 1}}}")

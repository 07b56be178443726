import json
import os
import pty
import subprocess
import sys
import tty
from datetime import datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pytest
from click.testing import CliRunner
from django.utils import timezone

from executors import companies, secrets
from executors.models import Executor
from orchestration.models import AuditEntry, Execution, OutputChunk
from scheduler_project.cli import main
from scheduler_project.facade import Scheduler
from triggers.models import Job

EXAMPLE = Path(__file__).parents[3] / "examples" / "first-jobs.yaml"
JOBS = """\
jobs:
  - name: daily
    python: reports.daily
    tags: [ERP, SPARE]
    triggers: [{name: morning, cron: "0 6 * * *", timezone: America/Sao_Paulo}]
"""


@pytest.fixture
def agenda(db):
    def run(*arguments, input=None, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result

    return run


@pytest.fixture
def daily(agenda):
    agenda("apply", "-", input=JOBS)


@pytest.fixture
def servers(agenda, configure):
    configure(ha_enabled=True)
    now = timezone.now()
    for name in ("a", "b"):
        Executor.objects.create(
            uuid=uuid4(),
            boot_id=uuid4(),
            name=name,
            consuming=True,
            **dict.fromkeys(("booted_at", "pinged_at", "earlier_boots_alive_until"), now),
            **dict.fromkeys(("responsive_until", "alive_until"), now + timedelta(days=1)),
        )
    agenda("apply", "-", input=JOBS + "tags: {ERP: a, SPARE: b}")


def end(execution_id, status, output="", **columns):
    """Does an executor's part."""
    OutputChunk.objects.create(execution_id=execution_id, position=0, text=output)
    now = timezone.now()
    reason = {"reason": "completed" if status == "SUCCESS" else "raised", "reason_values": {"error": output}}
    Execution.objects.filter(id=execution_id).update(
        status=status, started_at=now, finished_at=now, **reason, **columns
    )


def test_the_example_applies_once_and_exports_to_the_same(agenda):
    assert "Would be: 5 created" in agenda("apply", EXAMPLE, "--dry-run").stdout
    assert agenda("jobs", "--json") == []
    applied = agenda("apply", EXAMPLE)
    assert ("+ job hello" in applied.stdout, applied.stderr) == (True, "")
    assert agenda("apply", EXAMPLE).stdout == "No changes.\n"
    for exported in (agenda("export").stdout, json.dumps(agenda("export", "--json"))):
        assert agenda("apply", "-", "--prune", "--json", input=exported) == []
    assert set(AuditEntry.objects.values_list("via", flat=True)) == {"cli"}


def test_apply_names_what_changed_and_warns_apart_from_its_result(agenda, daily):
    result = agenda("apply", "-", input=JOBS.replace("0 6", "0 7"))
    assert result.stdout == "~ job daily (triggers.cron)\nApplied: 1 updated.\n"
    assert "Warning: The handler 'reports.daily'" in result.stderr


def test_a_faulty_file_is_one_message_and_no_change(agenda):
    result = agenda("apply", "-", input=JOBS.replace("0 6 * * *", "0 0 31 2 *"), code=1)
    assert "line 5, jobs[0].triggers[0].cron: " in result.stderr
    assert (result.stdout, Job.objects.count()) == ("", 0)


def test_pause_resume_upcoming_and_delete(agenda, daily):
    upcoming = ("upcoming", "Daily", "--after", "2027-01-01", "--count", 2, "--json")
    assert agenda(*upcoming) == ["2027-01-01T06:00:00-03:00", "2027-01-02T06:00:00-03:00"]
    assert agenda("pause", "daily").stdout == "Paused daily.\n"
    assert (agenda(*upcoming), agenda("jobs", "--json")[0]["state"]) == ([], "PAUSED")
    agenda("resume", "daily")
    agenda("pause", "daily", "--trigger", "morning")
    (job,) = agenda("jobs", "--json")
    assert (job["paused"], job["triggers"][0]["state"]) == (False, "PAUSED")
    assert "Did you mean 'daily'?" in agenda("delete", "dayly", code=1).stderr
    agenda("delete", "daily")
    assert "no jobs yet" in agenda("jobs").stderr


def test_next_needs_no_database_or_settings(tmp_path):
    arguments = [
        "0 0 9 LW * ?",
        "--timezone",
        "america/sao_paulo",
        "--after",
        "2027-01-29T09:00",
        "--count=1",
    ]
    result = subprocess.run(
        [sys.executable, "-m", "scheduler_project", "next", *arguments, "--json"],
        cwd=tmp_path,
        env={
            "PYTHONPATH": str(EXAMPLE.parents[1]),
            "AGENDA_CONFIG": "missing.ini",
            "DATABASE_URL": "nonsense",
        },
        capture_output=True,
        check=True,
    )
    assert (json.loads(result.stdout), list(tmp_path.iterdir())) == (["2027-02-26T09:00:00-03:00"], [])


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["next", "0 0 31 2 *"], 1, "never fire"),
        (["next", "0", "6", "a", "b"], 2, "in quotes"),
        (["next", "@daily", "--timezone", "Sao_Paolo"], 1, "America/Sao_Paulo"),
        (["next", "@daily", "--after", "yesterday"], 2, "not a date and time"),
        (["jobs", "--company", "acme"], 1, "multi-tenant mode is off"),
        (["logs", 10**30], 1, "no execution"),
        (["run", "x", "--param", "region"], 2, "KEY=VALUE"),
        (["history", "--status", "failed"], 1, "Did you mean 'FAIL'"),
        (["maintenance", "a", "on"], 1, "needs HA"),
    ],
)
def test_a_mistake_gets_one_message(agenda, arguments, code, message):
    assert message in agenda(*arguments, code=code).stderr


@pytest.mark.parametrize(
    ("command", "listing"),
    [
        *((command, "history JOB") for command in ("stop", "logs", "steps")),
        *((command, "approvals") for command in ("approve", "reject")),
        *((f"dead-letters {command}", "dead-letters") for command in ("replay", "dismiss 1")),
    ],
)
def test_a_name_in_place_of_an_executions_number_is_told_where_to_find_that(agenda, command, listing):
    said = agenda(*command.split(), "daily", code=2).stderr
    assert "'daily' is not an execution's number" in said
    assert f"the column ID of `agenda {listing}`" in said


def test_run_history_and_stop(agenda, daily, caplog):
    caplog.set_level("INFO")
    params = ("--param", "n=3", "--param", "zip=007", "--param", "x=NaN", "--param", 'q="3"')
    started = agenda("run", "daily", *params, "--json")
    assert started["params"] == {"n": 3, "zip": "007", "x": "NaN", "q": "3"}
    assert "SKIPPED" in agenda("stop", started["id"]).stdout
    assert "execution.closed" not in caplog.messages
    agenda("run", "daily")
    newest, oldest = agenda("history", "daily", "--json")
    assert (newest["status"], oldest["status"], oldest["company"]) == ("PREPARING", "SKIPPED", "default")
    assert newest.keys() >= {
        "reason",
        "started_at",
        "finished_at",
        "duration",
        "executor",
        "tag",
        "exit_code",
    }
    assert datetime.fromisoformat(newest["scheduled_at"]).utcoffset() is not None
    assert len(agenda("history", "--limit", 1).stdout.splitlines()) == 2


@pytest.mark.parametrize(("status", "code"), [("SUCCESS", 0), ("FAIL", 1)])
def test_waiting_shows_the_output_and_exits_by_the_outcome(agenda, daily, monkeypatch, status, code):
    def run_and_end(*arguments, run=Scheduler.run, **options):
        execution = run(*arguments, **options)
        end(execution.id, status, "hello\n")
        return execution

    monkeypatch.setattr(Scheduler, "run", run_and_end)
    result = agenda("run", "daily", "--wait", code=code)
    assert (result.stdout, status in result.stderr) == ("hello\n", True)
    assert agenda("run", "daily", "--wait", "--json", code=code)["status"] == status


def test_users_text_cannot_act_on_the_terminal(agenda, daily, monkeypatch):
    text = "[red]\x1b]0;title\x07\x1b[2J\nnext"
    end(key := agenda("run", "daily", "--json")["id"], "FAIL", text)
    assert agenda("history").stdout.endswith("Raised [red]\\x1b]0;title\\x07\\x1b[2J\\nnext\n")
    assert agenda("logs", key, "--follow").stdout == text

    for options in ([], ["--follow"]):
        assert on_a_terminal(monkeypatch, "logs", key, *options) == "[red]\nnext"


def test_a_terminal_gets_colours_and_progress_bars_and_a_pipe_gets_all(agenda, daily, monkeypatch):
    text = "10%\r\x1b[K\x1b[32mdone\x1b[0m\n\x1b[9Aup\u202e"
    end(key := agenda("run", "daily", "--json")["id"], "FAIL", text)

    assert on_a_terminal(monkeypatch, "logs", key) == "up\\u202e\x1b[32me\x1b[0m\n"
    live = "10%\r\x1b[0K\x1b[32mdone\x1b[0m\n\x1b[1Aup\\u202e\x1b[1B\x1b[0m"
    assert on_a_terminal(monkeypatch, "logs", key, "--follow") == live
    assert agenda("logs", key).stdout_bytes == text.encode()


def on_a_terminal(monkeypatch, *arguments):
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    with os.fdopen(terminal, "w") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        main(list(map(str, arguments)), standalone_mode=False)
        print("$", end="", flush=True)
        shown = b""
        while not shown.endswith(b"$"):
            shown += os.read(screen, 1000)
    os.close(screen)
    return shown[:-1].decode()


def test_dead_letters_are_replayed_or_dismissed(agenda, daily):
    first, second = (agenda("run", "daily", "--json")["id"] for _ in range(2))
    for key in (first, second):
        end(key, "FAIL", dead_letter=True)
    assert [row["id"] for row in agenda("dead-letters", "--json")] == [second, first]
    assert "attempt 2" in agenda("dead-letters", "replay", first).stdout
    assert agenda("dead-letters", "dismiss", second).stdout == "Dismissed 1 dead letter.\n"
    assert "no dead letters" in agenda("dead-letters").stderr


def test_backfill_previews_limits_and_runs(agenda, daily):
    span = ("backfill", "daily", "--from", "2025-01-01", "--to", "2025-01-03")
    assert "3 slots would run" in agenda(*span, "--dry-run").stderr
    assert "more than 2 slots" in agenda(*span, "--limit", 2, code=1).stderr
    assert not Execution.objects.exists()
    assert len(agenda(*span, "--json")) == Execution.objects.count() == 3


def test_executors_explain_maintenance_and_primary(agenda, servers):
    agenda("primary", "b")
    listed = [(e["name"], e["status"], e["tags"], e["primary_of"]) for e in agenda("executors", "--json")]
    assert listed == [("a", "ONLINE", ["ERP"], []), ("b", "ONLINE", ["SPARE"], ["default"])]
    assert "would run on a." in agenda("explain", "daily").stdout
    assert "> tag SPARE (b)" in agenda("explain", "daily", "--without", "a").stdout
    assert agenda("maintenance", "a", "on", "--dry-run").stdout.split()[-3:] == ["daily", "b", "SPARE"]
    assert "MAINTENANCE" not in agenda("executors").stdout
    agenda("maintenance", "a", "ON")
    assert agenda("explain", "daily", "--json")[0]["executor"] == "b"
    agenda("maintenance", "a", "off")
    assert agenda("explain", "daily", "--json")[0]["executor"] == "a"


def test_waiting_for_an_executor_and_retiring_it(agenda, servers):
    key = agenda("run", "daily", "--json")["id"]
    Execution.objects.update(status="RUNNING")
    for wrong in (["off", "--wait"], ["on", "--timeout", "1s"], ["on", "--wait", "--timeout", "soon"]):
        agenda("maintenance", "a", *wrong, code=2)
    assert "MAINTENANCE" not in agenda("executors").stdout
    assert "Waiting for 1 run" in agenda("maintenance", "a", "on", "--wait", "--timeout", "0", code=1).stderr
    assert "stays in maintenance" in agenda("retire", "a", "--to", "b", "--timeout", "0", code=1).stderr
    end(key, "SUCCESS")
    assert "no run left" in agenda("maintenance", "a", "on", "--wait").stdout
    assert "Removed a." in agenda("retire", "a", "--to", "b").stdout
    assert [(e["name"], e["tags"]) for e in agenda("executors", "--json")] == [("b", ["ERP", "SPARE"])]


def test_a_secret_comes_from_standard_input_and_is_never_shown(agenda):
    agenda("secrets", "set", "TOKEN", input="\ufeff s3cr3t\r\n".encode())
    assert secrets.reveal(secrets.find(companies.resolve(), "TOKEN")) == " s3cr3t"
    for arguments in (["TOKEN", "s3cr3t"], ["TOKEN=s3cr3t"], ["TOKEN", "--value=s3cr3t"]):
        assert "s3cr3t" not in agenda("secrets", "set", *arguments, code=2).output
    agenda("secrets", "set", "TOKEN", input=b"\xff", code=1)
    agenda("secrets", "set", "DB", "--connection", input="redis://127.0.0.1:1/0")
    assert [(s["name"], s["is_connection"]) for s in agenda("secrets", "--json")] == [
        ("DB", True),
        ("TOKEN", False),
    ]
    agenda("secrets", "delete", "DB")
    assert agenda("secrets", "list").stdout.splitlines()[1].split()[:2] == ["TOKEN", "secret"]


def test_each_company_has_its_own(agenda, configure):
    configure(multi_tenant_enabled=True)
    agenda("companies", "add", "acme", "--name", "Acme Ltda")
    assert [company["slug"] for company in agenda("companies", "--json")] == ["acme", "default"]
    agenda("apply", EXAMPLE, "--company", "acme")
    assert agenda("semaphores", "--json") == []
    row = agenda("semaphores", "--company", "acme").stdout.splitlines()[-1]
    assert row.split() == ["disk", "1", "0", "1", "-", "-"]
    assert agenda("export", "--company", "acme").stdout.startswith("company: acme\n")


def test_hold_says_what_it_did_and_refuses_what_makes_no_sense(agenda, daily):
    assert "Nothing starts until 20" in agenda("hold", "ON", "--for", "2h").stdout
    assert agenda("run", "daily", "--json")["reason_code"] == "company_on_hold"
    for wrong in (
        ("off", "--for", "1h"),
        ("on", "--for", "soon"),
        ("on", "--skip-until", "2020-01-01"),
        ("off", "--all-companies", "--company", "default"),
    ):
        agenda("hold", *wrong, code=2)
    assert [(one["company"], one["on"]) for one in agenda("hold", "--all-companies", "--json")] == [
        ("default", True)
    ]
    assert agenda("hold", "off").stdout == "default is no longer on hold.\n"
    assert agenda("hold").stdout == "default is not on hold.\n"


def test_versions_are_listed_and_restored(agenda, daily):
    agenda("apply", "-", input=JOBS.replace("0 6", "0 7"))

    for command in ("versions", "audit"):
        assert 'triggers[0].cron: "0 6 * * *" -> "0 7 * * *"' in agenda(command, "daily").stdout
    assert agenda("versions", "daily", "--restore", 1).stdout == "Restored version 1.\n"
    assert Scheduler().job("daily").spec.triggers[0].cron == "0 6 * * *"
    assert agenda("audit", "--until", "2020-01-01", "--json") == []

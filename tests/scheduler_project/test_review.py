"""`check`, `schema` and `apply --diff`."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from scheduler_project import Scheduler
from scheduler_project.cli import main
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

"""What mypy tells a project that uses Agenda."""

import re
import subprocess
import sys
from typing import get_args

import pytest

from orchestration.states import Status, StatusName
from triggers import job_keys
from triggers.specs import JobSpec, TriggerSpec
from triggers.specs.alert import AlertSpec
from triggers.specs.wait import WaitSpec
from triggers.specs.work import RetrySpec

PROJECT = """
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

from scheduler_project import JobContext, Scheduler, around_job, job, testing
from scheduler_project import Schedular  # mistake

@job("right", cron="0 6 * * *", overlap="queue", timeout=timedelta(hours=1), retries={"attempts": 3})
def right(ctx: JobContext, day: date) -> int: return 1

@job("also", triggers=[{"every": "5m"}], alerts=[{"to": "ops@example.com", "events": ["failed"]}])
async def also(ctx: JobContext) -> None: ...

@around_job
def hook(ctx: JobContext) -> Iterator[None]: yield

@job("a", cronn="0 6 * * *")  # mistake
def a(ctx: JobContext) -> None: ...

@job("b", cron="0 6 * * *", overlap="forbidd")  # mistake
def b(ctx: JobContext) -> None: ...

@job("c", cron="0 6 * * *", retries={"attempts": 3, "dealy": "1m"})  # mistake
def c(ctx: JobContext) -> None: ...

@job("d")  # mistake
def d(day: date) -> None: ...

def use(scheduler: Scheduler, ctx: JobContext, agenda: testing.Simulation) -> None:
    number: int = right(ctx, date.today())
    print(testing.run(right, {"day": "2027-03-01"}).output, agenda.advance(days=1)[0].status == "FAIL")
    scheduler.history(status=["FAIL", "SKIPPED"])
    scheduler.history(status="FAILED")  # mistake
    print(scheduler.execution(1).status == "SUCESS")  # mistake
"""


@pytest.mark.slow
def test_mypy_finds_each_of_seven_mistakes_and_nothing_else(installed, tmp_path):
    (tmp_path / "project.py").write_text(PROJECT)
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--python-executable",
        installed / "python",
        "project.py",
    ]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    planted = {number for number, line in enumerate(PROJECT.split("\n"), 1) if line.endswith("# mistake")}
    assert len(planted) == 7
    assert set(map(int, re.findall(r"^project.py:(\d+): error", shown, re.MULTILINE))) == planted, shown


@pytest.mark.parametrize(
    ("typed", "spec"),
    [
        (job_keys.TriggerKeys, TriggerSpec),
        (job_keys.RetryKeys, RetrySpec),
        (job_keys.WaitKeys, WaitSpec),
        (job_keys.AlertKeys, AlertSpec),
    ],
)
def test_the_typed_keys_are_those_of_the_job_file(typed, spec):
    assert typed.__annotations__.keys() == spec.model_fields.keys()


def test_job_takes_every_key_of_a_python_job_and_of_a_trigger():
    not_for_it = {"name", *JobSpec.kinds, "env", "stdin", "cwd", "user"}
    assert (
        job_keys.JobKeys.__annotations__.keys()
        == {*JobSpec.model_fields, *TriggerSpec.model_fields} - not_for_it
    )


def test_the_typed_statuses_are_the_ten():
    assert list(get_args(StatusName)) == Status.values

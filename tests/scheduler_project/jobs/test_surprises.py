"""Warnings about values, and a faulty file's other faults, reach whoever saves."""

import pytest
from click.testing import CliRunner

from scheduler_project.cli import main
from triggers.models import Calendar, Job
from triggers.specs import Invalid

pytestmark = pytest.mark.django_db

MONTHLY = "jobs:\n- name: a\n  python: x\n  triggers: [{every: 1M, timezone: GMT-3}]\n"


def agenda(*args, input=None):
    return CliRunner().invoke(main, args, input=input)


def test_apply_warns_on_standard_error_and_saves():
    done = agenda("apply", "-", input=MONTHLY)
    assert "Warning: line 4, jobs[0].triggers[0].every: '1M' is read as 1m." in done.stderr
    trigger = Job.objects.get().triggers.get()
    assert (done.exit_code, trigger.every, trigger.timezone) == (0, 60, "Etc/GMT+3")


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (("next", "0 0 12 * ?"), "minute 0, hour 0, day 12"),
        (("next", "@daily", "--timezone", "Etc/GMT-3"), "UTC+03:00"),
        (("tokens", "create", "ci", "--expires-in", "6M"), "'6M' is read as 6m"),
        (("run", "a", "--param", "version=3.10"), "3.10 is read as the number 3.1."),
    ],
)
def test_other_commands_warn_too(scheduler, args, expected):
    scheduler.apply(MONTHLY)
    done = agenda(*args)
    assert (done.exit_code, expected in done.stderr) == (0, True)


def test_a_job_with_a_surprising_name_still_exports_and_can_be_renamed(scheduler):
    assert "cannot reach" in scheduler.save_job({"name": "..", "command": "x"}).warnings[0]
    assert scheduler.apply(scheduler.export().as_data()).changes == ()
    assert scheduler.save_job({"name": "up", "command": "x"}, rename_from="..").warnings == ()


def faulty_keys(scheduler, content):
    with pytest.raises(Invalid) as caught:
        scheduler.apply(content)
    assert not Job.objects.exists()
    assert not Calendar.objects.exists()
    return [(fault.line, fault.key) for fault in caught.value.faults]


def test_one_try_shows_unknown_keys_and_unknown_references(scheduler):
    content = (
        "version: 2\n"
        "calendars: {br: {country: Brasil}}\n"
        "jobs:\n"
        "- {name: a, command: x, note: y, semaphores: [erp]}\n"
        "- {name: b, comand: x}\n"
        "- {name: c, command: x, after: [b, d], triggers: {cron: '@daily', calendar: br, note: y}}\n"
    )
    assert faulty_keys(scheduler, content) == [
        (1, "version"),
        (2, "calendars.br.country"),
        (4, "jobs[0].note"),
        (4, "jobs[0].semaphores[0]"),
        (5, "jobs[1].comand"),
        (6, "jobs[2].triggers[0].note"),
        (6, "jobs[2].after[1]"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "semaphors: {erp: 1}\njobs: [{name: a, command: x, semaphores: [erp]}]",
        "jobs: [{name: a, command: x, pased: true, triggers: [{at: '2020-01-01T00:00'}]}]",
    ],
)
def test_what_only_follows_from_a_misspelt_key_is_not_reported(scheduler, content):
    assert len(faulty_keys(scheduler, content)) == 1

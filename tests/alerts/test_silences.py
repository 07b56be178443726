from datetime import timedelta

import pytest
from click.testing import CliRunner

from executors.clock import database_now
from executors.errors import NotFound, Refused
from executors.models import Executor
from orchestration.models import Silence
from scheduler_project.cli.silences import silence as command
from scheduler_project.facade import Scheduler
from tests.alerts.companies import ONCALL, SLUGS, add, play, told
from tests.support.engine import FAILURE, SUCCESS, job

HOUR = timedelta(hours=1)
HERE = ["default"]
STILL = "[Agenda] Still broken after a silence: "


def silence(name=None, duration=HOUR, company=None):
    return Scheduler(company).silence(name, duration=duration, reason="ERP upgrade")


def test_afterwards_what_is_still_broken_is_told_and_what_has_mended_is_not(engine):
    names = ["broke before", "broke and mended", "broke meanwhile", "mended meanwhile", "mended unseen"]
    engine.apply(*map(job, names), alerts=[ONCALL])
    for name in ("broke before", "mended meanwhile"):
        play(engine, name, FAILURE, HERE)
    assert len(told()) == 2
    silence(duration=timedelta(seconds=90))
    for name in ("broke and mended", "broke meanwhile", "mended unseen"):
        play(engine, name, FAILURE, HERE)
    assert told(seconds=5) == []
    for name in ("broke and mended", "mended meanwhile"):
        play(engine, name, SUCCESS, HERE)
    assert told(seconds=30) == []
    play(engine, "mended unseen", SUCCESS, HERE)

    assert told(seconds=90) == [f"{STILL}broke before failed", f"{STILL}broke meanwhile failed"]
    assert told(seconds=100) == []
    assert not Silence.objects.exists()
    play(engine, "broke meanwhile", SUCCESS, HERE)
    play(engine, "broke and mended", FAILURE, HERE)
    assert sorted(told(minutes=3)) == [
        "[Agenda] broke and mended failed",
        "[Agenda] broke meanwhile recovered",
    ]


def test_a_jobs_silence_mutes_that_job_alone_and_can_be_ended_early(engine):
    engine.apply(job("sync"), job("other"), alerts=[{"to": ONCALL, "events": ["failed", "succeeded"]}])
    assert silence(" SYNC ").job == "sync"
    for outcome in (SUCCESS, FAILURE):
        play(engine, "sync", outcome, HERE)
    play(engine, "other", FAILURE, HERE)
    assert told() == ["[Agenda] other failed"]
    scheduler = Scheduler()
    assert (len(scheduler.silences("sync")), scheduler.silences("other")) == (1, [])

    assert [scheduler.end_silence(name).was_on for name in (None, "sync", "sync")] == [False, True, False]

    assert scheduler.silences() == []
    assert told() == [f"{STILL}sync failed"]
    assert [one.action for one in scheduler.audit(job="sync") if "silence" in one.action] == [
        "job.silence_ended",
        "job.silenced",
    ]


def test_the_report_waits_for_the_last_of_overlapping_or_prolonged_silences(engine):
    engine.apply(job("sync"), alerts=[ONCALL])
    silence("sync"), silence(), silence(duration=2 * HOUR)
    assert [one.job for one in Scheduler().silences()] == [None, "sync"]
    play(engine, "sync", FAILURE, HERE)
    assert told() + told(minutes=61) == []
    assert told(minutes=121) == [f"{STILL}sync failed"]


def test_a_failure_just_after_the_end_is_told_as_usual(engine):
    engine.apply(job("sync"), alerts=[ONCALL])
    silence()
    Scheduler().end_silence()
    play(engine, "sync", FAILURE, HERE)
    assert told() + told(seconds=2) == ["[Agenda] sync failed"]


@pytest.mark.parametrize("of_a_step", [False, True])
def test_an_approval_that_still_waits_is_told_afterwards(engine, of_a_step):
    waits = {"wait_for": {"approval": "operator"}}
    keys = {"steps": [{"name": "send", "command": "true", **waits}]} if of_a_step else waits
    rule = {"to": ONCALL, "events": "approval_needed"}
    engine.apply(job("pay", **keys), job("given", **waits), alerts=[rule])
    silence("pay"), silence("given")
    given = engine.run("given")
    play(engine, "pay", SUCCESS, HERE)
    assert told() == []
    engine.scheduler.approve(given)
    [title] = told(minutes=61) + told(minutes=62)
    assert title.startswith("[Agenda] pay")


def test_only_the_companys_silence_mutes_an_executor(engine):
    engine.apply(job("sync"), alerts=[{"to": ONCALL, "events": "executor_offline"}])
    Executor.objects.update(name="a", alive_until=database_now() - HOUR, pinged_at=database_now() - HOUR)
    silence(), silence("sync", 3 * HOUR)
    assert told() == []
    assert told(minutes=61) == [f"{STILL}The executor a is offline"]
    assert told(minutes=181) == []


def test_shared_rules_are_muted_company_by_company_and_the_report_is_one_message(engine, multi_tenant):
    Scheduler().save_shared_alerts([ONCALL])
    add(engine, job("sync"))
    silence(company="acme")
    play(engine, "sync", FAILURE)
    told()
    silence("sync", company="globex")
    assert told(seconds=41) == ["[Agenda, initech] sync failed"]

    everywhere = Scheduler().all_companies()
    done = everywhere.silence("sync", duration=HOUR, reason="ERP upgrade")
    assert (list(done.results), done.without_job) == (SLUGS, ["default"])
    assert len(everywhere.silences()) == 4
    play(engine, "sync", SUCCESS, ["initech"])
    assert told(minutes=61) + told(minutes=62) == [f"{STILL}sync failed in 2 companies"]


@pytest.mark.parametrize(
    ("name", "duration", "reason", "refusal"),
    [
        (None, timedelta(0), "x", "more than 0s"),
        (None, timedelta(days=367), "x", "at most 366d"),
        (None, HOUR, " \n", "Give a reason"),
        (None, HOUR, "x" * 501, "Give a reason"),
        (None, HOUR, "a\0b", "Give a reason"),
        ("snyc", HOUR, "x", "Did you mean 'sync'"),
        ("", HOUR, "x", "no job"),
    ],
)
def test_bad_input_silences_nothing(engine, name, duration, reason, refusal):
    engine.apply(job("sync"))
    with pytest.raises((Refused, NotFound), match=refusal):
        Scheduler().silence(name, duration=duration, reason=reason)
    assert not Silence.objects.exists()


def test_a_deleted_job_takes_its_silence_along(engine):
    engine.apply(job("sync"))
    silence("sync")
    engine.scheduler.delete("sync")
    assert Scheduler().silences() == []


def test_the_command_line(engine, multi_tenant):
    add(engine, job("sync"))

    def agenda(*words):
        return CliRunner().invoke(command, words)

    for words in (["sync"], ["--for", "1h"], ["--reason", "x"], ["--end", "--for", "1h"], ["--for", "soon"]):
        assert agenda(*words).exit_code == 2
    begun = agenda("sync", "--for", "2h", "--reason", "Migração", "--all-companies").output
    assert "Silenced sync in 3 companies until" in begun
    assert "Migração" in agenda("--company", "acme").output
    shorter = agenda("sync", "--for", "1h", "--reason", "Other", "--company", "acme").output
    assert "replaced a longer silence in acme" in shorter
    assert "Migração" in shorter
    assert "longer" not in agenda("sync", "--for", "3h", "--reason", "Other", "--all-companies").output
    assert "on. `agenda silence --company acme` lists" in agenda("--end", "--company", "acme").output
    assert agenda("sync", "--end", "--all-companies").output == "Ended the silence of sync in 3 companies.\n"
    assert agenda("--all-companies", "--json").output == "[]\n"

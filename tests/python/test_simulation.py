"""The engine inside a test. The fixture itself is tried from the wheel, in test_adoption.py."""

import os
from datetime import UTC, date, datetime, timedelta

import pytest
import time_machine
from celery import shared_task
from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.utils import timezone

from executors.clock import database_now
from scheduler_project import Refused, Scheduler, around_job, job
from scheduler_project.testing import Simulation
from tests.support.receivers import Webhook

pytestmark = pytest.mark.django_db

START = datetime(2031, 3, 3, 9, tzinfo=UTC)  # A Monday.


@pytest.fixture
def agenda():
    with Simulation(now=START, most_runs=20) as simulation:
        yield simulation


def run_as_a_job(agenda, function, **keys):
    job("it")(function)
    Scheduler().apply({"jobs": [{"name": "it", "python": "it", **keys}]})
    Scheduler().run("it")
    return agenda.run_due()


def told(executions):
    return [(one.job, one.status) for one in executions]


def test_each_slot_runs_at_its_own_time_and_only_chosen_schedules_fire():
    seen = []

    @job("daily", cron="0 6 * * 1-5", timezone="America/Sao_Paulo", start="2020-01-01")
    def daily(ctx):
        seen.append((ctx.scheduled_at, timezone.now().replace(second=0, microsecond=0)))

    job("heartbeat", every="1s")(lambda ctx: None)
    real = database_now()
    with Simulation(now="2021-03-04T10:00Z", schedules=[daily]) as agenda:
        assert told(agenda.advance(days=4)) == [("daily", "SUCCESS")] * 2
        assert agenda.now.date() == database_now().date() == date(2021, 3, 8)
        Scheduler().run("heartbeat")
        assert told(agenda.run_due()) == [("heartbeat", "SUCCESS")]
    assert seen == [(datetime(2021, 3, day, 9, tzinfo=UTC),) * 2 for day in (5, 8)]
    assert min(database_now(), timezone.now()) >= real


def test_a_retry_waits_out_its_delay(agenda):
    def flaky(ctx):
        print("attempt", ctx.attempt)
        assert ctx.attempt == 3

    [first] = run_as_a_job(agenda, flaky, retries={"attempts": 3, "delay": "1h"})
    assert (first.status, Scheduler().logs(first.id).splitlines()[0]) == ("FAIL", "attempt 1")
    [retry] = agenda.scheduled("it")
    assert (retry.attempt, agenda.advance_to(retry.due_at - timedelta(minutes=1))) == (2, [])
    assert told(agenda.advance_to(retry.due_at)) == [("it", "FAIL")]
    assert told(agenda.advance(days=1)) == [("it", "SUCCESS")]
    assert agenda.scheduled() == []


@shared_task(name="simulated.double")
def double(number):
    return number * 2


def test_steps_of_every_kind_pass_results_and_wait(agenda, tmp_path):
    job("extract")(lambda ctx: {"total": len(ctx.files)})
    with Webhook() as hook:
        url = f"http://127.0.0.1:{hook.server_port}/"
        steps = [
            {"name": "erp", "python": "extract", "wait_for": {"file": "/in/*.txt"}},
            {"name": "double", "task": double.name, "args": [{"result": "erp.total"}], "after": "erp"},
            {
                "name": "books",
                "command": 'echo "[$N]" > "$JOB_RESULT"',
                "env": {"N": {"result": "double"}},
                "after": "double",
            },
            {"name": "bank", "command": "exit 1"},
            {
                "name": "send",
                "http": {"url": url, "body": {"books": {"result": "books"}, "bank": {"result": "bank"}}},
                "after": ["books", "bank"],
                "wait_for": {"approval": "operator"},
            },
        ]
        jobs = [{"name": "closing", "steps": steps}, {"name": "next", "command": "true", "after": "closing"}]
        Scheduler().apply({"jobs": jobs})
        agenda.stand_in("Closing/Bank", lambda ctx: "stood in")
        Scheduler().run("closing")
        assert told(agenda.run_due()) == [("closing/bank", "SUCCESS")]
        agenda.end_wait(agenda.scheduled("closing/erp")[0].id, files=["/in/a.txt", "/in/b.txt"])
        assert [one.result for one in agenda.run_due()] == [{"total": 2}, 4, [4]]
        [send] = agenda.scheduled()
        with pytest.raises(Refused, match="not waiting for a file"):
            agenda.end_wait(send.id)
        Scheduler().approve(send.id)
        assert told(agenda.run_due()) == [(name, "SUCCESS") for name in ("closing", "closing/send", "next")]
    assert hook.received == [{"books": [4], "bank": "stood in"}]


def test_a_deadline_passes_and_a_hold_ends(agenda):
    waits = {"wait_for": {"approval": "operator"}, "start_deadline": "2h"}
    assert run_as_a_job(agenda, lambda ctx: None, **waits) == []
    [late] = agenda.advance(hours=3)
    assert (late.status, late.finished_at.hour) == ("SKIPPED", 11)

    Scheduler().hold(timedelta(hours=2))
    assert run_as_a_job(agenda, lambda ctx: None) == []
    [held] = agenda.advance(hours=5)
    assert (held.status, held.started_at.hour) == ("SUCCESS", 14)


def test_a_job_is_not_aware_of_the_tests_transaction(agenda):
    def careless(ctx):
        if ctx.attempt == 1:
            with connection.cursor() as cursor:
                cursor.execute("SELECT nonsense")
        with transaction.atomic(durable=True):
            transaction.on_commit(lambda: Group.objects.create(name=f"attempt {ctx.attempt}"))
        raise KeyError

    environment = dict(os.environ)
    ended = run_as_a_job(agenda, careless, retries={"attempts": 2, "delay": 0})
    assert ["nonsense" in ended[0].reason, "KeyError" in ended[1].reason] == [True, True]
    assert [group.name for group in Group.objects.all()] == ["attempt 2"]
    assert os.environ == environment


def test_an_async_job_sees_the_tests_rows_and_secrets(agenda):
    async def reads(ctx):
        print(await Group.objects.acount(), ctx.secret("TOKEN"))

    Group.objects.create(name="clerks")
    Scheduler().set_secret("TOKEN", "t0p-s3cret")
    [ran] = run_as_a_job(agenda, reads)
    assert Scheduler().logs(ran.id) == "1 ***\n"


def test_a_hook_wraps_a_task_too_and_its_failure_is_the_runs(agenda):
    @around_job
    def no_database(ctx):
        raise LookupError(f"{ctx.company} has no database")
        yield

    Scheduler().apply({"jobs": [{"name": "double", "task": double.name, "args": [1]}]})
    Scheduler().run("double")
    [ran] = agenda.run_due()
    assert (ran.status, "LookupError: default has no database" in ran.reason) == ("FAIL", True)


def test_a_saved_job_gets_a_value_that_does_not_convert_as_it_is(agenda):
    def report(ctx, day: date, until: date):
        print(repr(day), repr(until))

    [ran] = run_as_a_job(agenda, report, params={"day": "yesterday", "until": "2027-03-01"})
    warning, printed = Scheduler().logs(ran.id).splitlines()
    assert warning.startswith("WARNING The parameter 'day' does not fit it: Input should be a valid date")
    assert (ran.status, printed) == ("SUCCESS", "'yesterday' datetime.date(2027, 3, 1)")


def test_mistakes_in_a_test_are_refused(agenda):
    Scheduler().apply({"jobs": [{"name": "often", "python": "often", "triggers": [{"every": "1m"}]}]})
    job("often")(lambda ctx: None)
    for mistake, message in [
        (lambda: agenda.scheduled("offten"), "Did you mean 'often'"),
        (lambda: agenda.advance(days=-1), "only moves forward"),
        (lambda: agenda.advance_to("2032-01-01T00:00"), "needs a time zone"),
        (lambda: agenda.advance(days=1), "over 20 runs, 21 of them of often"),
    ]:
        with pytest.raises(Refused, match=message):
            mistake()
    with (
        time_machine.travel(agenda.now.timestamp(), tick=False),
        pytest.raises(Refused, match="holds the clock"),
    ):
        agenda.advance(hours=1)


def test_a_failure_of_the_test_inside_a_job_ends_the_test(agenda):
    with pytest.raises(pytest.fail.Exception):
        run_as_a_job(agenda, lambda ctx: pytest.fail("should not run"))

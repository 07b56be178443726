"""`testing.run`, and the hooks around a run."""

import asyncio
import logging
import signal
import subprocess
import sys
import threading
from contextvars import ContextVar
from datetime import UTC, datetime

import pytest
from asgiref.sync import sync_to_async

from scheduler_project import NotFound, Refused, around_job, job, testing
from tests.support.environment import clean_environment


def test_a_handler_gets_a_real_context():
    @job("report", cron="0 6 * * *", params={"region": "sul"}, company="acme")
    def report(ctx, region):
        print("printed", ctx.secret("smtp"))
        ctx.log.info("logged for %s", region)
        ctx.progress(0.5, "half")
        return ctx.job, ctx.company, ctx.scheduled_at, ctx.attempt, ctx.files

    slot, root = datetime(2027, 3, 1, 6, tzinfo=UTC), list(logging.getLogger().handlers)
    ran = testing.run("report", secrets={"SMTP": "s3cret"}, scheduled_at=slot, attempt=2, files=["/in/ação"])
    assert ran == testing.Ran(
        ("report", "acme", slot, 2, ("/in/ação",)), "printed ***\nINFO logged for sul\n", (0.5, "half")
    )
    assert logging.getLogger().handlers == root
    with pytest.raises(NotFound, match="no secret 'smtp'"):
        testing.run(report)
    with pytest.raises(Refused, match="another company"):
        testing.run(report, company="globex")
    with pytest.raises(NotFound, match="Did you mean 'report'"):
        testing.run("repor")


def test_it_needs_no_settings(tmp_path):
    code = """
from scheduler_project import job, testing
from django.conf import settings

@job("add")
async def add(ctx, number: int):
    return number + int(ctx.secret("MORE"))

print(testing.run(add, {"number": "1"}, secrets={"MORE": "2"}).result, settings.configured)
"""
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=clean_environment())
    assert (shown, list(tmp_path.iterdir())) == (b"3 False\n", [])


def test_hooks_nest_and_see_what_the_job_raises(capsys):
    @around_job
    def outer(ctx):
        print("before", ctx.job)
        try:
            yield
        except KeyError as error:
            print("saw", error)
            raise

    @around_job
    def inner(ctx):
        print("inner")
        yield

    around_job(inner)  # As when its module is imported again.
    with pytest.raises(KeyError):
        testing.run(job("fails")(lambda ctx: {}["key"]))
    assert capsys.readouterr().out == "before fails\ninner\nsaw 'key'\n"


def test_an_async_jobs_queries_meet_what_a_hook_has_set_up():
    variable, local = ContextVar("company"), threading.local()

    @around_job
    def choose(ctx):
        token, local.company = variable.set(ctx.company), ctx.company
        yield
        variable.reset(token)

    @job("reads")
    async def reads(ctx):
        return variable.get(), await sync_to_async(lambda: local.company)()

    assert testing.run(reads, company="acme").result == ("acme", "acme")


def test_a_stop_reaches_an_async_job_inside_a_hook():
    class Stop(BaseException):
        pass

    def stop(number, frame):
        raise Stop

    tidied = threading.Event()

    @job("sleeps")
    async def sleeps(ctx):
        try:
            await sync_to_async(lambda: None)()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR2)
            await asyncio.sleep(60)
        finally:
            tidied.set()

    earlier = signal.signal(signal.SIGUSR2, stop)
    try:
        with pytest.raises(Stop):
            testing.run(sleeps)
    finally:
        signal.signal(signal.SIGUSR2, earlier)
    assert tidied.wait(30)


async def _async_hook(ctx):
    yield


def _without_a_context():
    yield


@pytest.mark.parametrize("hook", [_async_hook, _without_a_context, lambda ctx: None])
def test_what_could_not_wrap_a_run_is_refused_at_once(hook):
    with pytest.raises(TypeError, match=r"yields once|JobContext"):
        around_job(hook)

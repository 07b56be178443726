"""The job module of the cluster's servers."""

import os
import time
from pathlib import Path

from celery import shared_task

from scheduler_project import job
from tests.cluster.evidence import TICK, Evidence


@job("witness")
def witness(ctx, seconds=0, fail_first=0):
    say, who = Evidence(Path(Evidence.NAME)).write, (ctx.execution_id, os.getpid())
    say("start", *who, ctx.job, ctx.scheduled_at.isoformat(), ctx.attempt, ctx.executor)
    for _ in range(round(seconds / TICK)):
        if Path(f"released-{ctx.job}").exists():
            break
        time.sleep(TICK)
        say("alive", *who)
    if ctx.attempt <= fail_first:
        say("failed", *who)
        raise RuntimeError("as asked")
    say("ok", *who)


@shared_task(name="ordinary")
def ordinary():
    Evidence(Path(Evidence.NAME)).write("ordinary")

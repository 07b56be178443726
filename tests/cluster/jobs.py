"""The job module of the cluster's servers."""

import os
import signal
import time
from pathlib import Path

from celery import shared_task

from scheduler_project import job
from tests.cluster.evidence import NO_SLOT, TICK, Evidence


@job("witness")
def witness(ctx, seconds=0, fail_first=0, dies=False, note=None):
    who = (ctx.execution_id, ctx.job, ctx.attempt, ctx.executor, ctx.scheduled_at.isoformat())
    leave_evidence(*who, seconds=seconds, fail_first=fail_first, dies=dies)


def leave_evidence(execution, name, attempt, executor, slot=NO_SLOT, *, seconds, fail_first, dies=False):
    evidence, who = Evidence(Path(Evidence.NAME)), (execution, os.getpid())
    evidence.write("start", *who, name, slot, attempt, executor)
    if dies:
        os.kill(os.getpid(), signal.SIGKILL)
    for _ in range(round(seconds / TICK)):
        if evidence.is_released(name):
            break
        time.sleep(TICK)
        evidence.write("alive", *who)
    if attempt <= fail_first:
        evidence.write("failed", *who)
        raise RuntimeError("as asked")
    evidence.write("ok", *who)


@shared_task(name="ordinary")
def ordinary():
    Evidence(Path(Evidence.NAME)).write("ordinary")


@shared_task(name="ordinary-long")
def ordinary_long():
    evidence = Evidence(Path(Evidence.NAME))
    evidence.write("ordinary-long")
    while not evidence.is_released("ordinary-long"):
        time.sleep(TICK)

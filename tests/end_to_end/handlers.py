"""The job module of the sites in these tests."""

import asyncio
import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from celery import shared_task
from django.db import connection, transaction

from scheduler_project import job


@job("greet")
def greet(ctx, word="hello", token=None):
    ctx.log.info("%s from %s of %s, attempt %s", word, ctx.job, ctx.company, ctx.attempt)
    print("printed", token)
    logging.getLogger("library").warning("a library's line")


@job("asynchronous")
async def asynchronous(ctx):
    await asyncio.sleep(0)
    print("awaited")


@job("raises")
def raises(ctx):
    raise ValueError(f"no good: {ctx.secret('TOKEN')}")


@job("exits")
def exits(ctx, code):
    sys.exit(code)


@job("waits")
def waits(ctx, until):
    print("waiting")
    ctx.progress(0.5, "half way")
    while not Path(until).exists():
        time.sleep(0.02)


@job("tidy")
def tidy(ctx):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    try:
        print("pids", child.pid)
        time.sleep(600)
    finally:
        print("cleaned up")


@job("swallows")
def swallows(ctx):
    while True:
        try:
            print("pids", os.getpid())
            time.sleep(600)
        except BaseException:
            pass


@job("blocked")
def blocked(ctx):
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    print("pids", os.getpid())
    ctypes.CDLL(None).sleep(600)


@job("dies")
def dies(ctx, pid_file):
    Path(pid_file).write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    os.kill(os.getpid(), signal.SIGKILL)


@job("untidy")
def untidy(ctx):
    transaction.atomic().__enter__()
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    os.chdir("/")


@shared_task(name="add", bind=True)
def add(self, first, second=0):
    print(self.name, first + second)

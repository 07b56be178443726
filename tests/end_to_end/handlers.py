"""The job module of the sites in these tests."""

import asyncio
import ctypes
import gc
import io
import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from celery import shared_task, signals
from celery.exceptions import Reject, SoftTimeLimitExceeded
from django.db import connection, transaction

from scheduler_project import job

KEPT, KEPT_BYTES, INITIALIZED = [], [], []
IDLE_POOL = ThreadPoolExecutor(1)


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


@shared_task(name="overruns", time_limit=1)
def overruns():
    time.sleep(600)


@shared_task(name="overruns-softly", soft_time_limit=0.2)
def overruns_softly():
    try:
        time.sleep(600)
    except SoftTimeLimitExceeded:
        print("wrapped up")


@shared_task(name="insists", bind=True, default_retry_delay=1, max_retries=2)
def insists(self, page=1, token=None):
    print("try", self.request.retries, "page", page, token)
    raise self.retry(exc=ConnectionError("not yet"), kwargs={"page": page + 1, "token": token})


@shared_task(name="recovers", autoretry_for=[OSError], retry_kwargs={"countdown": 0})
def recovers():
    if not recovers.request.retries:
        raise OSError("at first")


@shared_task(name="retries-quietly", bind=True)
def retries_quietly(self, returned):
    if not self.request.retries:
        retry = self.retry(countdown=0, throw=False)
        return retry if returned else None
    return None


@shared_task(name="rejects")
def rejects():
    raise Reject("bad input")


def keep_printing(ctx, beats):
    print("pids", os.getpid())
    secret = ctx.secret("TOKEN")
    while True:
        print("leak", secret)
        with Path(beats).open("a") as file:
            file.write(f"{ctx.attempt}\n")
        time.sleep(0.02)


@job("threaded")
def threaded(ctx, beats, how):
    if how == "pool":
        with ThreadPoolExecutor(1) as pool:
            pool.submit(keep_printing, ctx, beats).result()
    thread = threading.Thread(target=keep_printing, args=(ctx, beats), daemon=how == "daemon", name="printer")
    thread.start()
    while not Path(beats).exists():
        time.sleep(0.01)
    if how == "join":
        thread.join()


@job("hands-off")
def hands_off(ctx):
    def finish():
        time.sleep(0.2)
        print("finished in a thread with", ctx.secret("TOKEN"))

    IDLE_POOL.submit(finish)


class Noisy:
    def __del__(self):
        print("finalized")


@job("litters")
def litters(ctx):
    cycle = Noisy()
    cycle.itself = cycle
    KEPT.append(io.TextIOWrapper(io.BufferedWriter(sys.stdout.buffer)))
    KEPT[-1].write("buffered")
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)


@job("sweeps")
def sweeps(ctx):
    for wrapper in KEPT:
        wrapper.flush()
    gc.collect()
    print("clean")


@job("rearranges")
def rearranges(ctx, what):
    if what == "variable":
        os.environ["ERP_PASSWORD"] = ctx.secret("TOKEN")
    elif what == "folder":
        os.chdir("/")
    else:
        os.umask(0o277)


@job("looks-around")
def looks_around(ctx):
    umask = re.search(r"Umask.*", Path("/proc/self/status").read_text())[0]
    print(os.environ.get("ERP_PASSWORD"), Path.cwd(), umask, "pids", os.getpid())


@job("leaks")
def leaks(ctx):
    KEPT_BYTES.append(b"x" * 100_000_000)
    print("pids", os.getpid())


@job("reads-in-a-transaction")
def reads_in_a_transaction(ctx):
    with transaction.atomic():
        print(len(ctx.secret("TOKEN")))


@job("initialized")
def initialized(ctx):
    print(INITIALIZED[-1] == os.getpid())


@signals.worker_process_init.connect
def note_the_process(**_):
    INITIALIZED.append(os.getpid())


@job("returns")
async def returns(ctx, value):
    print("got", value)
    return {"a set": {1}, "large": "x" * 70_000}.get(str(value), value)


@job("files")
def files(ctx):
    print(ctx.files)


@job("shells-out")
def shells_out(ctx, script, last=False):
    if last:
        os.environ["UNTIDY"] = "so the process is replaced"
    subprocess.Popen(script, shell=True, env={**os.environ, "TOKEN": ctx.secret("TOKEN")}).wait()
    print("pids", os.getpid())

"""`install` makes the table, and `run THREADS` is the scheduler.

`write` stores the jobs that standard input has, as {name: due}.
"""

import json
import pickle
import signal
import sys
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.job import Job
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

store = SQLAlchemyJobStore("postgresql+psycopg://")  # libpq finds the rest in the environment.
scheduler = BackgroundScheduler(jobstores={"default": store}, timezone=UTC)


def run(threads):
    scheduler.add_executor(ThreadPoolExecutor(threads))
    # It never looks at its store unasked.
    signal.signal(signal.SIGUSR1, lambda *_: scheduler.wakeup())
    scheduler.start()
    print("started", flush=True)
    while True:
        signal.pause()


def write(dues):
    """The rows that `add_job` would write, in one transaction instead of one each."""
    states = {due: _state(datetime.fromtimestamp(due, UTC)) for due in set(dues.values())}
    with store.engine.begin() as transaction:
        cursor = transaction.connection.cursor()
        cursor.execute("DELETE FROM apscheduler_jobs WHERE id = ANY(%s)", [list(dues)])
        with cursor.copy("COPY apscheduler_jobs (id, next_run_time, job_state) FROM STDIN") as copy:
            for name, due in dues.items():
                state = {**states[due], "id": name, "args": (name,)}
                copy.write_row((name, due, pickle.dumps(state, store.pickle_protocol)))


def _state(due):
    return Job(
        scheduler,
        func="peer_jobs:work",
        args=("",),
        kwargs={},
        trigger=IntervalTrigger(days=1, start_date=due, timezone=UTC),
        executor="default",
        misfire_grace_time=None,
        coalesce=True,
        max_instances=1,
        next_run_time=due,
    ).__getstate__()


if sys.argv[1] == "install":
    store.start(scheduler, "default")
elif sys.argv[1] == "run":
    run(int(sys.argv[2]))
else:
    write(json.load(sys.stdin))

"""A program for test_library_internals.py: a plain Celery worker, steered by `celery_internals` alone.

Its argument is the broker's URL. It prints what it saw, as JSON.
"""

import atexit
import json
import os
import sys
import threading

from celery import Celery, bootsteps
from kombu import Queue

from orchestration.runtime import celery_internals

app = Celery(broker=sys.argv[1])
app.conf.worker_redirect_stdouts = False
seen, main_process, may_end = {"connections": 0}, os.getpid(), threading.Event()


def on_wake():
    seen["handled in the main process"] = os.getpid() == main_process


strategy = celery_internals.handled_by_the_consumer(on_wake)


@app.task(name="wake", Strategy=f"{__name__}:strategy")
def wake():
    raise AssertionError("it took a process of the pool")


@app.task(name="ordinary")
def ordinary():
    may_end.wait(60)


def tasks():
    return [celery_internals.has_reserved_tasks(), celery_internals.has_running_tasks()]


def steer(consumer, control):
    """Goes on to the next `yield` each time that the consumer's timer calls."""

    def queues():
        return [queue.name for queue in consumer.task_consumer.queues]

    seen["can reconnect"], seen["tasks while idle"] = control.can_reconnect, tasks()
    ordinary.delay()
    while not celery_internals.has_running_tasks():
        yield
    seen["tasks while one runs"] = tasks()
    may_end.set()
    control.change_queues([Queue("added")], ["celery"])
    seen["queues after the change"] = queues()
    wake.apply_async(queue="added")
    while "handled in the main process" not in seen:
        yield
    control.cancel_all_queues()
    seen["queues after cancelling all"] = queues()
    control.reconnect("as the test asks")


class Steering(bootsteps.StartStopStep):
    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer):
        seen["connections"] += 1
        if seen["connections"] > 1:
            celery_internals.ask_worker_to_stop(78)
            return
        control = celery_internals.ConsumerControl(consumer)
        steps = steer(consumer, control)
        self._cancel = control.call_repeatedly(0.02, lambda: next(steps))

    def stop(self, consumer):
        self._cancel()


app.steps["consumer"].add(Steering)
atexit.register(lambda: print(json.dumps(seen)))
worker = app.Worker(pool="threads", quiet=True, without_mingle=True, without_gossip=True)
worker.start()
sys.exit(worker.exitcode)

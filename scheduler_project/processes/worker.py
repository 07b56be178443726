"""Joins an executor and its health server to the life of a Celery worker."""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from celery import bootsteps, signals
from celery.concurrency.prefork import TaskPool
from django.conf import settings

from executors.errors import Refused
from executors.models import executor_queue
from health.endpoints import Health
from health.metrics_folder import forget_process
from health.server import HealthServer
from orchestration import wakes
from orchestration.metrics.meter import WorkerMeter
from orchestration.runtime import celery_internals, forks, instrumentation
from orchestration.worker.broker import PULSE_EVERY
from orchestration.worker.lifecycle import Worker
from orchestration.worker.registration import Registration
from scheduler_project.monitoring import telemetry
from scheduler_project.monitoring.roles import monitor_worker
from scheduler_project.processes import link
from scheduler_project.processes.preparation import refusing_cleanly
from scheduler_project.processes.stop_signals import StopRequest, StopSignals
from scheduler_project.processes.supervision import supervision

log = logging.getLogger(__name__)

# What Celery's own shutdown gets. It may be stuck on a broker that is frozen.
_CELERYS_TURN = 3.0

_worker: Worker | None = None


def _on_wake() -> None:
    assert _worker is not None
    _worker.broker.received()


wake_strategy = celery_internals.handled_by_the_consumer(_on_wake)


class ExecutorStep(bootsteps.StartStopStep):
    """`create` runs before the pool forks, and `start` after."""

    requires = ("celery.worker.components:Pool",)

    def create(self, parent: Any) -> None:
        global _worker
        self._status = 0
        self._supervision = own = supervision()
        self._stopping = threading.Event()
        self._leaving = threading.Event()  # It is stopping, or a reload has replaced it.
        self._hurry = threading.Event()
        self._stop_signals = StopSignals()
        forks.expect_forks()
        with refusing_cleanly():
            if not issubclass(parent.pool_cls, TaskPool) or parent.options.get("autoscale"):
                raise Refused(
                    "An executor needs Celery's prefork pool, of a fixed size. Remove --pool and --autoscale."
                )
            self._health = self._monitor()
            self._server = HealthServer(self._health, parent.health_listener)
            if not own.standby:
                self._serve_health()
            registration = Registration(parent.app, parent.limits, own.index, own.other_indexes)
            _worker = self._worker = Worker(
                parent.app,
                registration,
                standby=own.standby,
                is_replaced=own.is_replaced,
                stop_at_once=self._stop_at_once,
            )
        if os.geteuid() == 0:
            hint = "Jobs run as root too, unless they name a `user`. Prefer an ordinary account."
            log.warning("worker.running_as_root", extra={"hint": hint})
        parent.app.amqp.queues.select_add(wakes.queue_named(executor_queue(_worker.boot.uuid)))
        parent.app.steps["consumer"].add(BrokerStep)
        parent.steps.append(self)
        gc.freeze()  # Else each pool process copies the whole heap at its first full collection.

    def include(self, parent: Any) -> bool:
        self.create(parent)
        return True

    def start(self, parent: Any) -> None:
        own, worker = self._supervision, self._worker
        worker.start_runners(parent.hostname, first_index=parent.concurrency)
        if own.standby:
            worker.wait_for_runners()
            own.wait_for_turn()
            self._serve_health()
        with refusing_cleanly():
            worker.start_working(on_ready=lambda: own.report(link.READY))
        threading.Thread(target=self._leave_when_told, name="drain", daemon=True).start()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, self._on_signal)
        own.when_replaced(self._give_way)
        if not own.standby:
            own.wait_for_turn()

    def _monitor(self) -> Health:
        meter = WorkerMeter()
        instrumentation.use_meter(meter)
        return monitor_worker(
            meter,
            # To a probe, a reload is no new start.
            started=lambda: bool(self._supervision.standby or (_worker and _worker.ready)),
            draining=lambda: bool(_worker and _worker.draining),
            stall=lambda: _worker.stall() if _worker else None,
        )

    def _serve_health(self) -> None:
        # In this order, or after a reload `/health` would be 503 for a client that was already waiting.
        self._health.start_self_probe(reloaded=self._supervision.standby)
        self._server.start()

    def _give_way(self) -> None:
        self._server.stop()
        instrumentation.use_meter(None)  # Nobody scrapes this process any more.
        self._worker.begin_finishing()
        self._leaving.set()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        request = self._stop_signals.note(number)
        if request == StopRequest.COPY:
            return
        if request == StopRequest.FURTHER:
            self._hurry.set()
        self._worker.begin_draining()
        self._stopping.set()
        self._leaving.set()

    def _stop_at_once(self, status: int) -> None:
        if not self._stopping.is_set():
            self._status = status
            self._hurry.set()
            self._stopping.set()
            self._leaving.set()

    def _leave_when_told(self) -> None:
        self._leaving.wait()
        if self._worker.is_finishing:
            self._worker.finish_runs(unless=self._stopping)
        if self._stopping.is_set():
            if not self._hurry.is_set():
                hint = "Running jobs may finish. Press Ctrl-C again to stop at once."
                log.info("worker.draining", extra={"seconds": settings.AGENDA.drain_grace, "hint": hint})
            self._worker.drain(self._hurry)
        self._worker.leave(spare_background_children=not self._stopping.is_set())
        self._server.stop()
        celery_internals.ask_worker_to_stop(self._status)
        # Celery's warm shutdown waits for a project's ordinary tasks, and so does this.
        while celery_internals.has_running_tasks() and not self._hurry.wait(0.1):
            pass
        time.sleep(_CELERYS_TURN)
        telemetry.flush()
        os._exit(self._status)


class BrokerStep(bootsteps.StartStopStep):
    """Starts and stops with each connection to the broker."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _cancel_pulse: Callable[[], None] | None = None

    def start(self, parent: Any) -> None:
        assert _worker is not None
        consumer = celery_internals.ConsumerControl(parent)
        self._cancel_pulse = consumer.call_repeatedly(PULSE_EVERY, partial(_worker.broker.pulse, consumer))

    def stop(self, parent: Any) -> None:
        if self._cancel_pulse and _worker:
            self._cancel_pulse()
            _worker.broker.disconnected()

    def shutdown(self, parent: Any) -> None:
        self.stop(parent)


@signals.worker_process_shutdown.connect
def _leave_the_pool(pid: int, **_: object) -> None:
    telemetry.flush()
    forget_process(pid)

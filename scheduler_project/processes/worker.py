"""Joins an executor's node and its health server to the life of a Celery worker."""

import gc
import logging
import os
import signal
import threading
import time
from types import FrameType
from typing import Any

from celery import bootsteps, signals
from celery.concurrency.prefork import TaskPool
from celery.worker import state
from django.conf import settings
from django.db import close_old_connections

from executors.errors import Refused
from executors.models import executor_queue
from health.metrics_folder import forget_process
from health.server import HealthPortError, HealthServer
from orchestration import wakes
from orchestration.metrics.meter import WorkerMeter
from orchestration.runtime import forks, instrumentation
from orchestration.worker.intake import PULSE_EVERY
from orchestration.worker.node import Node
from orchestration.worker.shift import Shifts
from scheduler_project.monitoring import telemetry
from scheduler_project.monitoring.roles import monitor_worker
from scheduler_project.processes.preparation import refusing_cleanly

log = logging.getLogger(__name__)

# What Celery's own shutdown gets. It may be stuck on a broker that is frozen.
_CELERYS_TURN = 3.0

_node: Node | None = None
_shifts: Shifts | None = None


def work_a_shift() -> None:
    assert _shifts is not None, "a wake reached a process that has no seat"
    _shifts.work()


class ExecutorStep(bootsteps.StartStopStep):
    """`create` runs before the pool forks, and `start` after."""

    requires = ("celery.worker.components:Pool",)

    def create(self, parent: Any) -> None:
        global _node
        self._status = 0
        self._leaving = threading.Event()
        self._hurry = threading.Event()
        forks.expect_forks()
        with refusing_cleanly():
            if not issubclass(parent.pool_cls, TaskPool) or parent.options.get("autoscale"):
                raise Refused(
                    "An executor needs Celery's prefork pool, of a fixed size. Remove --pool and --autoscale."
                )
            self._server = _serve_health()
            _node = self._node = Node(parent.app, parent.concurrency, self._on_superseded)
        if os.geteuid() == 0:
            hint = "Jobs run as root too, unless they name a `user`. Prefer an ordinary account."
            log.warning("worker.running_as_root", extra={"hint": hint})
        parent.app.amqp.queues.select_add(wakes.queue_named(executor_queue(_node.boot.uuid)))
        parent.app.steps["consumer"].add(IntakeStep)
        parent.steps.append(self)
        gc.freeze()  # Else each pool process copies the whole heap at its first full collection.

    def include(self, parent: Any) -> bool:
        self.create(parent)
        return True

    def start(self, parent: Any) -> None:
        self._node.start()
        threading.Thread(target=self._leave_when_told, name="drain", daemon=True).start()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, self._on_signal)

    def register_with_event_loop(self, parent: Any, hub: Any) -> None:
        """Celery looks for a dead process when its pipes close, which is often before it can be reaped.

        Its next look is up to five seconds later, and until then the pool is one process short.
        """
        hub.call_repeatedly(PULSE_EVERY, parent.pool.maintain_pool)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._leaving.is_set() or number == signal.SIGQUIT:
            self._hurry.set()
        self._node.board.notices.draining = True
        self._leaving.set()

    def _on_superseded(self) -> None:
        if not self._leaving.is_set():
            hint = "Another worker has started with this executor's UUID, or the executor was removed."
            log.error("executor.superseded", extra={"hint": hint, "next": "stopping"})
            self._status = os.EX_CONFIG
            self._hurry.set()
            self._leaving.set()

    def _leave_when_told(self) -> None:
        self._leaving.wait()
        if not self._hurry.is_set():
            hint = "Running jobs may finish. Press Ctrl-C again to stop at once."
            log.info("worker.draining", extra={"seconds": settings.AGENDA.drain_grace, "hint": hint})
        self._node.drain(self._hurry)
        self._node.leave()
        self._server.stop()
        state.should_stop = self._status  # type: ignore[assignment]
        # Celery's warm shutdown waits for a project's ordinary tasks, and so does this.
        while any(
            request.name != wakes.TASK for request in list(state.active_requests)
        ) and not self._hurry.wait(0.1):
            pass
        time.sleep(_CELERYS_TURN)
        telemetry.flush()
        os._exit(self._status)


class IntakeStep(bootsteps.StartStopStep):
    """Starts and stops with each connection to the broker."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _timer: Any = None

    def start(self, parent: Any) -> None:
        assert _node is not None
        pulse = (parent.call_soon, (_node.intake.pulse, parent))
        self._timer = parent.timer.call_repeatedly(PULSE_EVERY, *pulse)

    def stop(self, parent: Any) -> None:
        if self._timer and _node:
            self._timer.cancel()
            _node.intake.disconnected()

    def shutdown(self, parent: Any) -> None:
        self.stop(parent)


def _serve_health() -> HealthServer:
    meter = WorkerMeter()
    instrumentation.use_meter(meter)
    health = monitor_worker(
        meter, started=lambda: bool(_node and _node.ready), draining=lambda: bool(_node and _node.draining)
    )
    server = HealthServer(health, settings.AGENDA.host, settings.AGENDA.health_port)
    try:
        server.start()
    except HealthPortError as error:
        raise Refused(f"The worker {error}.") from None
    health.start_self_probe()
    return server


@signals.worker_process_init.connect
def _take_seat(**_: object) -> None:
    global _shifts
    if _node:
        _shifts = _node.take_seat()


@signals.worker_process_shutdown.connect
def _leave_the_pool(pid: int, **_: object) -> None:
    telemetry.flush()
    forget_process(pid)


@signals.task_prerun.connect
def _check_the_connection(sender: Any, **_: object) -> None:
    if sender.name != wakes.TASK and not sender.request.is_eager:
        close_old_connections()

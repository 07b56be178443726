from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from billiard.einfo import ExceptionInfo
from billiard.exceptions import WorkerLostError
from celery.worker import state
from celery.worker.request import Request
from kombu.asynchronous import Hub

from scheduler_project.processes.wake_request import WakeRequest
from scheduler_project.processes.worker import ExecutorStep
from tests.support.waiting import wait_until


@pytest.mark.parametrize(("error", "reported"), [(WorkerLostError, False), (ValueError, True)])
def test_a_wakes_lost_process_is_no_crash_but_its_own_error_is(monkeypatch, error, reported):
    monkeypatch.setattr(Request, "on_failure", report := Mock())
    monkeypatch.setattr(state, "task_ready", forget := Mock())
    try:
        raise error
    except error:
        object.__new__(WakeRequest).on_failure(ExceptionInfo())

    assert (report.called, forget.called) == (reported, not reported)


def test_the_worker_keeps_looking_for_dead_pool_processes():
    hub, worker = Hub(), SimpleNamespace(pool=Mock())
    looks = []
    worker.pool.maintain_pool = lambda: looks.append(True)

    ExecutorStep(worker).register_with_event_loop(worker, hub)

    wait_until(lambda: hub.fire_timers() and len(looks) >= 2)
    hub.close()

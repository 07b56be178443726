"""A wake, as the worker's main process follows it."""

from typing import Any

from billiard.exceptions import WorkerLostError
from celery.worker import state
from celery.worker.request import Request


class WakeRequest(Request):
    def on_failure(self, exc_info: Any, send_failed_event: bool = True, return_ok: bool = False) -> None:
        """A process that was killed or died is its run's outcome, which the steward stores and logs.

        Celery would report it again ten seconds later, with a traceback, as a crash of its own.
        """
        if issubclass(exc_info.type, WorkerLostError):
            state.task_ready(self)
        else:
            super().on_failure(exc_info, send_failed_event, return_ok)

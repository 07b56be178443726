"""Runs a Celery task here and not through the broker, so that the gates, the timeout and a stop cover it.

Its own time limits hold, and a retry that it asks for becomes the next attempt in history.
"""

import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from types import FrameType
from typing import Any
from uuid import uuid4

from celery import signals
from celery.exceptions import Retry, SoftTimeLimitExceeded
from kombu.utils import json

from executors import secrets
from orchestration.running.run import Run
from orchestration.states import RetryRequest


class RetryWanted(Exception):
    def __init__(self, error: BaseException, retry: RetryRequest) -> None:
        self.error, self.retry = error, retry


def time_limit(task: Any) -> float | None:
    """The worker enforces this one as it does a job's timeout."""
    limit: float | None = task.time_limit or task.app.conf.task_time_limit
    return limit


def apply(task: Any, run: Run, args: Sequence[Any], params: Mapping[str, Any]) -> object:
    task_id, usual = str(uuid4()), [list(args), params]
    retries: list[RetryWanted] = []

    def on_retry(request: Any, reason: Any, **_: object) -> None:
        signature = reason.sig
        if request.id == task_id and signature is not None:
            reason.sig = None  # With a signature, `apply` would run the task again at once.
            call = [list(signature.args), signature.kwargs]
            # Encrypted, since the task may have passed a secret on.
            changed = None if call == usual else secrets.encrypt(json.dumps(call))
            retries.append(RetryWanted(reason.exc or reason, RetryRequest(_delay(reason), changed)))

    call = (
        json.loads(secrets.decrypt(run.retry_call, "of this retry's arguments")) if run.retry_call else usual
    )
    signals.task_retry.connect(on_retry)
    try:
        with _soft_time_limit(task.soft_time_limit or task.app.conf.task_soft_time_limit):
            result = task.apply(*call, task_id=task_id, retries=run.retries, throw=False)
    finally:
        signals.task_retry.disconnect(on_retry)
    if retries:
        raise retries[0]
    return result.get(disable_sync_subtasks=False)


def _delay(retry: Retry) -> float:
    when: Any = retry.when or 0
    if isinstance(when, datetime):  # Celery takes a naive one for UTC.
        when = (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return max(float(when), 0)


@contextmanager
def _soft_time_limit(seconds: float | None) -> Iterator[None]:
    def on_alarm(number: int, frame: FrameType | None) -> None:
        raise SoftTimeLimitExceeded(seconds)

    if seconds:
        signal.signal(signal.SIGALRM, on_alarm)
        signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)

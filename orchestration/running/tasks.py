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

from celery import states
from celery.exceptions import Retry, SoftTimeLimitExceeded
from kombu.utils import json

from executors import secrets
from health.phrases import phrase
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
    call = (
        json.loads(secrets.decrypt(run.retry_call, phrase("of this retry's arguments")))
        if run.retry_call
        else usual
    )
    with (
        _retries_noted(task, task_id) as retries,
        _soft_time_limit(task.soft_time_limit or task.app.conf.task_soft_time_limit),
    ):
        result = task.apply(*call, task_id=task_id, retries=run.retries, throw=False)
    if retries:
        retry, next_call = retries[0]
        # Encrypted, since the task may have passed a secret on.
        changed = None if next_call == usual else secrets.encrypt(json.dumps(next_call))
        raise RetryWanted(retry.exc or retry, RetryRequest(_delay(retry), changed))
    if result.state in (states.REJECTED, states.RETRY):  # `get` takes these for a success.
        raise result.result
    return result.get(disable_sync_subtasks=False)


@contextmanager
def _retries_noted(task: Any, task_id: str) -> Iterator[list[tuple[Retry, list[Any]]]]:
    """Each call of `task.retry`, with its arguments. As in Celery, it counts even if it is not raised."""
    retries: list[tuple[Retry, list[Any]]] = []
    celerys_retry = task.retry

    def retry(
        args: Any = None, kwargs: Any = None, exc: Any = None, throw: bool = True, **options: Any
    ) -> Any:
        wanted = celerys_retry(args=args, kwargs=kwargs, exc=exc, throw=False, **options)
        if task.request.id == task_id:
            retries.append((wanted, [list(wanted.sig.args), wanted.sig.kwargs]))
            wanted.sig = None  # With a signature, `apply` would run the task again at once.
        if throw:
            raise wanted
        return wanted

    task.retry = retry
    try:
        yield retries
    finally:
        del task.retry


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

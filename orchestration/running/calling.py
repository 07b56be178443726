"""Calls a job's Python code: with its context, inside the project's hooks. It needs no settings."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from functools import partial
from types import CoroutineType
from typing import Any

from asgiref.sync import async_to_sync

from orchestration.running.context import JobContext
from orchestration.running.scope import RunScope
from orchestration.runtime.python_internals import hiding_the_event_loop
from triggers import hooks

_THREAD_EXIT_TIMEOUT = 0.1


def context_of(scope: RunScope, log: logging.Logger) -> JobContext:
    run = scope.run
    return JobContext(
        job=run.job_name,
        company=run.company,
        execution_id=run.id,
        scheduled_at=run.scheduled_at,
        attempt=run.attempt,
        executor=scope.executor,
        files=run.files,
        log=log,
        _report_progress=scope.output.progress,
        _read_secret=partial(_secret, scope),
    )


def call(code: Callable[[], object], context: JobContext, *, in_a_test: bool = False) -> object:
    """Gives what it returns, awaited if need be, or None if a hook has swallowed its error."""
    around = hooks.registered()
    if not (around or in_a_test):
        result = code()
        return asyncio.run(result) if isinstance(result, CoroutineType) else result
    with ExitStack() as entered:
        for hook in around:
            entered.enter_context(hook(context))
        result = code()
        return _awaited_on_this_connection(result) if isinstance(result, CoroutineType) else result
    return None


def _secret(scope: RunScope, name: str) -> str:
    """It may take a query, which Django refuses to make under a running event loop."""
    with hiding_the_event_loop():
        return scope.secret(name)


def _awaited_on_this_connection(coroutine: Coroutine[Any, Any, object]) -> object:
    """Its event loop gets another thread, so that this one can serve its `sync_to_async` calls.

    Under `asyncio.run` its queries would use a new connection, without the schema or the transaction that a
    hook or a test has set up on this thread's.
    """
    began: list[tuple[asyncio.Task[Any], threading.Thread]] = []

    async def run() -> object:
        task = asyncio.current_task()
        assert task is not None
        began.append((task, threading.current_thread()))
        return await coroutine

    try:
        return async_to_sync(run)()
    finally:
        for task, thread in began:
            with suppress(RuntimeError):  # The loop has closed, unless a stop has interrupted this thread.
                task.get_loop().call_soon_threadsafe(task.cancel)
            thread.join(_THREAD_EXIT_TIMEOUT)  # A thread that is left behind costs the process.

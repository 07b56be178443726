"""Calls a Python handler or a Celery task in this process, and says how it ended."""

import contextlib
import logging
import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import TracebackType
from typing import Any

from celery import Celery

from executors.errors import Refused
from orchestration.running import calling, process_tree, results, sentry, tasks
from orchestration.running.context import JobContext
from orchestration.running.run import Run
from orchestration.running.scope import RunScope
from orchestration.runtime.python_internals import overwrite_variable
from orchestration.states import SUCCESS, Outcome, Reason
from triggers import handlers

# Their frames lead to the job or to a hook, and are left out of its traceback.
_OWN_FILES = (__file__, calling.__file__, handlers.__file__, tasks.__file__, contextlib.__file__)


def call(
    scope: RunScope,
    app: Celery,
    log: logging.Logger,
    *,
    in_a_test: bool = False,
    stand_in: Callable[[JobContext], object] | None = None,
) -> Outcome:
    """A test may give a `stand_in` to call in the place of the job."""
    run, pid = scope.run, os.getpid()
    try:
        args, params = run.options.get("args", ()), scope.with_secrets(run.params)
    except Refused as error:
        return scope.failure(Reason.COULD_NOT_START, str(error))
    with sentry.watching(run):
        try:
            overwrite_variable(process_tree.VARIABLE, scope.mark)
            context = calling.context_of(scope, log)
            code = partial(stand_in, context) if stand_in else _code_of(run, app, context, args, params)
            result = calling.call(code, context, in_a_test=in_a_test)
        except tasks.RetryWanted as wanted:
            return _failure(scope, wanted.error)._replace(retry=wanted.retry)
        except BaseException as error:
            if in_a_test and not isinstance(error, Exception | SystemExit):
                raise  # Ctrl-C, or the test runner's own way to end a test.
            if isinstance(error, Exception) and not _came_from_a_task(error):
                sentry.report(run, error, _the_jobs_frames(error))
            if not isinstance(error, SystemExit) or error.code:
                return _failure(scope, error)
            result = None
        finally:
            if os.getpid() != pid:  # The job forked, and its child has come back here too.
                os._exit(0)
    return results.of_value(scope, SUCCESS, result) if run.parent_id else SUCCESS


def _code_of(
    run: Run, app: Celery, context: JobContext, args: Sequence[Any], params: Mapping[str, Any]
) -> Callable[[], object]:
    if run.kind == "task":
        return partial(tasks.apply, app.tasks[run.target], run, args, params)
    # Saved jobs ran before annotations were checked, and must go on running.
    lenient = not run.options.get("strict")
    return partial(handlers.registered()[run.target].call, context, args, params, lenient=lenient)


def _came_from_a_task(error: BaseException) -> bool:
    """Sentry's own Celery integration has seen it then, and knows which errors a task expects."""
    return any(
        frame.f_code.co_filename == tasks.__file__ for frame, _ in traceback.walk_tb(error.__traceback__)
    )


def _the_jobs_frames(error: BaseException) -> TracebackType | None:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename in _OWN_FILES:
        trace = trace.tb_next
    return trace


def _failure(scope: RunScope, error: BaseException) -> Outcome:
    scope.output.write("".join(traceback.format_exception(type(error), error, _the_jobs_frames(error))))
    # A SyntaxError has its source before the message, indented, and any error may have notes after.
    message = next(line for line in traceback.format_exception_only(error) if not line[0].isspace())
    return scope.failure(Reason.RAISED, message.strip().removeprefix(f"{Refused.__module__}."))

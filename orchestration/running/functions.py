"""Calls a Python handler or a Celery task in this process."""

import asyncio
import logging
import os
import traceback
from types import CoroutineType

from celery import Celery

from executors.errors import Refused
from orchestration.running import process_tree, results, tasks
from orchestration.running.context import JobContext
from orchestration.running.scope import RunScope
from orchestration.runtime.python_internals import overwrite_variable
from orchestration.states import SUCCESS, Outcome, Reason
from triggers import handlers


def call(scope: RunScope, app: Celery, log: logging.Logger) -> Outcome:
    run, pid = scope.run, os.getpid()
    try:
        args, params = run.options.get("args", ()), scope.with_secrets(run.params)
    except Refused as error:
        return scope.failure(Reason.COULD_NOT_START, str(error))
    try:
        overwrite_variable(process_tree.VARIABLE, scope.mark)
        if run.kind == "task":
            result = tasks.apply(app.tasks[run.target], run, args, params)
        else:
            result = handlers.registered()[run.target].function(_context(scope, log), *args, **params)
        if isinstance(result, CoroutineType):
            result = asyncio.run(result)
    except tasks.RetryWanted as wanted:
        return _failure(scope, wanted.error)._replace(retry=wanted.retry)
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            return _failure(scope, error)
        result = None
    finally:
        if os.getpid() != pid:  # The job forked, and its child has come back here too.
            os._exit(0)
    return results.of_value(scope, SUCCESS, result) if run.parent_id else SUCCESS


def _context(scope: RunScope, log: logging.Logger) -> JobContext:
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
        _read_secret=scope.secret,
    )


def _failure(scope: RunScope, error: BaseException) -> Outcome:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename in (__file__, tasks.__file__):
        trace = trace.tb_next
    scope.output.write("".join(traceback.format_exception(type(error), error, trace)))
    # A SyntaxError has its source before the message, indented, and any error may have notes after.
    message = next(line for line in traceback.format_exception_only(error) if not line[0].isspace())
    return scope.failure(Reason.RAISED, message.strip())

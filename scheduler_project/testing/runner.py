"""Runs a claimed execution to its end on the test's own thread, with the code that a worker's runners use."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from celery import Celery
from django.conf import settings
from django.db import DatabaseError, connection
from django.test import TestCase

from executors import secrets
from executors.errors import Refused
from executors.models import Secret
from orchestration.running import functions, process_tree, results
from orchestration.running.command import Commands
from orchestration.running.context import JobContext
from orchestration.running.output import Output, Report
from orchestration.running.request import run_request
from orchestration.running.run import Run
from orchestration.running.scope import RunScope
from orchestration.runtime.django_internals import unnoticed_savepoint
from orchestration.states import Outcome, Reason
from orchestration.worker import inheritance
from scheduler_project.testing.in_process import capturing, scope_of

StandIn = Callable[[JobContext], object]


def run_to_its_end(run: Run, app: Celery, stand_in: StandIn | None) -> tuple[Outcome, Report | None]:
    # Read now: an async job asks from another thread, which does not see into the test's transaction.
    own = {secret.name: secrets.reveal(secret) for secret in Secret.objects.filter(company=run.company_id)}
    scope = scope_of(run, Output(settings.AGENDA.output_limit), own)
    if stand_in or run.needs_a_process:
        with capturing(scope) as log, _keeping_the_mark(), _as_if_outside_a_transaction():
            outcome = functions.call(scope, app, log, in_a_test=True, stand_in=stand_in)
    else:
        try:
            outcome = asyncio.run(run_request(scope) if run.kind == "http" else _run_command(scope))
        except (OSError, ValueError, Refused) as error:
            outcome = scope.failure(Reason.COULD_NOT_START, str(error))
    return outcome, scope.output.take(last=True)


async def _run_command(scope: RunScope) -> Outcome:
    async with Commands(inheritance.of_commands()).running(scope) as command:
        return results.of_file(scope, await command.outcome())


@contextmanager
def _keeping_the_mark() -> Iterator[None]:
    """A pool process keeps its last run's mark in its environment. The test's process must not."""
    own = os.environ.get(process_tree.VARIABLE)
    try:
        yield
    finally:
        os.environ.pop(process_tree.VARIABLE, None)
        if own is not None:
            os.environ[process_tree.VARIABLE] = own


@contextmanager
def _as_if_outside_a_transaction() -> Iterator[None]:
    """The job's `on_commit` callbacks run, and a query of its that fails does not spoil the test's."""
    if not connection.in_atomic_block:
        yield
        return
    with (
        TestCase.captureOnCommitCallbacks(execute=True),
        suppress(
            DatabaseError
        ),  # From releasing the savepoint after such a query. Django then rolls it back.
        unnoticed_savepoint(),
    ):
        yield

"""What a worker or a Beat does first, whether `agenda` or `celery` started it."""

import os
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import click
from celery import Celery
from django.db import DEFAULT_DB_ALIAS, connections
from django.db import Error as DatabaseError

from executors.errors import Refused
from scheduler_project.config import ConfigError
from scheduler_project.monitoring import telemetry
from scheduler_project.processes import link
from scheduler_project.processes.log_relay import relay_output
from scheduler_project.processes.startup import start_django
from scheduler_project.processes.supervision import supervision
from triggers.handlers import import_job_modules


def prepare(app: Celery) -> None:
    with refusing_cleanly():
        start_django()
        from orchestration import wakes

        wakes.use_app(lambda: app)
        import_job_modules()


def check_secret_key() -> None:
    """For a role other than the worker. Such a role starts without the database, and then goes unchecked."""
    from executors import key_check

    with refusing_cleanly(), closing(connections[DEFAULT_DB_ALIAS]), suppress(DatabaseError):
        key_check.check()


def prepare_beat() -> None:
    relay_output()
    with refusing_cleanly():
        telemetry.start("agenda")
    own = supervision()
    own.wait_for_turn()
    own.when_replaced(lambda: os.kill(os.getpid(), signal.SIGTERM))
    own.report(link.READY)


@contextmanager
def refusing_cleanly() -> Iterator[None]:
    """Celery would log a refusal as a crash, or carry on without us."""
    try:
        yield
    except (Refused, ConfigError) as error:
        click.echo(f"Error: {error}", err=True)
        supervision().report_failure(str(error))
        raise SystemExit(os.EX_CONFIG) from None

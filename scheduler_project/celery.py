"""The Celery app of `agenda worker` and `agenda beat`, and of `celery -A scheduler_project`."""

import logging
import os
import warnings
from contextlib import suppress
from typing import Any

import click
from celery import Celery, signals

from scheduler_project.adoption import added_apps
from scheduler_project.attachment import attach, attached_app
from scheduler_project.broker_settings import CELERYS_QUEUE, use_own_queues
from scheduler_project.config import ConfigError
from scheduler_project.processes.startup import load_settings

log = logging.getLogger(__name__)


def _own_app() -> Celery:
    # Django's checks would import every screen into the worker.
    os.environ.setdefault("CELERY_SKIP_CHECKS", "1")
    # Seven lines that are not in the log's format. The worker says it in one.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    own = Celery("agenda")
    own.conf.update(
        task_ignore_result=True,
        result_expires=None,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
    )
    attach(own)
    use_own_queues(own, load_settings())
    signals.worker_ready.connect(_warn_of_tasks_left_behind)
    own.autodiscover_tasks()
    signals.setup_logging.connect(_keep_djangos_logging)
    return own


def _projects_app() -> Celery:
    """An app of our own would take the project's tasks from its queue, and run them with other settings."""
    if attached := attached_app():
        return attached
    raise ConfigError(
        "The project's Celery app is not attached. Call scheduler_project.attach(app) where it is made, "
        "and import that module in the __init__.py of the package that holds the settings."
    )


def _warn_of_tasks_left_behind(sender: Any, **_: object) -> None:
    """Version 0.1.0 used Celery's queue. Whose tasks are on it cannot be told without taking them."""
    from orchestration.worker.registration import ordinary_tasks

    if CELERYS_QUEUE in sender.app.amqp.queues.consume_from or not ordinary_tasks(sender.app):
        return
    connection = sender.app.connection_for_read(transport_options={"max_retries": 0})
    with suppress(Exception), connection:  # A queue that is not there is an error too.
        if waiting := connection.default_channel.queue_declare(CELERYS_QUEUE, passive=True).message_count:
            hint = (
                "Agenda does not take them. If they are its own and no other app uses that queue, "
                f"set task_queues = {sender.app.conf.task_default_queue}, {CELERYS_QUEUE}."
            )
            log.warning("broker.tasks_on_celerys_queue", extra={"count": waiting, "hint": hint})


def _keep_djangos_logging(**_: object) -> None:
    """Celery leaves logging alone when its signal has a receiver."""


try:
    load_settings()
    app = _own_app() if added_apps() is None else _projects_app()
except ConfigError as error:  # The `celery` command would show a traceback.
    click.echo(f"Error: {error}", err=True)
    raise SystemExit(os.EX_CONFIG) from None

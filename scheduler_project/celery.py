"""The Celery app of `agenda worker` and `agenda beat`, and of `celery -A scheduler_project`."""

import os
import warnings

import click
from celery import Celery, signals

from scheduler_project.adoption import added_apps
from scheduler_project.attachment import attach, attached_app
from scheduler_project.config import ConfigError
from scheduler_project.processes.startup import load_settings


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


def _keep_djangos_logging(**_: object) -> None:
    """Celery leaves logging alone when its signal has a receiver."""


try:
    load_settings()
    app = _own_app() if added_apps() is None else _projects_app()
except ConfigError as error:  # The `celery` command would show a traceback.
    click.echo(f"Error: {error}", err=True)
    raise SystemExit(os.EX_CONFIG) from None

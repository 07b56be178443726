"""The Celery app of `agenda worker` and `agenda beat`, and of `celery -A scheduler_project`."""

import os

import click
from celery import Celery, signals

from scheduler_project.attachment import attach
from scheduler_project.config import ConfigError
from scheduler_project.processes.startup import load_settings

try:
    load_settings()
except ConfigError as error:  # The `celery` command would show a traceback.
    click.echo(f"Error: {error}", err=True)
    raise SystemExit(os.EX_CONFIG) from None

# Django's checks would import every screen into the worker.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

app = Celery("agenda")
app.conf.update(
    task_ignore_result=True,
    result_expires=None,
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_redirect_stdouts=False,
)
attach(app)
app.autodiscover_tasks()


@signals.setup_logging.connect
def _keep_djangos_logging(**_: object) -> None:
    """Celery leaves logging alone when this signal has a receiver."""

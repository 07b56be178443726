from typing import Any

from celery.apps.worker import Worker

from health.metrics_folder import share_metrics
from scheduler_project.processes.listening import listen
from scheduler_project.processes.startup import load_settings


class MeteredWorker(Worker):
    """Has its metrics folder before Celery imports any task or job module. No signal comes that early."""

    def __init__(self, *args: Any, **options: Any) -> None:
        config = load_settings()
        # A second start by mistake must not empty the folder of the worker that is running.
        listen(config.host, config.health_port, "health_port (HEALTH_PORT)").close()
        share_metrics(config.home / "metrics" / f"worker-{config.health_port}")
        super().__init__(*args, **options)

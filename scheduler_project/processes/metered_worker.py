from typing import Any

from celery.apps.worker import Worker

from health.metrics_folder import share_metrics
from scheduler_project.processes.listening import HEALTH_SETTING, listen
from scheduler_project.processes.log_relay import relay_output
from scheduler_project.processes.startup import load_settings
from scheduler_project.processes.supervision import supervision


class MeteredWorker(Worker):
    """Has its metrics folder before Celery imports any task or job module. No signal comes that early."""

    app: Any
    concurrency: int

    def __init__(self, *args: Any, **options: Any) -> None:
        config = load_settings()
        relay_output()
        # A second start by mistake must not empty the folder of the worker that is running.
        self.health_listener = listen(config.host, config.health_port, HEALTH_SETTING)
        share_metrics(config.home / "metrics" / supervision().own_name(f"worker-{config.health_port}"))
        self._concurrency_is_given = bool(options.get("concurrency") or self.app.conf.worker_concurrency)
        super().__init__(*args, **options)

    def on_init_blueprint(self) -> None:
        """Celery has read its options and imported the tasks, and is about to make its pool."""
        from orchestration.worker.registration import ordinary_tasks

        self.limits = load_settings().limits(self.concurrency if self._concurrency_is_given else None)
        self.concurrency = self.limits.celery_processes if ordinary_tasks(self.app) else 1
        super().on_init_blueprint()

"""Makes a Celery app Agenda's: its workers become executors, and its Beat fires the triggers."""

from typing import Any
from urllib.parse import urlsplit

from celery import Celery, signals

WAKE_TASK = "agenda.wake"
_PROCESS = "scheduler_project.processes.worker"
_WORKER = "scheduler_project.processes.metered_worker:MeteredWorker"


def attach(app: Celery) -> None:
    """Call it once the app is configured. It sets the broker, router, Beat scheduler and worker."""
    from scheduler_project.processes.startup import load_settings

    config, conf = load_settings(), app.conf
    routes = conf.task_routes or ()
    conf.update(
        task_routes=[
            "orchestration.wakes.route_wake",
            *(routes if isinstance(routes, list | tuple) else [routes]),
        ],
        beat_scheduler="orchestration.beat:AgendaScheduler",
        worker_consumer="scheduler_project.processes.consumer:ReconnectingConsumer",
        worker_enable_prefetch_count_reduction=False,
        worker_proc_alive_timeout=60,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        **broker_settings(config.broker_url, conf.broker_transport_options),
    )
    app.steps["worker"].add(f"{_PROCESS}:ExecutorStep")
    vars(app)["Worker"] = app.subclass_with_self(_WORKER, name="Worker")  # type: ignore[arg-type]

    @app.task(name=WAKE_TASK, Strategy=f"{_PROCESS}:wake_strategy", shared=False, ignore_result=True)
    def wake() -> None:
        """Never called: the worker's main process takes each of these messages itself."""

    def import_job_modules(sender: Celery, **_: object) -> None:
        if sender is app:
            from scheduler_project.processes import preparation

            preparation.prepare(app)

    def prepare_beat(sender: Any, **_: object) -> None:
        if sender.app is app:
            from scheduler_project.processes import preparation

            preparation.prepare_beat()

    signals.import_modules.connect(import_job_modules, weak=False)
    signals.beat_init.connect(prepare_beat, weak=False)
    _attached.append(app)


def attached_app() -> Celery | None:
    return _attached[-1] if _attached else None


def sending_app() -> Celery:
    """The app through which this process sends its wakes."""
    if not _attached:
        attach(Celery("agenda", set_as_current=False, fixups=[]))
    return _attached[-1]


def broker_settings(url: str, options: dict[str, Any]) -> dict[str, Any]:
    if url.startswith("filesystem:"):
        folder = url.removeprefix("filesystem://")
        folders = {"data_folder_in": folder, "data_folder_out": folder, "control_folder": f"{folder}/control"}
        return {
            "broker_url": "filesystem://localhost",  # Without a host, kombu logs a warning.
            "broker_transport": "orchestration.transport:Transport",
            "broker_transport_options": {**folders, "polling_interval": 0.02},
        }
    if urlsplit(url).scheme.startswith(("redis", "valkey")):
        options = {"socket_timeout": 5, "socket_connect_timeout": 5, "socket_keepalive": True, **options}
    return {"broker_url": url, "broker_transport_options": options}


_attached: list[Celery] = []

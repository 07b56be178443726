"""Makes a Celery app Agenda's: its workers become executors, and its Beat fires the triggers."""

from typing import Any

from celery import Celery, signals

WAKE_TASK = "agenda.wake"
_PROCESS = "scheduler_project.processes.worker"
_WORKER = "scheduler_project.processes.metered_worker:MeteredWorker"


def attach(app: Celery) -> None:
    """Call it once the app is configured. It sets the broker, router, Beat scheduler and worker."""
    from scheduler_project.adoption import added_apps
    from scheduler_project.broker_settings import use_broker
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
        # Or the worker would stop when Redis is demoted or full, or at RabbitMQ's consumer_timeout.
        broker_channel_error_retry=True,
    )
    use_broker(app, config.broker_url, adopted=added_apps() is not None)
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


_attached: list[Celery] = []

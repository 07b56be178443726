"""The web server: gunicorn, with a drain before its graceful stop."""

import logging
import mmap
import os
import signal
import socket
from types import FrameType
from typing import Any
from wsgiref.types import WSGIApplication

from django.core.wsgi import get_wsgi_application
from django.db import connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger
from gunicorn.workers.gthread import ThreadWorker

from health.metrics_folder import forget_process
from orchestration.runtime import forks
from scheduler_project.config import Config
from scheduler_project.monitoring import telemetry
from scheduler_project.monitoring.roles import monitor_web
from scheduler_project.processes import link
from scheduler_project.processes.garbage_collection import collect_less_often, without_collecting
from scheduler_project.processes.page_connections import with_pooled_connections
from scheduler_project.processes.preparation import refusing_cleanly
from scheduler_project.processes.stop_signals import StopRequest, StopSignals
from scheduler_project.processes.supervision import supervision

log = logging.getLogger(__name__)

PROCESSES = 2
# Made as needed. Under load most wait for a database connection, and a health route needs a free one.
THREADS = 250
# A terminal or a service manager may signal every process of the server. Only the main one obeys, and
# it tells the others to finish with this signal instead.
FINISH = signal.SIGUSR2
# Seconds that a request gets to end after a reload.
_LONGEST_FINISH = 3600


def serve(listener: socket.socket, config: Config) -> None:
    drain = _DrainFlag()
    forks.expect_forks()  # This process reads the gauges that telemetry sends.
    with refusing_cleanly():
        health = monitor_web(drain.is_set)
    application = health.wsgi(with_pooled_connections(get_wsgi_application()))
    with without_collecting():  # A full collection of all that was imported would also hold up a request.
        _ = get_resolver().url_patterns  # Imports every view once, before the fork.
    collect_less_often()
    connections.close_all()
    server = _Server(
        application,
        bind=f"fd://{listener.detach()}",
        workers=PROCESSES,
        threads=THREADS,
        worker_class=_Worker,
        logger_class=_Logger,
        preload_app=True,
        control_socket_disable=True,
        graceful_timeout=_LONGEST_FINISH,
        when_ready=lambda arbiter: _take_over(arbiter, config),
        post_worker_init=lambda worker: health.start_self_probe(reloaded=supervision().standby),
        worker_exit=lambda arbiter, worker: telemetry.flush(),
        child_exit=lambda arbiter, worker: forget_process(worker.pid),
    )
    _DrainingArbiter(server, drain, config).run()


def _take_over(arbiter: "_DrainingArbiter", config: Config) -> None:
    """Gunicorn forks the processes that accept clients once this returns."""
    own = supervision()
    own.wait_for_turn()
    own.when_replaced(arbiter.finish)
    log.info("web.listening", extra={"url": config.browser_url})
    own.report(link.READY)


class _DrainFlag:
    """One byte of memory that the forked processes share."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 1)

    def set(self) -> None:
        self._memory[0] = 1

    def is_set(self) -> bool:
        return self._memory[0] == 1


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, application: WSGIApplication, **options: Any) -> None:
        self._application = application
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> WSGIApplication:
        return self._application


class _DrainingArbiter(Arbiter):  # type: ignore[misc]
    def __init__(self, server: _Server, drain: _DrainFlag, config: Config) -> None:
        super().__init__(server)
        self._drain = drain
        self._delay = config.readyz_drain_delay_sec
        self._grace = max(round(config.drain_grace), 1)
        self._finishing = False
        self._stop_signals = StopSignals()

    def finish(self) -> None:
        """Leave new clients to a successor on the same socket. There is no drain: the server stays ready."""
        self._finishing = True
        self.signal(signal.SIGTERM, None)

    def init_signals(self) -> None:
        super().init_signals()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, self._on_stop_signal)
        signal.signal(signal.SIGALRM, self._after_the_drain)

    def kill_worker(self, pid: int, number: int) -> None:
        super().kill_worker(pid, FINISH if number == signal.SIGTERM else number)

    def _after_the_drain(self, number: int, frame: FrameType | None) -> None:
        if self._finishing:
            self._on_stop_signal(signal.SIGQUIT, frame)
        self.cfg.set("graceful_timeout", self._grace)
        self.signal(signal.SIGTERM, frame)

    def _on_stop_signal(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self.pid:  # A child that has not yet set its own handlers.
            return
        request = self._stop_signals.note(number)
        if request == StopRequest.COPY:
            return
        if request == StopRequest.FURTHER:
            # Gunicorn's own quick stop still waits for the threads that are serving requests.
            self.kill_workers(signal.SIGKILL)
            log.info("web.stopped_at_once")
            os._exit(0)
        self._drain.set()
        signal.setitimer(signal.ITIMER_REAL, self._grace if self._finishing else self._delay)
        hint = {"hint": "Press Ctrl-C again to stop at once."} if number == signal.SIGINT else {}
        log.info("web.draining", extra={"seconds": self._delay, **hint})


class _Worker(ThreadWorker):  # type: ignore[misc]
    def init_signals(self) -> None:
        super().init_signals()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, frame: None)
        signal.signal(FINISH, self.handle_exit)

    def set_accept_enabled(self, enabled: bool) -> None:
        super().set_accept_enabled(enabled)
        if not enabled and not self.alive:
            # Left open until the last request ends, they would queue clients that nobody is going to answer.
            for listener in self.sockets:
                listener.close()


class _Logger(Logger):  # type: ignore[misc]
    """Sends gunicorn's lines through our handler, and so through redaction."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.setLevel(logging.NOTSET)
        self.error_log.propagate = True

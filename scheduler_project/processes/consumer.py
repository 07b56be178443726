import logging
import time
import warnings
from contextlib import suppress
from typing import Any

from celery.worker.consumer import Consumer

from orchestration.runtime.celery_internals import raise_if_stopping

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 1.0
_REMIND_EVERY = 30.0

# A page of advice on late acknowledgements, which Celery would log at every loss of the broker.
warnings.filterwarnings("ignore", r"\s*In Celery 5\.1 we introduced an optional breaking change")


class ReconnectingConsumer(Consumer):
    """Tries the broker every second while it is away. Celery's pauses would grow to half a minute."""

    _connect_at = _remind_at = 0.0

    def connect(self) -> Any:
        # A Redis that is full or read-only takes each connection, and only then refuses the queues.
        time.sleep(max(self._connect_at - time.monotonic(), 0))
        self._connect_at = time.monotonic() + _LONGEST_PAUSE
        try:
            connection = super().connect()
        except Exception:
            with suppress(Exception):  # Celery would leave its sockets open, at each try.
                self._latest_connection.collect(socket_timeout=_LONGEST_PAUSE)
            raise
        self._remind_at = 0.0
        return connection

    def on_connection_error_before_connected(self, exc: Exception) -> None:
        if time.monotonic() >= self._remind_at:
            self._remind_at = time.monotonic() + _REMIND_EVERY
            log.warning("broker.waiting", extra={"error": str(exc)})

    def ensure_connected(self, conn: Any) -> Any:
        self._latest_connection = conn
        conn.ensure_connection(
            lambda error, interval: self.on_connection_error_before_connected(error),
            None,
            interval_start=0.25,
            interval_step=0.25,
            interval_max=_LONGEST_PAUSE,
            callback=raise_if_stopping,
        )
        self.first_connection_attempt = False
        return conn

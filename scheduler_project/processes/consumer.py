import logging
import warnings
from typing import Any

from celery.worker.consumer import Consumer

from orchestration.runtime.celery_internals import raise_if_stopping

log = logging.getLogger(__name__)

# A page of advice on late acknowledgements, which Celery would log at every loss of the broker.
warnings.filterwarnings("ignore", r"\s*In Celery 5\.1 we introduced an optional breaking change")


class ReconnectingConsumer(Consumer):
    """Tries the broker every second while it is away. Celery's pauses would grow to half a minute."""

    def ensure_connected(self, conn: Any) -> Any:
        attempts = 0

        def on_error(error: Exception, interval: float) -> None:
            nonlocal attempts
            if attempts % 30 == 0:
                log.warning("broker.waiting", extra={"error": str(error)})
            attempts += 1

        conn.ensure_connection(
            on_error,
            None,
            interval_start=0.25,
            interval_step=0.25,
            interval_max=1,
            callback=raise_if_stopping,
        )
        self.first_connection_attempt = False
        return conn

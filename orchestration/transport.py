"""Two of kombu's transports, mended: the filesystem's, and AMQP over TLS."""

import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem, pyamqp
from kombu.utils.json import dumps


class Channel(filesystem.Channel):
    """Safe to read while another process writes."""

    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # kombu writes under the final name, where a reader could find half a message.
        path = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}.{queue}.msg")
        draft = path.with_suffix(".draft")
        draft.write_text(dumps(payload), encoding="utf-8")
        draft.rename(path)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        try:
            return super()._get(queue)
        except ValueError:  # Cut short by a power failure, and now removed.
            raise Empty from None


class Transport(filesystem.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:  # type: ignore[override]
        # Celery acknowledges messages only between two calls, and asks each to last two seconds.
        super().drain_events(connection, timeout=min(timeout or 0.1, 0.1))


class AmqpsTransport(pyamqp.SSLTransport):
    """kombu's own would expect the first server's name of all the others, and 127.0.0.1 of localhost."""

    def establish_connection(self) -> Any:
        client: Any = self.client
        host, options = client.hostname, client.ssl
        if isinstance(options, dict) and options.get("server_hostname", "") is None:
            client.ssl = {**options, "server_hostname": host}
        try:
            return super().establish_connection()
        finally:
            client.hostname, client.ssl = host, options

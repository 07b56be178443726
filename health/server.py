"""The worker's HTTP server for the health routes. Its threads answer while every job process is busy."""

import errno
import logging
import socket
import socketserver
import threading
import time
from contextlib import suppress
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from health.endpoints import Health
from health.forking import in_forked_child

log = logging.getLogger(__name__)

REQUEST_TIMEOUT = 5.0
MOST_IDLE_CLIENTS = 128


class HealthPortError(OSError):
    """The health server cannot listen where it was told to."""


class HealthServer:
    def __init__(self, health: Health, host: str, port: int) -> None:
        self.host = host.strip("[]")
        self.port = port
        self._health = health
        self._server: _Server | None = None
        in_forked_child(self._leave_to_parent)

    def start(self) -> None:
        """Listen, and serve in the background. With port 0, `port` then holds the one that was chosen."""
        try:
            self._server = server = _Server(self.host, self.port)
        except (OSError, OverflowError) as error:
            advice = (
                "the port is already in use; stop what holds it, or set HEALTH_PORT to a free one"
                if getattr(error, "errno", None) == errno.EADDRINUSE
                else f"{error}; check HEALTH_PORT and the host of SERVER_ADDRESS"
            )
            raise HealthPortError(f"cannot serve health on {self.host} port {self.port}: {advice}") from error
        self.port = server.server_port
        server.set_app(self._health.wsgi())
        threading.Thread(target=server.serve_forever, args=(0.2,), name="health-server", daemon=True).start()

    def stop(self) -> None:
        server, self._server = self._server, None
        if server:
            server.shutdown()
            server.server_close()

    def _leave_to_parent(self) -> None:
        # A job process that outlived the worker would otherwise keep the port, and answer nobody.
        server, self._server = self._server, None
        if server:
            server.socket.close()


class _Handler(WSGIRequestHandler):
    server: "_Server"
    timeout = REQUEST_TIMEOUT

    def parse_request(self) -> bool:
        understood = super().parse_request()
        # A client that was hung up on looks like one whose headers have ended.
        return self.server.idle_since.pop(self.request, None) is not None and understood

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(socketserver.ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, host: str, port: int) -> None:
        # Clients that have yet to send a whole request, oldest first.
        self.idle_since: dict[socket.socket, float] = {}
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        # HTTPServer's own looks its name up in DNS, which can hold the start for many seconds.
        socketserver.TCPServer.server_bind(self)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def process_request(self, request: Any, client_address: Any) -> None:
        self.idle_since[request] = time.monotonic()
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self.idle_since.pop(request, None)
        super().shutdown_request(request)

    def service_actions(self) -> None:
        """Hang up on clients that dawdle, or on the oldest of too many, so that a probe always gets in."""
        for client, since in self.idle_since.copy().items():
            if len(self.idle_since) <= MOST_IDLE_CLIENTS and time.monotonic() - since < REQUEST_TIMEOUT:
                break
            if self.idle_since.pop(client, None) is not None:
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("health.client_dropped", exc_info=True)

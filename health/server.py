"""The worker's HTTP server for the health routes. Its threads answer while every job process is busy."""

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


class HealthServer:
    def __init__(self, health: Health, listener: socket.socket) -> None:
        self._server: _Server | None = _Server(listener)
        self._server.set_app(health.wsgi())
        in_forked_child(self._leave_to_parent)

    def start(self) -> None:
        """Serve in the background. Until then, clients wait, or another process on that socket has them."""
        assert self._server is not None
        serve = self._server.serve_forever
        threading.Thread(target=serve, args=(0.2,), name="health-server", daemon=True).start()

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

    def __init__(self, listener: socket.socket) -> None:
        # Clients that have yet to send a whole request, oldest first.
        self.idle_since: dict[socket.socket, float] = {}
        self.server_name, self.server_port = listener.getsockname()[:2]
        super().__init__((self.server_name, self.server_port), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        listener.setblocking(False)  # Another process may take the client first.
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

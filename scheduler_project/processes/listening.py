"""A role's listening socket. A reload hands it on, so that no client is refused meanwhile."""

import errno
import os
import socket

from scheduler_project.processes import link
from scheduler_project.processes.refusal import CannotStart
from scheduler_project.processes.supervision import supervision

WEB_SETTING = "server_address (SERVER_ADDRESS)"
HEALTH_SETTING = "health_port (HEALTH_PORT)"


def listen(host: str, port: int, setting: str) -> socket.socket:
    """The socket of the process that this one replaces, or a new one. A refusal names the setting."""
    own, address = supervision(), f"{host}:{port}"
    listener = own.listeners.pop(address, None) or _bind(host, port, setting)
    while own.listeners:
        own.listeners.popitem()[1].close()
    own.report(link.LISTENING, listener, address=address)
    return listener


def check_ports(host: str, ports: dict[str, int]) -> None:
    """Refuse unless the roles will be able to listen on all of them. They are given by their settings."""
    bound = [
        _bind(host, port, setting)
        for setting, port in ports.items()
        if f"{host}:{port}" not in supervision().listeners
    ]
    for listener in bound:
        listener.close()


def _bind(host: str, port: int, setting: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
            message = f"Cannot listen on port {port} of {host}: {reason}. Change {setting}."
        elif any(address.endswith(f":{port}") for address in supervision().listeners):
            message = f"Agenda holds port {port} on another host. To move it to {host}, restart Agenda."
        else:
            message = f"Port {port} on {host} is in use. Is Agenda running already? If not, change {setting}."
        raise CannotStart(message) from None
    # Gunicorn sets this too late for a client that connects early, whose every answer would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

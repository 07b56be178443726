import errno
import os
import socket

from scheduler_project.processes.refusal import CannotStart


def listen(host: str, port: int, setting: str) -> socket.socket:
    """A listening socket, or a refusal that names the setting to change."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CannotStart(
                f"Port {port} on {host} is in use. Is Agenda running already? If not, change {setting}."
            ) from None
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
        raise CannotStart(f"Cannot listen on port {port} of {host}: {reason}. Change {setting}.") from None

"""The socket between `agenda up` and one of its children.

After a reload the children are of a newer version than the supervisor. So these messages, and the values in
them, may be added to but never changed, and each side passes over those that it does not know.
"""

import json
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

# Holds the number of the child's end.
VARIABLE = "_AGENDA_SUPERVISOR_FD"

# From the supervisor
START = "start"  # The first message. See `Supervision` for its values.
GO = "go"  # To a child on standby: begin to work.
FINISH = "finish"  # The child is being replaced: take no new work, finish the rest, and exit.

# From a child
LISTENING = "listening"  # With the socket, which the supervisor keeps for the child's successor.
PREPARED = "prepared"  # Its code and settings are loaded, and it could begin at once.
READY = "ready"
FINISHING = "finishing"  # It takes no new work any more.
FAILED = "failed"  # With the `cause`, as it exits.
MIGRATING, MIGRATED, CHECKED = "migrating", "migrated", "checked"  # From the preflight.

_LONGEST_MESSAGE = 65536
_MOST_SOCKETS = 8


class Message(NamedTuple):
    name: str
    values: dict[str, Any]
    sockets: list[socket.socket]


def pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


def send(link: socket.socket, name: str, sockets: Sequence[socket.socket] = (), **values: Any) -> None:
    """Does nothing if the other side has gone."""
    with suppress(OSError):
        socket.send_fds(link, [json.dumps([name, values]).encode()], [one.fileno() for one in sockets])


def receive(link: socket.socket) -> Message | None:
    """Waits for a message. None if the other side has gone."""
    while True:
        # Raised once if the other side left ours unread. What it had sent itself can still be read.
        with suppress(ConnectionResetError):
            text, descriptors, _, _ = socket.recv_fds(link, _LONGEST_MESSAGE, _MOST_SOCKETS)
            break
    if not text:
        return None
    sockets = [socket.socket(fileno=descriptor) for descriptor in descriptors]
    for one in sockets:
        one.set_inheritable(False)
    name, values = json.loads(text)
    return Message(name, values, sockets)

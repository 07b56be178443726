"""A pool process's private line to the usher in the main process."""

import marshal
import select
import socket
from contextlib import suppress
from typing import Any

from django.db import Error as DatabaseError
from django.db import OperationalError

from executors.presence import Boot
from orchestration import transitions
from orchestration.loop import drop_connection
from orchestration.run import Ended, Run
from orchestration.short_way import Answer, Ask

# How long either side waits before it takes the other for frozen.
PATIENCE = 1.0


class Line:
    """The process's end. It fails as the database does, and may then be asked again."""

    def __init__(self, boot: Boot, door: socket.socket) -> None:
        self._boot = boot
        self._door = door
        self._connect()

    def ask(self, ask: Ask) -> Answer:
        pid, ended, claims, shut = ask
        try:
            _send(self._socket, (pid, ended and tuple(ended), claims, shut))
            if ended and not self._answered.poll(PATIENCE * 1000):
                # A frozen main process must not cost the result. Only one of the two can store it.
                with suppress(DatabaseError):
                    transitions.succeed(ended, self._boot)
                drop_connection()
            answer = _receive(self._socket)
        except OSError as error:
            self._socket.close()
            self._connect()
            raise OperationalError("the main process hung up") from error
        if isinstance(answer, str):
            raise OperationalError(answer)
        stored, run, company = answer
        return Answer(stored, run and Run._make(run), company)

    def _connect(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._door, [b"."], [theirs.fileno()])
        self._socket.settimeout(None)  # Whatever default a job has set.
        self._answered = select.poll()
        self._answered.register(self._socket, select.POLLIN)


def accept(door: socket.socket) -> socket.socket:
    """The usher's end of the line that a process has handed in."""
    [descriptor] = socket.recv_fds(door, 1, 1)[1]
    end = socket.socket(fileno=descriptor)
    end.set_inheritable(False)
    end.settimeout(PATIENCE)
    return end


def hear(end: socket.socket) -> Ask:
    pid, ended, claims, shut = _receive(end)
    return Ask(pid, ended and Ended._make(ended), claims, shut)


def tell(end: socket.socket, answer: Answer | Exception) -> None:
    if isinstance(answer, Exception):
        _send(end, str(answer))
    else:
        _send(end, (answer.stored, answer.run and tuple(answer.run), answer.company))


def hang_up(end: socket.socket) -> None:
    with end, suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)  # Processes forked since it was accepted would keep it open.


def _send(end: socket.socket, message: Any) -> None:
    data = marshal.dumps(message)
    end.sendall(len(data).to_bytes(4) + data)


def _receive(end: socket.socket) -> Any:
    """Only one message is ever on its way."""
    data = b""
    while len(data) < 4 + int.from_bytes(data[:4]):
        if not (piece := end.recv(16384)):
            raise ConnectionResetError
        data += piece
    return marshal.loads(data[4:])

"""A pool process's private line to the usher in the main process."""

import errno
import marshal
import select
import socket
import time
from contextlib import suppress
from typing import Any

from django.db import Error as DatabaseError
from django.db import OperationalError

from executors.presence import OwnBoot
from orchestration.completion import finishing
from orchestration.models import Execution
from orchestration.running.run import Ended, Run
from orchestration.runtime.loop import drop_connection
from orchestration.short_way import Answer, Ask
from orchestration.states import SUCCESS, Status

# After this long, either side acts as if the other might be frozen.
PATIENCE = 1.0


class Line:
    """The process's end. It fails as the database does, and may then be asked again."""

    def __init__(self, boot: OwnBoot, door: socket.socket) -> None:
        self._boot = boot
        self._door = door
        self._connect()

    def ask(self, ask: Ask) -> Answer:
        pid, ended, claims, shut = ask
        asked_at = time.monotonic()
        try:
            _send(self._socket, (pid, ended and tuple(ended), claims, shut))
            while ended and not self._answered.poll(PATIENCE * 1000):
                ended = None if self._stored_alone(ended) else ended
            answer = _receive(self._socket)
        except BaseException as error:  # Whatever it was, the next ask must not get this one's answer.
            self._socket.close()
            self._connect()
            if isinstance(error, OSError):
                raise OperationalError("the main process hung up") from error
            raise
        if isinstance(answer, str):
            raise OperationalError(answer)
        stored, fields, company = answer
        run = fields and Run._make(fields)
        if run and time.monotonic() - asked_at > PATIENCE and self._was_given_up(run):
            return Answer(stored)
        return Answer(stored, run, company)

    def _stored_alone(self, ended: Ended) -> bool:
        """A frozen main process must not cost the result. Only one of the two can store it."""
        try:
            finishing.report(ended.id, self._boot.id, SUCCESS._replace(exit_code=ended.exit_code))
        except DatabaseError:
            return False
        finally:
            drop_connection()
        return True

    def _was_given_up(self, run: Run) -> bool:
        """The main process may have been frozen between the claim and the answer."""
        drop_connection()  # It may have idled through a restart of the database.
        return not Execution.objects.filter(pk=run.id, status=Status.RUNNING).exists()

    def _connect(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._door, [b"."], [theirs.fileno()])
        self._socket.settimeout(None)  # Whatever default a job has set.
        self._answered = select.poll()
        self._answered.register(self._socket, select.POLLIN)


def accept(door: socket.socket) -> socket.socket:
    """The usher's end of the line that a process has handed in."""
    if not (descriptors := socket.recv_fds(door, 1, 1)[1]):
        raise OSError(errno.EMFILE, "no descriptor is left for a line")
    end = socket.socket(fileno=descriptors[0])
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

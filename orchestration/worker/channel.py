"""The private socket between a worker's main process and one of its runners."""

import os
import select
import socket
import threading
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from orchestration.worker.messages import decode, encode

_LENGTH_BYTES = 4
_WITHOUT_WAITING = socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL
_open: WeakSet["Channel"] = WeakSet()


class Channel:
    """Any thread may send, and is never held up by a frozen peer. One thread at a time may receive."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        end.settimeout(None)  # Whatever default a job module has set.
        end.set_inheritable(False)
        self._sending = threading.Lock()
        self._unsent = bytearray()
        self._received = bytearray()
        _open.add(self)

    def fileno(self) -> int:
        return self._socket.fileno()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def send(self, message: object) -> None:
        """What does not fit in the socket is kept for `flush`."""
        data = encode(message)
        with self._sending:
            self._unsent += len(data).to_bytes(_LENGTH_BYTES) + data
        self.flush()

    def flush(self) -> None:
        with self._sending:
            try:
                while self._unsent:
                    del self._unsent[: self._socket.send(self._unsent, _WITHOUT_WAITING)]
            except BlockingIOError:
                pass
            except OSError:  # The peer has gone, which `receive` will say.
                self._unsent.clear()

    def flush_within(self, timeout: float | None) -> None:
        while self._unsent and self._wait_for(select.POLLOUT, timeout):
            self.flush()

    def receive(self, *, wait: bool = True) -> list[Any]:
        """Gives the messages that the next data complete. Raises EOFError if the peer has gone."""
        try:
            data = self._socket.recv(1 << 16, 0 if wait else socket.MSG_DONTWAIT)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        if not data:
            raise EOFError
        self._received += data
        messages = []
        while len(self._received) >= (end := _LENGTH_BYTES + int.from_bytes(self._received[:_LENGTH_BYTES])):
            messages.append(decode(self._received[_LENGTH_BYTES:end]))
            del self._received[:end]
        return messages

    def has_news(self, timeout: float) -> bool:
        return self._wait_for(select.POLLIN, timeout)

    def hang_up(self) -> None:
        """The peer sees the end, and can still answer."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        with self._sending:
            self._socket.close()

    def _wait_for(self, event: int, timeout: float | None) -> bool:
        poll = select.poll()
        poll.register(self._socket, event)
        return bool(poll.poll(None if timeout is None else timeout * 1000))


def _close_in_a_fork() -> None:
    """A copy that stayed open would hide the death of the process that was forked from."""
    for channel in list(_open):
        channel._sending = threading.Lock()
        channel.close()


os.register_at_fork(after_in_child=_close_in_a_fork)

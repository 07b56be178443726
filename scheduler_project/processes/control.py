"""The socket in `home` through which `agenda reload` reaches `agenda up`. A connection is a request."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4


class ControlSocket:
    """Each has a name of its own, since executors with different UUIDs may share a `home`."""

    def __init__(self, home: Path) -> None:
        self._path = home / f"up-{uuid4().hex[:12]}.sock"
        self.listener = socket.socket(socket.AF_UNIX)
        with _address(self._path) as address:
            self.listener.bind(address)
        self._path.chmod(0o600)
        self.listener.listen()

    def accept(self) -> socket.socket:
        return self.listener.accept()[0]

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self.listener.close()


def answer(client: socket.socket, failure: str | None) -> None:
    with client, suppress(OSError):
        client.sendall(json.dumps({"failure": failure}).encode())


def ask_for_reloads(home: Path) -> list[str | None]:
    """For each `agenda up` of this `home`, why its reload failed, or None."""
    answers = []
    for path in sorted(home.glob("up-*.sock")):
        with socket.socket(socket.AF_UNIX) as client:
            try:
                with _address(path) as address:
                    client.connect(address)
            except (ConnectionRefusedError, FileNotFoundError):  # Left by one that was killed.
                path.unlink(missing_ok=True)
                continue
            answers.append(_read_answer(client))
    return answers


def _read_answer(client: socket.socket) -> str | None:
    with suppress(ConnectionResetError), client.makefile() as text:
        if written := text.read():
            failure: str | None = json.loads(written)["failure"]
            return failure
    return "Agenda stopped before the reload was done."


@contextmanager
def _address(path: Path) -> Iterator[str]:
    """A socket's address holds only 107 bytes, so the folder is named by a descriptor."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)

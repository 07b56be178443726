"""A process that stands between a server and whoever reads its log, so that no write to the log ever waits.

It takes over the descriptors, and so also covers a project's own log handlers and a job's subprocesses. It
outlives the server, so a crash's last words arrive. It runs as a script, on the standard library alone.
"""

import atexit
import json
import os
import select
import signal
import socket
import stat
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress

# Held for a reader that is behind. Lines beyond it are dropped, and counted.
MOST_HELD_BYTES = 4_000_000
# Names the relay's pipes, so that the roles under `agenda up` start no relays of their own.
_VARIABLE = "_AGENDA_RELAYED"
# How long a reader that is behind may delay the server's exit, and then the relay's own.
_FLUSH_TIMEOUT = 1.0
_LAST_LINES_TIMEOUT = 10.0


def relay_output() -> None:
    """Lead standard output and error through a relay, unless they are files, which wait for no reader."""
    relayed = os.environ.get(_VARIABLE, "").split()
    targets: dict[str, list[int]] = {}
    for descriptor in (1, 2):
        if _waits_for_a_reader(descriptor) and _identity(descriptor) not in relayed:
            targets.setdefault(_identity(descriptor), []).append(descriptor)
    if not targets:
        return
    pipes = [(*os.pipe(), os.dup(descriptors[0]), descriptors) for descriptors in targets.values()]
    passed = [descriptor for source, _, target, _ in pipes for descriptor in (source, target)]
    control, theirs = socket.socketpair()
    with theirs:
        relay = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, *map(str, passed)],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=passed,
            start_new_session=True,
        )
    for source, inlet, target, descriptors in pipes:
        relayed.append(_identity(inlet))
        for descriptor in descriptors:
            os.dup2(inlet, descriptor)
        for descriptor in (source, inlet, target):
            os.close(descriptor)
    os.environ[_VARIABLE] = " ".join(relayed)
    atexit.register(_flush, relay, control, os.getpid())


def _waits_for_a_reader(descriptor: int) -> bool:
    try:
        mode = os.fstat(descriptor).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor)


def _identity(descriptor: int) -> str:
    status = os.fstat(descriptor)
    return f"{status.st_dev}:{status.st_ino}"


def _flush(relay: "subprocess.Popen[bytes]", control: socket.socket, owner: int) -> None:
    """When a container's first process exits, the relay is killed with whatever it still holds."""
    if os.getpid() == owner and relay.poll() is None:
        with suppress(OSError):
            control.settimeout(_FLUSH_TIMEOUT)
            control.send(b"?")
            control.recv(1)


class _Stream:
    """One thread takes whatever is written, at once. Another hands it on, as fast as the reader allows."""

    def __init__(self, source: int, target: int) -> None:
        self._source, self._target = source, target
        self._changed = threading.Condition()
        self._held: deque[bytes] = deque()
        self._held_bytes = 0
        self._dropped_lines = 0
        self._dropping = self._inside_a_line = self._is_json = self._ended = False
        self.taking = threading.Thread(target=self._take, daemon=True)
        self.taking.start()
        threading.Thread(target=self._hand_on, daemon=True).start()

    def flush(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(self._is_empty, timeout)

    def _is_empty(self) -> bool:
        return not self._held and (self._ended or not select.select([self._source], [], [], 0)[0])

    def _take(self) -> None:
        while not self._ended:
            select.select([self._source], [], [])
            with self._changed:
                data = os.read(self._source, 65536)
                self._ended = not data
                for piece in data.splitlines(keepends=True):
                    self._keep_or_drop(piece)
                self._changed.notify_all()

    def _keep_or_drop(self, piece: bytes) -> None:
        """Decided at the start of each line, so that none is cut, unless it is itself too long to hold."""
        if not self._inside_a_line:
            self._dropping = bool(self._dropped_lines) or self._held_bytes > MOST_HELD_BYTES
            self._dropped_lines += self._dropping
            self._is_json = self._is_json or piece.startswith(b'{"time": ')
        elif not self._dropping and self._held_bytes > 2 * MOST_HELD_BYTES:
            self._hold(b"\n")
            self._dropping, self._dropped_lines = True, self._dropped_lines + 1
        self._inside_a_line = not piece.endswith((b"\n", b"\r"))
        if not self._dropping:
            self._hold(piece)

    def _hold(self, piece: bytes) -> None:
        # A pipe takes this much whole, so lines do not mix with those of another writer.
        if len(self._held) > 1 and len(self._held[-1]) + len(piece) <= select.PIPE_BUF:
            self._held[-1] += piece
        else:
            self._held.append(piece)
        self._held_bytes += len(piece)

    def _hand_on(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._held)
            self._write(self._held[0])
            with self._changed:
                self._held_bytes -= len(self._held.popleft())
                if self._dropped_lines and self._held_bytes <= MOST_HELD_BYTES // 2:
                    self._hold(_notice(self._dropped_lines, as_json=self._is_json))
                    self._dropped_lines = 0
                self._changed.notify_all()

    def _write(self, data: bytes) -> None:
        with suppress(OSError):  # The reader has gone for good.
            while data:
                select.select([], [self._target], [])
                with suppress(BlockingIOError):
                    data = data[os.write(self._target, data) :]


def _notice(lines: int, *, as_json: bool) -> bytes:
    now, hint = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime()), "The log was not being read."
    if not as_json:
        return f'{now} WARNING log.dropped lines={lines} hint="{hint}"\n'.encode()
    fields = {"time": now, "level": "WARNING", "event": "log.dropped", "logger": "log_relay"}
    return json.dumps({**fields, "pid": os.getpid(), "lines": lines, "hint": hint}).encode() + b"\n"


def _answer_flushes(streams: list[_Stream]) -> None:
    with suppress(OSError):
        while os.read(0, 1):
            for stream in streams:
                stream.flush(_FLUSH_TIMEOUT)
            os.write(0, b"!")


def _main(descriptors: list[int]) -> None:
    # A service manager may signal every process. This one ends when the last writer has.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    streams = [_Stream(*pair) for pair in zip(descriptors[::2], descriptors[1::2], strict=True)]
    threading.Thread(target=_answer_flushes, args=[streams], daemon=True).start()
    for stream in streams:
        stream.taking.join()
    for stream in streams:
        stream.flush(_LAST_LINES_TIMEOUT)
    os._exit(0)


if __name__ == "__main__":
    _main([int(argument) for argument in sys.argv[1:]])

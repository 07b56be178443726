"""What a run has printed, as chunks to store: masked, and capped to its head and its tail."""

import re
import threading
from collections.abc import Iterable
from typing import NamedTuple

from health.redaction import MASK

_LARGEST_CHUNK = 16_000
# PostgreSQL stores neither of these in text.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Chunk(NamedTuple):
    position: int
    text: str


class Output:
    """Any thread may write. `limit` counts characters, and memory stays within it too."""

    def __init__(self, limit: int, secrets: Iterable[str] = ()) -> None:
        self.head = limit // 2
        self._tail = limit - self.head
        self._chunk = min(_LARGEST_CHUNK, max(limit // 20, 1))
        self._secrets = sorted(secrets, key=len, reverse=True)
        # Reentrant, since a job's own signal handler may print.
        self._lock = threading.RLock()
        self._raw: list[str] = []
        self._raw_length = 0
        self._chunks: list[Chunk] = []
        self._length = 0

    @property
    def is_blank(self) -> bool:
        with self._lock:
            return not (self._raw or self._length)

    def hide(self, secret: str) -> None:
        with self._lock:
            self._secrets = sorted({*self._secrets, secret, secret.strip()} - {""}, key=len, reverse=True)

    def write(self, text: str) -> None:
        with self._lock:
            self._raw.append(text)
            self._raw_length += len(text)
            if self._raw_length > 4 * _LARGEST_CHUNK:
                self._cut(last=False)

    def cleaned(self, text: str) -> str:
        """Safe to store and show."""
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return _UNSTORABLE.sub("\ufffd", text)

    def unstored(self, *, last: bool = False) -> list[Chunk]:
        """The same chunks until they are marked `stored`, so that storing them may be repeated."""
        with self._lock:
            if self._raw:
                self._cut(last=last)
            return list(self._chunks)

    def stored(self, chunks: list[Chunk]) -> None:
        with self._lock:
            self._chunks = [chunk for chunk in self._chunks if chunk.position > chunks[-1].position]

    @property
    def tail_start(self) -> int:
        """Chunks that begin from `head` up to here are to be dropped."""
        return self._length - self._tail

    def _cut(self, *, last: bool) -> None:
        text = self.cleaned("".join(self._raw))
        # What could be the start of a secret waits for the next write.
        held = 0 if last else max((_overlap(text, secret) for secret in self._secrets), default=0)
        text, rest = text[: len(text) - held], text[len(text) - held :]
        self._raw, self._raw_length = [rest] if rest else [], len(rest)
        start, end = self._length, self._length + len(text)
        self._length = end
        self._chunks = [c for c in self._chunks if c.position < self.head or c.position >= self.tail_start]
        for low, high in ((start, min(end, self.head)), (max(start, self.head, self.tail_start), end)):
            for position in range(low, high, self._chunk):
                self._chunks.append(
                    Chunk(position, text[position - start : min(position + self._chunk, high) - start])
                )


def _overlap(text: str, secret: str) -> int:
    """The length of the longest end of `text` that begins `secret`."""
    at = text.find(secret[0], max(len(text) - len(secret) + 1, 0))
    while at >= 0 and not secret.startswith(text[at:]):
        at = text.find(secret[0], at + 1)
    return len(text) - at if at >= 0 else 0

"""What a run has printed, as chunks to store: masked, and capped to its head and its tail."""

import re
import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple

from health.redaction import MASK, spellings_of

_LARGEST_CHUNK = 16_000
# PostgreSQL stores neither of these in text.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Chunk(NamedTuple):
    position: int
    text: str


class Report(NamedTuple):
    """New output and progress of a run, on their way to the database."""

    chunks: list[Chunk]
    # Earlier chunks that begin at these positions are now between the head and the tail, and are dropped.
    dropped: range
    progress: tuple[float, str] | None

    def followed_by(self, newer: "Report") -> "Report":
        kept = [chunk for chunk in self.chunks if chunk.position not in newer.dropped]
        return Report(kept + newer.chunks, newer.dropped, newer.progress or self.progress)

    def after(self, stored: "Report") -> "Report | None":
        """What is left of this one, which began as `stored`."""
        if self is stored:
            return None
        last = stored.chunks[-1].position if stored.chunks else -1
        return self._replace(chunks=[chunk for chunk in self.chunks if chunk.position > last])


class Output:
    """Any thread may write. `limit` counts characters, and memory stays within it too."""

    def __init__(self, limit: int, secrets: Iterable[str] = ()) -> None:
        self._head = limit // 2
        self._tail = limit - self._head
        self._chunk = min(_LARGEST_CHUNK, max(limit // 20, 1))
        self._secrets = frozenset(secrets)
        # Worked out at the first text to mask, since many runs print nothing.
        self._spellings: list[str] | None = None
        # Reentrant, since a job's own signal handler may print.
        self._lock = threading.RLock()
        self._raw: list[str] = []
        self._raw_length = 0
        self._chunks: list[Chunk] = []
        self._length = 0
        self._progress: tuple[float, str] | None = None
        # Lets text that is older, and still on its way, go first.
        self.before_each_write: Callable[[], None] | None = None

    def hide(self, secret: str) -> None:
        with self._lock:
            self._secrets = (self._secrets | {secret, secret.strip()}) - {""}
            self._spellings = None

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(sorted(self._secrets))

    def write(self, text: str) -> None:
        if before := self.before_each_write:
            before()
        with self._lock:
            self._raw.append(text)
            self._raw_length += len(text)
            if self._raw_length > 4 * _LARGEST_CHUNK:
                self._cut(last=False)

    def cleaned(self, text: str) -> str:
        """Safe to store and show."""
        for secret in self._to_mask():
            text = text.replace(secret, MASK)
        return _UNSTORABLE.sub("\ufffd", text)

    def cleaned_so_far(self, text: str) -> tuple[str, str]:
        """Of text that will go on: what is safe, and an end that could be the start of a secret."""
        held = ""
        for secret in self._to_mask():  # Longest first, so that masking a part of one cannot spoil the whole.
            text = text.replace(secret, MASK)
            safe = len(text) - _overlap(text, secret)
            text, held = text[:safe], text[safe:] + held
        return _UNSTORABLE.sub("\ufffd", text), held

    def progress(self, fraction: float, message: str) -> None:
        with self._lock:
            self._progress = (fraction, message)

    def take(self, *, last: bool = False) -> Report | None:
        """What is new since the last call, if anything is."""
        with self._lock:
            if self._raw:
                self._cut(last=last)
            chunks, progress, self._chunks, self._progress = self._chunks, self._progress, [], None
            if not (chunks or progress):
                return None
            return Report(chunks, self._middle, progress and (progress[0], self.cleaned(progress[1])[:500]))

    def _to_mask(self) -> list[str]:
        with self._lock:
            if self._spellings is None:
                spellings = {spelling for secret in self._secrets for spelling in spellings_of(secret)}
                self._spellings = sorted(spellings, key=len, reverse=True)
            return self._spellings

    @property
    def _middle(self) -> range:
        return range(self._head, self._length - self._tail)

    def _cut(self, *, last: bool) -> None:
        raw = "".join(self._raw)
        text, rest = (self.cleaned(raw), "") if last else self.cleaned_so_far(raw)
        self._raw, self._raw_length = [rest] if rest else [], len(rest)
        start, end = self._length, self._length + len(text)
        self._length = end
        self._chunks = [c for c in self._chunks if c.position not in self._middle]
        for low, high in ((start, min(end, self._head)), (max(start, self._head, self._middle.stop), end)):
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

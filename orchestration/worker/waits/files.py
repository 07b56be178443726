"""Looks for files on threads of its own, so that a slow file system holds up nothing else.

One thread does all the looking, and rests between looks. Another is added only while all are stuck.
"""

import heapq
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import NamedTuple

from orchestration.running.matched_files import Match, Search

LOOK_EVERY = 1.0
MOST_THREADS = 32
# A look that takes this long gets another thread beside it, and is reported after the second time.
STUCK_AFTER, SILENT_AFTER = 1.0, 5.0
# Repeated looks rest for this many times the processor time that they took: the dispatcher needs it.
_REST_FACTOR = 50
_SHORTEST_REST, _LONGEST_REST, _LONGEST_BETWEEN_LOOKS = 0.05, 0.5, 60.0
_AT_ONCE = 0.0


class Sighting(NamedTuple):
    """What the last look means for one execution."""

    paths: tuple[str, ...] = ()
    # They have been unchanged for as long as it asks.
    is_stable: bool = False
    # Why the folder cannot be read.
    error: str = ""
    # The look has not come back.
    is_silent: bool = False


@dataclass(eq=False)
class _Watch:
    """One search, shared by all executions that wait for it. Times are monotonic."""

    search: Search
    folder: str
    # Each execution's `stable_for`, by its id.
    waiters: dict[int, float] = field(default_factory=dict)
    matches: list[Match] = field(default_factory=list)
    unchanged_since: float = 0
    # None while it is being looked at.
    look_at: float | None = None


class FileFinder:
    def __init__(self, workers_folder: Path, on_news: Callable[[], None]) -> None:
        self._workers_folder = workers_folder
        self._on_news = on_news
        self._changed = threading.Condition()
        self._watches: dict[Search, _Watch] = {}
        self._watch_of: dict[int, _Watch] = {}
        # An entry counts only while its time is still its watch's `look_at`.
        self._turns: list[tuple[float, int, _Watch]] = []
        self._order = count()
        self._threads = 0
        self.is_stopped = False
        # The looks that are under way, by folder, each with the time at which it began.
        self._looking: dict[str, tuple[_Watch, float]] = {}
        self._rest_until = self._rest_owed = 0.0
        self._told: dict[int, Sighting] = {}
        self._news: dict[int, Sighting] = {}

    def watch(self, execution_id: int, search: Search, stable_for: float) -> None:
        with self._changed:
            watch = self._watches.get(search)
            if is_new := watch is None:
                watch = self._watches[search] = _Watch(search, search.folder)
            assert watch is not None
            watch.waiters[execution_id] = stable_for
            self._watch_of[execution_id] = watch
            if is_new or watch.look_at:
                self._plan(watch, _AT_ONCE)
                self._changed.notify()

    def forget(self, execution_id: int) -> None:
        with self._changed:
            self._told.pop(execution_id, None)
            self._news.pop(execution_id, None)
            if watch := self._watch_of.pop(execution_id, None):
                del watch.waiters[execution_id]
                if not watch.waiters:
                    del self._watches[watch.search]

    def take_news(self) -> dict[int, Sighting]:
        """What differs from the last that each execution was told. Call it often: it also adds threads."""
        with self._changed:
            now = time.monotonic()
            stuck = [began for _, began in self._looking.values() if now - began > STUCK_AFTER]
            if self._watches and len(stuck) == self._threads < MOST_THREADS:
                threading.Thread(target=self._keep_looking, name="files", daemon=True).start()
                self._threads += 1
            for watch, began in self._looking.values():
                if now - began > SILENT_AFTER:
                    self._tell(dict.fromkeys(watch.waiters, Sighting(is_silent=True)))
            news, self._news = self._news, {}
        return news

    def _keep_looking(self) -> None:
        cpu_before = time.thread_time()
        while watch := self._await_a_turn():
            with self._changed:
                # One that joins during the look must not be given a file that has gone since.
                waiters, is_first = dict(watch.waiters), watch.waiters.keys() - self._told.keys()
            began, matches, error = time.monotonic(), [], ""
            try:
                matches = watch.search.matches(self._workers_folder)
            except Exception as failure:
                error = getattr(failure, "strerror", None) or type(failure).__name__
            with self._changed:
                self._note(watch, waiters, matches, error, began)
                cpu_now = time.thread_time()
                self._rest(watch, 0 if is_first else cpu_now - cpu_before)
                cpu_before = cpu_now
                del self._looking[watch.folder]

    def _await_a_turn(self) -> _Watch | None:
        """None if this thread is no longer needed."""
        with self._changed:
            while self._watches and not self.is_stopped and self._threads - len(self._looking) == 1:
                now = time.monotonic()
                look_at, _, watch = self._turns[0] if self._turns else (now + LOOK_EVERY, 0, None)
                if look_at != _AT_ONCE and (wait := max(look_at, self._rest_until) - now) > 0:
                    self._changed.wait(wait)
                    continue
                heapq.heappop(self._turns)
                if watch is None or watch.look_at != look_at or not watch.waiters:
                    continue
                if watch.folder not in self._looking:
                    watch.look_at, self._looking[watch.folder] = None, (watch, now)
                    return watch
                if now - self._looking[watch.folder][1] > SILENT_AFTER:
                    self._tell(dict.fromkeys(watch.waiters, Sighting(is_silent=True)))
                self._plan(watch, now + LOOK_EVERY)
            self._threads -= 1
            return None

    def _note(
        self, watch: _Watch, waiters: dict[int, float], matches: list[Match], error: str, began: float
    ) -> None:
        """Stability goes by what was seen here. A file's own times are by another machine's clock."""
        if matches != watch.matches:
            watch.matches, watch.unchanged_since = matches, time.monotonic()
        paths, unchanged_for = tuple(one.path for one in matches), max(began - watch.unchanged_since, 0)
        self._tell(
            {
                key: Sighting(paths, bool(paths) and unchanged_for >= stable_for, error)
                for key, stable_for in waiters.items()
                if watch.waiters.get(key) == stable_for
            }
        )

    def _tell(self, sightings: dict[int, Sighting]) -> None:
        # Every row begins by saying that nothing is there.
        news = {key: one for key, one in sightings.items() if one != self._told.get(key, Sighting())}
        self._told |= sightings
        self._news |= news
        if any(one.is_stable for one in news.values()):
            self._on_news()

    def _rest(self, watch: _Watch, cpu_seconds: float) -> None:
        now, rest = time.monotonic(), cpu_seconds * _REST_FACTOR
        self._plan(watch, now + min(max(rest, LOOK_EVERY), _LONGEST_BETWEEN_LOOKS))
        self._rest_owed += rest
        if self._rest_owed >= _SHORTEST_REST:
            self._rest_until, self._rest_owed = now + min(self._rest_owed, _LONGEST_REST), 0

    def _plan(self, watch: _Watch, look_at: float) -> None:
        watch.look_at = look_at
        heapq.heappush(self._turns, (look_at, next(self._order), watch))

"""What an executor believes is waiting for it, so that it asks the database only where there may be work.

It is only a hint. A survey of the waiting rows, each second and after each wake, sets it right.
"""

import math
import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from orchestration.claiming import queries
from orchestration.claiming.gates.gate import Gate
from orchestration.running.run import Run
from orchestration.runtime import live_rows, sql
from orchestration.runtime.pacing import Pace
from orchestration.runtime.times import instant
from orchestration.scheduling.firing import LEAD

SURVEY_EVERY = 1.0
# At each survey, this many of the lines that look shut are tried anyway, in turn. A job may have been edited
# so that it no longer needs what its row is waiting for.
_SHUT_LINES_TRIED = 2
# A search that reads the whole backlog then rests for so many times as long as it took. Only a long backlog
# is worth the longer rest: on a busy machine, that could make a new row half a second late.
_LANE_REST, _SURVEY_REST, _LONGER_REST = 4, 10, 25
LONG_BACKLOG = 1000


class Room(NamedTuple):
    """How many runs could begin at once: in all, in the pool, and in the event loop."""

    total: int
    pool: int
    loop: int
    # Processes that the pool would add, if Python runs were waiting for them.
    growth: int = 0

    def fits(self, run: Run) -> bool:
        return bool(self.pool if run.needs_a_process else self.loop)

    def after(self, run: Run) -> "Room":
        """What is left once that run has its place."""
        total, in_pool = self.total - 1, run.needs_a_process
        return Room(total, min(self.pool - in_pool, total), min(self.loop - (not in_pool), total))


class Lane:
    """The rows that no gate holds, of the kinds that run in the pool or else in the event loop."""

    def __init__(self) -> None:
        self.may_have_rows = True
        # Finding that it has none means reading past all the rows of the other lane.
        self.pace = Pace(_LANE_REST, longest_rest=0.5)

    @property
    def is_worth_a_look(self) -> bool:
        return self.may_have_rows and self.pace.is_rested


class Backlog:
    def __init__(self, executor_id: int, gates: Sequence[Gate]) -> None:
        self._executor_id = executor_id
        self._gates = gates
        self.pool, self.loop = Lane(), Lane()
        # The lines in which rows are held, and those that may have opened, with the places freed in each.
        self._lines: set[str] = set()
        self.opened: dict[str, int] = {}
        # Opened lines in which only one lane's rows were tried, since the other had no room.
        self._half_tried: dict[str, bool] = {}
        # Companies at their limit. Their rows in semaphores' lines are passed over, or they would all be
        # moved to the company's line and back each time that a run ends.
        self.full_companies: set[int] = set()
        self._shut_in_turn: deque[str] = deque()
        self._survey_at = self._retry_shut_at = 0.0
        # When a row that is not due yet will be, by the monotonic clock: as the last survey found, and as a
        # wake since then suggests.
        self._next_due_at = self._guessed_due_at = math.inf
        self._survey_pace = Pace(_SURVEY_REST, longest_rest=SURVEY_EVERY)

    def lane_of(self, run: Run) -> Lane:
        return self.pool if run.needs_a_process else self.loop

    def woken(self) -> None:
        self.pool.may_have_rows = self.loop.may_have_rows = True
        self._survey_at = 0.0
        if not self._survey_pace.is_rested:  # The new rows may be due before a survey can tell when.
            self._guessed_due_at = min(self._guessed_due_at, time.monotonic() + LEAD)

    def note_the_time(self) -> None:
        now = time.monotonic()
        if now >= min(self._next_due_at, self._guessed_due_at):
            self._guessed_due_at = math.inf
            self.pool.may_have_rows = self.loop.may_have_rows = True
        if now >= self._next_due_at:  # The searches that found nothing came too early.
            self._next_due_at = math.inf
            self.pool.pace.rested_at = self.loop.pace.rested_at = now

    def held_in(self, line: str) -> None:
        self._lines.add(line)

    @property
    def has_lines(self) -> bool:
        return bool(self._lines)

    def has_rows_in(self, lines: Iterable[str]) -> bool:
        return self.has_lines and not self._lines.isdisjoint(lines)

    def reopen(self, lines: Iterable[str]) -> None:
        for line in self._lines.intersection(lines):
            self.opened[line] = self.opened.get(line, 0) + 1

    def shut(self, line: str, room: Room) -> None:
        """Nothing more can start in that line, of the kinds that have room."""
        self.opened.pop(line, None)
        if not (room.pool and room.loop):
            self._half_tried[line] = bool(room.loop)

    def note_room(self, room: Room) -> None:
        for line, pool_was_full in list(self._half_tried.items()):
            if room.pool if pool_was_full else room.loop:
                del self._half_tried[line]
                self.reopen([line])

    @property
    def wants_a_process(self) -> bool:
        return any(self._half_tried.values())

    def seconds_to_next_look(self) -> float:
        now = time.monotonic()
        resting = [lane.pace.rested_at for lane in (self.pool, self.loop) if lane.may_have_rows]
        survey_at = max(self._survey_at, self._survey_pace.rested_at)
        due_at = min(self._next_due_at, self._guessed_due_at)
        return max(min([survey_at, due_at, *(at for at in resting if at > now)]) - now, 0)

    def survey_if_due(self) -> bool:
        if time.monotonic() < self._survey_at or not self._survey_pace.is_rested:
            return False
        asked_at = time.monotonic()
        with self._survey_pace.timed(), sql.planned(one_statement=True):
            rows = live_rows.run(queries.SURVEY, executor=self._executor_id)
            surveyed_at = time.monotonic()
            self._lines = {row.line for row in rows if row.line}
            shut = {line for gate in self._gates for line in gate.still_shut(self._lines)}
        is_long = sum(row.waiting for row in rows) > LONG_BACKLOG
        self.pool.pace.factor = self.loop.pace.factor = _LONGER_REST if is_long else _LANE_REST
        self._survey_pace.factor = _LONGER_REST if is_long else _SURVEY_REST
        self.full_companies.clear()
        if any(row.has_due for row in rows if not row.line):
            self.pool.may_have_rows = self.loop.may_have_rows = True
        self.reopen(self._lines - shut)
        if shut and surveyed_at >= self._retry_shut_at:
            self._retry_shut_at = surveyed_at + SURVEY_EVERY
            self._shut_in_turn = self._shut_in_turn or deque(shut)
            self.reopen(
                self._shut_in_turn.pop() for _ in range(min(_SHUT_LINES_TRIED, len(self._shut_in_turn)))
            )
        delays = [(instant(row.next_due) - instant(row.now)).total_seconds() for row in rows if row.next_due]
        delay = min(delays, default=math.inf)
        # A claim takes at least as long to reach the database as the survey did.
        self._next_due_at, self._survey_at = asked_at + delay, surveyed_at + min(delay, SURVEY_EVERY)
        self._guessed_due_at = math.inf
        return True

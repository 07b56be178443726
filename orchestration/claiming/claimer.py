"""Makes an executor's waiting rows RUNNING, as many as can begin at once.

Rows about which no gate has anything to decide start together, in one transaction. The others are
judged by the gates one by one: see `judge`.
"""

import time
from collections.abc import Sequence
from typing import Any

from django.db import IntegrityError, OperationalError
from psycopg.errors import LockNotAvailable

from executors.presence import OwnBoot
from orchestration import transitions
from orchestration.claiming.backlog import Backlog, Lane, Room
from orchestration.claiming.gates import GATES
from orchestration.claiming.gates.gate import Gate
from orchestration.claiming.gates.overlap import lines_behind
from orchestration.claiming.gates.semaphores import lines_opened_by
from orchestration.claiming.judge import Judge
from orchestration.claiming.queries import CandidateQueries
from orchestration.claiming.semaphore_queue import Scope
from orchestration.running.run import RUN_COLUMNS, Run
from orchestration.runtime import live_rows, sql
from orchestration.runtime.times import instant

# The most rows that are judged one by one before the next company has its turn.
_MOST_JUDGED_IN_A_ROW = 64
# A row is passed over for this long when its gates need a lock that someone else keeps.
_PASS_OVER_FOR = 2.0


class LockedOut(OperationalError):
    """A row's gates need a lock that someone else keeps. The transaction is lost, and the row passed over."""


class Claimer:
    def __init__(self, boot: OwnBoot, gates: Sequence[Gate] = GATES) -> None:
        self._boot = boot
        self._gates = gates
        self._queries = CandidateQueries(gates)
        self.backlog = Backlog(boot.executor_id, gates)
        self._last_company = 0
        self._to_judge: dict[int, Run] = {}
        self._last_batch_was_usual = True
        # By whether the pool and the event loop have room.
        self._lines_go_first: dict[tuple[bool, bool], bool] = {}
        # The lane whose rows filled the last batch and had no place. The next batch looks past them.
        self._crowding: Lane | None = None
        self._passed_over: dict[int, float] = {}
        # Python runs that the last claim found waiting for a process.
        self.processes_wanted = 0
        # The rows that have begun their `wait_for`, until the dispatcher takes them.
        self.began_waiting: list[int] = []

    def claim(self, room: Room) -> list[Run] | None:
        """One transaction. Gives the runs that it started, or None if there was nowhere to look."""
        try:
            return self._claim(room)
        except (IntegrityError, LockedOut):  # If the index held non-overlap, the next look sees who won.
            return []

    def is_waiting_for(self, runs: Sequence[Run]) -> bool:
        """Whether rows of this executor seem to wait for the places or the gates that those runs hold."""
        lanes = {self.backlog.lane_of(run) for run in runs}
        return any(lane.is_worth_a_look for lane in lanes) or self.backlog.has_rows_in(
            line for run in runs for line in _lines_of(run)
        )

    def claim_freed_places(self, room: Room) -> list[Run]:
        """Within the transaction that has `released` them. After any error, that must be rolled back."""
        return self._claim(room) or []

    def released(self, run: Run) -> None:
        """The run's row is closed, so what waits for its gates may go on."""
        if self.backlog.has_lines:
            self.backlog.reopen(_lines_of(run))
        self.backlog.full_companies.discard(run.company_id)
        if run.parent_id:  # Its whole run may have ended with it.
            self.backlog.woken()

    def _claim(self, room: Room) -> list[Run] | None:
        self.processes_wanted = 0
        if not room.total:
            return None
        self.backlog.note_room(room)
        self.processes_wanted = int(self.backlog.wants_a_process)
        # Lines that have opened and new rows take turns, so that neither starves the other. A turn while the
        # pool is full does not count as one at a free process, and likewise for the event loop.
        sources, places = [self._claim_from_a_line, self._claim_new_rows], (room.pool > 0, room.loop > 0)
        for source in sources if self._lines_go_first.get(places, True) else reversed(sources):
            if (runs := source(room)) is not None:
                self._lines_go_first[places] = source != self._claim_from_a_line
                return runs
        return None

    def _claim_new_rows(self, room: Room) -> list[Run] | None:
        self._to_judge = {key: run for key, run in self._to_judge.items() if room.fits(run)}
        if not self._to_judge:
            return self._claim_a_batch(room)
        return self._judge_rows(self._queries.by_id, room, ids=sql.numbers(self._to_judge))

    def _claim_from_a_line(self, room: Room) -> list[Run] | None:
        if not (self.backlog.opened and (room.pool or room.loop)):
            return None
        line = next(iter(self.backlog.opened))
        limit = min(self.backlog.opened.pop(line), _MOST_JUDGED_IN_A_ROW)
        self.backlog.opened[line] = limit * 2  # To the back of the turns, in case it stays open.
        kind, _, subject = line.partition(":")
        return self._judge_rows(
            self._queries.head_of(line),
            room,
            line=line,
            subject=int(subject) if subject.isdecimal() else 0,
            # After one row, it is the next company's turn.
            limit=1 if kind == Scope.SHARED else limit,
            full=sql.numbers(self.backlog.full_companies),
        )

    def _claim_a_batch(self, room: Room) -> list[Run] | None:
        pool, loop = self.backlog.pool, self.backlog.loop
        sought = {pool: room.pool + room.growth, loop: room.loop}
        sought = {lane: count for lane, count in sought.items() if count and lane.is_worth_a_look}
        if len(sought) > 1 and self._crowding:
            del sought[self._crowding]
        if not sought:
            return None
        limit = min(max(sought.values()), room.total)
        lanes = {"pool": pool in sought, "loop": loop in sought}
        with sql.planned():
            began = time.monotonic()
            rows = self._lock_a_batch(line="", company=self._last_company, limit=limit, **lanes)
            search_time = time.monotonic() - began
            clear, gated, left = _share_out(rows, room)
            runs = transitions.start(clear, self._boot)
        gated.sort(key=self._turn_of)
        self._to_judge = {run.id: run for run in gated[:_MOST_JUDGED_IN_A_ROW]}
        self.processes_wanted += _processes_for(rows, left)
        if served := [*clear, *gated[:_MOST_JUDGED_IN_A_ROW]]:
            self._last_company = max(served, key=self._turn_of).company_id
        crowded_out = left and len(sought) > 1 and len(rows) == limit
        self._crowding = self.backlog.lane_of(left[0]) if crowded_out else None
        if len(rows) < limit:
            for lane in sought.keys() - set(map(self.backlog.lane_of, (*gated, *left))):
                lane.may_have_rows = False
                lane.pace.rest_after(search_time)
        return runs

    def _lock_a_batch(self, **search: Any) -> list[Any]:
        if self._last_batch_was_usual:
            rows = self._lock(self._queries.usual_batch, **search)
            if all(row.is_usual for row in rows):
                return rows
        if rows := self._lock(self._queries.batch, **search):
            self._last_batch_was_usual = all(row.is_usual for row in rows)
        return rows

    def _turn_of(self, run: Run) -> tuple[bool, int]:
        return run.company_id <= self._last_company, run.company_id

    def _judge_rows(self, query: str, room: Room, **search: Any) -> list[Run]:
        line, judge = search.get("line"), Judge(self._boot, self._gates, self.backlog, room)
        try:
            with sql.planned():
                rows = self._lock(query, pool=bool(room.pool), loop=bool(room.loop), **search)
                if len(rows) > 1:  # Company by company as the batch had them, and the oldest first.
                    turns = {run.company_id: place for place, run in enumerate(self._to_judge.values())}
                    rows.sort(key=lambda row: (turns.get(row.company_id, 0), instant(row.due_text), row.id))
                judge.judge(rows)
        except OperationalError as error:
            if not (judge.judged and isinstance(error.__cause__, LockNotAvailable)):
                raise
            self._passed_over[judge.judged[-1]] = time.monotonic() + _PASS_OVER_FOR
            if line:
                self.backlog.shut(line, room)
            else:
                self._to_judge = {}
            raise LockedOut from error
        self.began_waiting += judge.began_waiting
        if not line:
            left = {row.id for row in rows}.difference(judge.judged)
            self._to_judge = {key: run for key, run in self._to_judge.items() if key in left}
        elif not rows:
            self.backlog.shut(line, room)
        return judge.started

    def _lock(self, query: str, **search: Any) -> list[Any]:
        now = time.monotonic()
        self._passed_over = {key: until for key, until in self._passed_over.items() if until > now}
        own: dict[str, Any] = {"executor": self._boot.executor_id, "boot": self._boot.id}
        return live_rows.run(query, passed=sql.numbers(self._passed_over), **own, **search)


def _lines_of(run: Run) -> list[str]:
    return [*lines_behind(run), *lines_opened_by(run)]


def _share_out(rows: Sequence[Any], room: Room) -> tuple[list[Run], list[Run], list[Run]]:
    """Those that start now, those that have a place but must be judged, and those that have no place."""
    clear: list[Run] = []
    gated: list[Run] = []
    left = []
    for row in rows:
        run = Run(*row[:RUN_COLUMNS])
        if room.fits(run):
            (clear if row.nothing_to_decide else gated).append(run)
            room = room.after(run)
        else:
            left.append(run)
    return clear, gated, left


def _processes_for(rows: Sequence[Any], left: Sequence[Run]) -> int:
    """Rows that are still to be judged count as one, since their gates may let none of them through."""
    waiting = {run.id for run in left if run.needs_a_process}
    clear = sum(bool(row.nothing_to_decide) for row in rows if row.id in waiting)
    return clear + (clear < len(waiting))

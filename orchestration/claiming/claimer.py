"""Makes an executor's waiting rows RUNNING, as many as can begin at once.

Rows about which no gate has anything to decide start together, in one transaction. Each of the others is
judged by the gates in a transaction of its own.
"""

import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from django.db import IntegrityError, OperationalError
from psycopg.errors import LockNotAvailable

from executors.presence import OwnBoot
from orchestration import transitions
from orchestration.claiming.backlog import Backlog, Room
from orchestration.claiming.gates import GATES
from orchestration.claiming.gates.gate import Admit, Candidate, Gate, Wait
from orchestration.claiming.gates.overlap import job_line
from orchestration.claiming.gates.semaphores import semaphore_line
from orchestration.claiming.queries import RUN_COLUMNS, CandidateQueries
from orchestration.running.run import Run
from orchestration.runtime import sql
from orchestration.states import Outcome, Reason

# The most rows that are judged one by one before the next company has its turn.
_MOST_JUDGED_IN_A_ROW = 16
# A row is passed over for this long when its gates need a lock that someone else keeps.
_PASS_OVER_FOR = 2.0


class Claimer:
    def __init__(self, boot: OwnBoot, gates: Sequence[Gate] = GATES) -> None:
        self._boot = boot
        self._gates = gates
        self._queries = CandidateQueries(gates)
        self.backlog = Backlog(boot.executor_id, gates)
        self._last_company = 0
        self._to_judge: deque[Run] = deque()
        self._lines_go_first = True
        self._passed_over: dict[int, float] = {}
        # Python runs that the last claim found waiting for a process.
        self.processes_wanted = 0

    def claim(self, room: Room) -> list[Run] | None:
        """One transaction. Gives the runs that it started, or None if there was nowhere to look."""
        self.processes_wanted = 0
        if not room.total:
            return None
        self.backlog.note_room(room)
        self.processes_wanted = int(self.backlog.wants_a_process)
        # Lines that have opened and new rows take turns, so that neither starves the other.
        sources = [self._claim_from_a_line, self._claim_new_rows]
        for source in sources if self._lines_go_first else reversed(sources):
            try:
                runs = source(room)
            except IntegrityError:  # The index held non-overlap. The next look sees who won.
                return []
            if runs is not None:
                self._lines_go_first = source != self._claim_from_a_line
                return runs
        return None

    def released(self, run: Run) -> None:
        """The run's row is closed, so what waits for its gates may go on."""
        self.backlog.reopen([job_line(run.job_id), *map(semaphore_line, run.held)])

    def _claim_new_rows(self, room: Room) -> list[Run] | None:
        while self._to_judge:
            run = self._to_judge.popleft()
            if room.pool if run.needs_a_process else room.loop:
                return self._judge_one(self._queries.by_id, room, id=run.id)
        return self._claim_a_batch(room)

    def _claim_from_a_line(self, room: Room) -> list[Run] | None:
        if not (self.backlog.opened and (room.pool or room.loop)):
            return None
        line = next(iter(self.backlog.opened))
        self.backlog.opened[line] = self.backlog.opened.pop(line)  # It goes to the back of the turns.
        lanes = {"pool": bool(room.pool), "loop": bool(room.loop)}
        return self._judge_one(self._queries.head_of_line, room, line=line, limit=1, **lanes)

    def _claim_a_batch(self, room: Room) -> list[Run] | None:
        pool, loop = self.backlog.pool, self.backlog.loop
        sought = {pool: room.pool + room.growth, loop: room.loop}
        sought = {lane: count for lane, count in sought.items() if count and lane.is_worth_a_look}
        if not sought:
            return None
        limit = min(max(sought.values()), room.total)
        lanes = {"pool": pool in sought, "loop": loop in sought}
        with sql.planned():
            began = time.monotonic()
            rows = self._lock(self._queries.batch, line="", company=self._last_company, limit=limit, **lanes)
            search_time = time.monotonic() - began
            clear, gated, left = _share_out(rows, room)
            runs = transitions.start(clear, self._boot)
        self._to_judge.extend(gated[:_MOST_JUDGED_IN_A_ROW])
        self.processes_wanted += _processes_for(rows, left)
        if served := [*clear, *gated[:_MOST_JUDGED_IN_A_ROW]]:
            self._last_company = max(served, key=self._turn_of).company_id
        if len(rows) < limit:
            for lane in sought.keys() - {pool if run.needs_a_process else loop for run in (*gated, *left)}:
                lane.may_have_rows = False
                lane.pace.rest_after(search_time)
        return runs

    def _turn_of(self, run: Run) -> tuple[bool, int]:
        return run.company_id <= self._last_company, run.company_id

    def _judge_one(self, query: str, room: Room, **search: Any) -> list[Run]:
        rows = []
        try:
            with sql.planned():
                if rows := self._lock(query, **search):
                    return self._judge(Candidate(Run(*rows[0][:RUN_COLUMNS]), rows[0], self._boot), room)
        except OperationalError as error:
            if not (rows and isinstance(error.__cause__, LockNotAvailable)):
                raise
            self._passed_over[rows[0].id] = time.monotonic() + _PASS_OVER_FOR
        if "line" in search:
            self.backlog.shut(search["line"], room)
        return []

    def _judge(self, candidate: Candidate, room: Room) -> list[Run]:
        admissions: list[Admit] = []
        for gate in self._gates:
            verdict = gate.verdict(candidate)
            if isinstance(verdict, Outcome):
                transitions.reject([candidate.run.id], verdict)
                return []
            if isinstance(verdict, Wait):
                self._hold(candidate, verdict, room)
                return []
            admissions.append(verdict)
        held = tuple(key for admission in admissions for key in admission.holds)
        runs = transitions.start([candidate.run], self._boot, held)
        for admission in admissions:
            if admission.on_start:
                admission.on_start()
            for line in admission.shuts:
                self.backlog.opened.pop(line, None)
        return runs

    def _hold(self, candidate: Candidate, wait: Wait, room: Room) -> None:
        for execution_id in wait.replacing:
            transitions.request_stop(execution_id, Reason.REPLACED, {"execution": candidate.run.id})
        self.backlog.held_in(wait.gate)
        if candidate.facts.gate == wait.gate:
            self.backlog.shut(wait.gate, room)
            return
        rows = {candidate.run.id, *wait.behind()}
        transitions.hold(rows, wait.gate, wait.reason, wait.values, asked_for=wait.asked_for)
        self._to_judge = deque(run for run in self._to_judge if run.id not in rows)

    def _lock(self, query: str, **search: Any) -> list[Any]:
        now = time.monotonic()
        self._passed_over = {key: until for key, until in self._passed_over.items() if until > now}
        own: dict[str, Any] = {"executor": self._boot.executor_id, "boot": self._boot.id}
        return sql.run(query, passed=sql.numbers(self._passed_over), **own, **search)


def _share_out(rows: Sequence[Any], room: Room) -> tuple[list[Run], list[Run], list[Run]]:
    """Those that start now, those that have a place but must be judged, and those that have no place."""
    free = {True: room.pool, False: room.loop}
    clear, gated, left = [], [], []
    for row in rows:
        run = Run(*row[:RUN_COLUMNS])
        free[run.needs_a_process] -= 1
        if free[run.needs_a_process] < 0:
            left.append(run)
        elif row.nothing_to_decide:
            clear.append(run)
        else:
            gated.append(run)
    return clear, gated, left


def _processes_for(rows: Sequence[Any], left: Sequence[Run]) -> int:
    """Rows that are still to be judged count as one, since their gates may let none of them through."""
    waiting = {run.id for run in left if run.needs_a_process}
    clear = sum(bool(row.nothing_to_decide) for row in rows if row.id in waiting)
    return clear + (clear < len(waiting))

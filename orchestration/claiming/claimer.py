"""Makes an executor's waiting rows RUNNING, as many as can begin at once.

Rows about which no gate has anything to decide start together, in one transaction. The others are
judged by the gates one by one.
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
from orchestration.claiming.gates.gate import Admit, BeginWait, Candidate, Gate, Wait
from orchestration.claiming.gates.overlap import job_line
from orchestration.claiming.gates.semaphores import semaphore_line
from orchestration.claiming.queries import CandidateQueries
from orchestration.completion import steps
from orchestration.running.run import RUN_COLUMNS, Run
from orchestration.runtime import live_rows, sql
from orchestration.states import Outcome
from triggers.models import Kind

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
        self._to_judge: dict[int, Run] = {}
        self._lines_go_first = True
        # The lane whose rows filled the last batch and had no place. The next batch looks past them.
        self._crowding: Lane | None = None
        self._passed_over: dict[int, float] = {}
        # Python runs that the last claim found waiting for a process.
        self.processes_wanted = 0
        # The rows that have begun their `wait_for`, until the dispatcher takes them.
        self.began_waiting: list[int] = []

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
        if run.parent_id:  # Its whole run may have ended with it.
            self.backlog.woken()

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
        lanes = {"pool": bool(room.pool), "loop": bool(room.loop)}
        return self._judge_rows(self._queries.head_of_line, room, line=line, limit=limit, **lanes)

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
            rows = self._lock(self._queries.batch, line="", company=self._last_company, limit=limit, **lanes)
            search_time = time.monotonic() - began
            clear, gated, left = _share_out(rows, room)
            runs = transitions.start(clear, self._boot)
        self._to_judge = {run.id: run for run in gated[:_MOST_JUDGED_IN_A_ROW]}
        self.processes_wanted += _processes_for(rows, left)
        if served := [*clear, *gated[:_MOST_JUDGED_IN_A_ROW]]:
            self._last_company = max(served, key=self._turn_of).company_id
        crowded_out = left and len(sought) > 1 and len(rows) == limit
        self._crowding = (pool if left[0].needs_a_process else loop) if crowded_out else None
        if len(rows) < limit:
            for lane in sought.keys() - {pool if run.needs_a_process else loop for run in (*gated, *left)}:
                lane.may_have_rows = False
                lane.pace.rest_after(search_time)
        return runs

    def _turn_of(self, run: Run) -> tuple[bool, int]:
        return run.company_id <= self._last_company, run.company_id

    def _judge_rows(self, query: str, room: Room, **search: Any) -> list[Run]:
        """The first of those that the query finds, and the next ones as long as they need the same locks."""
        line, judged, runs = search.get("line"), list[Candidate](), []
        try:
            with sql.planned():
                rows = self._lock(query, **search)
                for row in rows:
                    candidate = Candidate(Run(*row[:RUN_COLUMNS]), row, self._boot)
                    if judged and not (room.fits(candidate.run) and self._share_locks(judged[0], candidate)):
                        break
                    judged.append(candidate)
                    started, goes_on = self._judge(candidate, room)
                    if started:
                        runs.append(started)
                        room = room.after(started)
                    if not goes_on:
                        break
        except OperationalError as error:
            if not (judged and isinstance(error.__cause__, LockNotAvailable)):
                raise
            self._passed_over[judged[-1].run.id] = time.monotonic() + _PASS_OVER_FOR
            rows, runs = [], []
        if not line:
            left = {row.id for row in rows} - {candidate.run.id for candidate in judged}
            self._to_judge = {key: run for key, run in self._to_judge.items() if key in left}
        elif not rows:
            self.backlog.shut(line, room)
        return runs

    def _share_locks(self, one: Candidate, other: Candidate) -> bool:
        """Taking further locks in the same transaction could deadlock with another executor."""
        return all(gate.locks(one) == gate.locks(other) for gate in self._gates)

    def _judge(self, candidate: Candidate, room: Room) -> tuple[Run | None, bool]:
        """Gives the run if a runner must start it, and whether the rows behind it are worth judging now."""
        admissions: list[Admit] = []
        for gate in self._gates:
            verdict = gate.verdict(candidate)
            if isinstance(verdict, Outcome):
                transitions.reject([candidate.run.id], verdict)
                return None, True
            if isinstance(verdict, BeginWait):
                transitions.begin_wait(candidate.run.id, *verdict)
                self.began_waiting.append(candidate.run.id)
                return None, True
            if isinstance(verdict, Wait):
                self._hold(candidate, verdict, room)
                return None, False
            admissions.append(verdict)
        held = tuple(key for admission in admissions for key in admission.holds)
        [run] = transitions.start([candidate.run], self._boot, held)
        shut = [line for admission in admissions for line in admission.shuts]
        for line in shut:
            self.backlog.opened.pop(line, None)
        for admission in admissions:
            if admission.on_start:
                admission.on_start()
            run = run._replace(**admission.hands_over)
        if run.kind == Kind.STEPS:
            steps.begin(run)
        return None if run.kind == Kind.STEPS else run, candidate.facts.gate not in shut

    def _hold(self, candidate: Candidate, wait: Wait, room: Room) -> None:
        self.backlog.held_in(wait.gate)
        if candidate.facts.gate == wait.gate:
            self.backlog.shut(wait.gate, room)
        else:
            self._join_line(candidate, wait)
        if wait.replacing and transitions.replace(wait.replacing, by=candidate.run.id):
            self.backlog.reopen([wait.gate])

    def _join_line(self, candidate: Candidate, wait: Wait) -> None:
        rows = {candidate.run.id, *wait.behind()}
        transitions.hold(rows, wait.gate, wait.reason, wait.values, asked_for=wait.asked_for)
        if wait.on_wait:
            wait.on_wait(rows)

    def _lock(self, query: str, **search: Any) -> list[Any]:
        now = time.monotonic()
        self._passed_over = {key: until for key, until in self._passed_over.items() if until > now}
        own: dict[str, Any] = {"executor": self._boot.executor_id, "boot": self._boot.id}
        return live_rows.run(query, passed=sql.numbers(self._passed_over), **own, **search)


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

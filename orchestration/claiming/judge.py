"""Takes the locked rows of one transaction through the gates. Those admitted in a row share one UPDATE."""

from collections.abc import Sequence
from typing import Any

from executors.presence import OwnBoot
from orchestration import transitions
from orchestration.claiming.backlog import Backlog, Room
from orchestration.claiming.gates.gate import Admit, Batch, BeginWait, Candidate, Gate, Wait
from orchestration.completion import steps
from orchestration.running.run import RUN_COLUMNS, Run
from orchestration.states import Outcome
from triggers.models import Kind


class Judge:
    def __init__(self, boot: OwnBoot, gates: Sequence[Gate], backlog: Backlog, room: Room) -> None:
        self._boot = boot
        self._gates = gates
        self._backlog = backlog
        self._room = room
        self._batch = Batch()
        # Those that have passed every gate, and are not RUNNING yet.
        self._admitted: list[tuple[Run, list[Admit]]] = []
        # The ids of the rows that it has looked at, and of those among them that have begun their `wait_for`.
        self.judged: list[int] = []
        self.began_waiting: list[int] = []
        # The runs that a runner must start.
        self.started: list[Run] = []

    def judge(self, rows: Sequence[Any]) -> None:
        """The first row, and the next ones for as long as they have room and need the same locks."""
        candidates = [Candidate(Run(*row[:RUN_COLUMNS]), row, self._boot, self._batch) for row in rows]
        runs = [candidate.run for candidate in candidates]
        for index, candidate in enumerate(candidates):
            if index and not (self._room.fits(candidate.run) and self._share_locks(candidates[0], candidate)):
                break
            self.judged.append(candidate.run.id)
            self._batch.runs = runs[index:]
            if not self._judge(candidate):
                break
        self._start_admitted()

    def _share_locks(self, one: Candidate, other: Candidate) -> bool:
        """Taking further locks in the same transaction could deadlock with another executor."""
        return all(gate.locks(one) == gate.locks(other) for gate in self._gates)

    def _judge(self, candidate: Candidate) -> bool:
        """Says whether the rows behind it are worth judging now."""
        run = candidate.run
        if run.exclusive and any(other.job_id == run.job_id for other, _ in self._admitted):
            self._start_admitted()
        verdict = self._verdict(candidate)
        if self._admitted and not isinstance(verdict, list):
            # No row is turned away on what was read before the others had started.
            self._start_admitted()
            verdict = self._verdict(candidate)
        if isinstance(verdict, list):
            return self._admit(candidate, verdict)
        self._batch.notes.clear()
        if isinstance(verdict, Outcome):
            transitions.reject([run.id], verdict)
        elif isinstance(verdict, BeginWait):
            transitions.begin_wait(run.id, *verdict)
            self.began_waiting.append(run.id)
        else:
            self._hold(candidate, verdict)
        return not isinstance(verdict, Wait)

    def _verdict(self, candidate: Candidate) -> list[Admit] | Wait | BeginWait | Outcome:
        admissions = []
        for gate in self._gates:
            verdict = gate.verdict(candidate)
            if not isinstance(verdict, Admit):
                return verdict
            admissions.append(verdict)
        return admissions

    def _admit(self, candidate: Candidate, admissions: list[Admit]) -> bool:
        run = candidate.run
        self._admitted.append((run, admissions))
        if run.kind != Kind.STEPS:
            self._room = self._room.after(run)
        if run.kind == Kind.STEPS or any(admission.on_start for admission in admissions):
            self._start_admitted()  # What comes of this start may bear on the next row.
        shut = [line for admission in admissions for line in admission.shuts]
        for line in shut:
            self._backlog.opened.pop(line, None)
        self._backlog.reopen(line for admission in admissions for line in admission.opens)
        return candidate.facts.gate not in shut

    def _start_admitted(self) -> None:
        admitted, self._admitted = self._admitted, []
        if not admitted:
            return
        self._batch.notes.clear()
        admissions = {run.id: own for run, own in admitted}
        # They need the same locks, and so hold the same semaphores.
        held = tuple(sorted(key for admission in admitted[0][1] for key in admission.holds))
        for run in transitions.start([run for run, _ in admitted], self._boot, held):
            handed_over: dict[str, Any] = {}
            for admission in admissions[run.id]:
                if admission.on_start:
                    admission.on_start()
                handed_over |= admission.hands_over
            if run.kind == Kind.STEPS:
                steps.begin(run)
            else:
                self.started.append(run._replace(**handed_over) if handed_over else run)

    def _hold(self, candidate: Candidate, wait: Wait) -> None:
        self._backlog.held_in(wait.gate)
        if candidate.facts.gate == wait.gate:
            self._backlog.shut(wait.gate, self._room)
        else:
            rows = {candidate.run.id, *wait.behind()}
            transitions.hold(rows, wait.gate, wait.reason, wait.values, asked_for=wait.asked_for)
            if wait.on_wait:
                wait.on_wait(rows)
            if wait.whole_company and candidate.facts.gate:
                self._backlog.full_companies.add(candidate.run.company_id)
        if wait.replacing and transitions.replace(wait.replacing, by=candidate.run.id):
            self._backlog.reopen([wait.gate])

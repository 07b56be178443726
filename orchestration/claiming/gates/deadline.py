"""A row must not start past its start deadline, nor late if its misfire policy drops it."""

from orchestration.claiming.gates.gate import Admit, Candidate, Gate, Verdict
from orchestration.scheduling.overdue import OVERDUE, delays
from orchestration.states import Outcome, Reason, Status


class DeadlineGate(Gate):
    nothing_to_decide = f"{OVERDUE} = ''"
    facts = {"overdue": OVERDUE}

    def verdict(self, candidate: Candidate) -> Verdict:
        overdue, key = candidate.facts.overdue, candidate.run.id
        return Outcome(Status.SKIPPED, Reason(overdue), delays([key])[key]) if overdue else Admit()

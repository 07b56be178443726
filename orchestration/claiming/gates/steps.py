"""A step starts only with its inputs at hand. A run of steps stays out of the batch: it needs no runner."""

from executors.errors import Refused
from orchestration.claiming.gates.gate import Admit, Candidate, Gate, Verdict
from orchestration.completion import step_inputs
from orchestration.runtime.sql import either
from orchestration.states import Outcome, Reason, Status, error_values

_HAS_INPUTS = either("j.step -> 'has_inputs' = 'true'", "json_extract(j.step, '$.has_inputs')")


class StepsGate(Gate):
    nothing_to_decide = f"NOT COALESCE(j.kind = 'steps' OR {_HAS_INPUTS}, FALSE)"
    facts = {"has_inputs": _HAS_INPUTS}

    def verdict(self, candidate: Candidate) -> Verdict:
        if not candidate.facts.has_inputs:
            return Admit()
        try:
            return Admit(hands_over=step_inputs.filled_in(candidate.run))
        except Refused as error:
            return Outcome(Status.FAIL, Reason.COULD_NOT_START, error_values(str(error)))

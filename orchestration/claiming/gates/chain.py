"""Holds nothing back: when a job with `after` starts, the successes counted towards it are forgotten."""

from functools import partial

from orchestration.claiming.gates.gate import Admit, Candidate, Gate, Verdict
from orchestration.completion import chains

_COUNTED = "(SELECT MAX(succeeded_execution_id) FROM triggers_link WHERE job_id = e.job_id)"


class ChainGate(Gate):
    nothing_to_decide = f"{_COUNTED} IS NULL"
    facts = {"counted_success": _COUNTED}

    def verdict(self, candidate: Candidate) -> Verdict:
        if candidate.facts.counted_success is None:
            return Admit()
        return Admit(on_start=partial(chains.count_afresh, candidate.run.job_id, candidate.facts.cause))

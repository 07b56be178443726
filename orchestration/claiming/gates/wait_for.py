"""A job's `wait_for`: a row leaves its executor's lines until its file is there, or the like."""

import json

from orchestration.claiming.gates.gate import Admit, BeginWait, Candidate, Gate, Verdict
from orchestration.scheduling import waits
from orchestration.states import APPROVED


class WaitForGate(Gate):
    nothing_to_decide = "j.wait_for IS NULL"
    facts = {"wait_for": "j.wait_for", "waited_for_the_same": "e.wait_for = j.wait_for"}

    def verdict(self, candidate: Candidate) -> Verdict:
        if (written := candidate.facts.wait_for) is None:
            return Admit()
        wait_for, state = json.loads(written), candidate.run.wait_state
        if "approval" in wait_for:
            is_over = (state.get("decision"), state.get("role")) == (APPROVED, wait_for["approval"])
        elif "kept" in state:
            is_over = state["kept"] == wait_for
        else:  # What another executor found says nothing of this one.
            is_over = (
                candidate.facts.waited_for_the_same and state.get("ended_on") == candidate.boot.executor_id
            )
        return Admit() if is_over else BeginWait(written, *waits.beginning(wait_for))

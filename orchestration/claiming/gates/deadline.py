"""A row must not start past its start deadline, nor late if its misfire policy drops it."""

from orchestration.claiming.gates.gate import Admit, Candidate, Gate, Verdict
from orchestration.runtime.sql import NOW
from orchestration.states import Outcome, Reason, Status

# The reason why the waiting row `e` must not start any more, or ''.
OVERDUE = f"""
CASE WHEN e.expires_at <= {NOW} THEN 'start_deadline'
     WHEN e.late_at IS NULL OR e.late_at > {NOW} THEN ''
     WHEN (SELECT misfire FROM triggers_trigger WHERE id = e.trigger_id) = 'skip' THEN 'missed'
     WHEN (SELECT 1 FROM orchestration_execution newer
           WHERE newer.trigger_id = e.trigger_id AND newer.scheduled_at > e.scheduled_at
             AND newer.status <> 'SKIPPED'
           ORDER BY newer.scheduled_at LIMIT 1) = 1 THEN 'superseded'
     ELSE '' END
"""


class DeadlineGate(Gate):
    nothing_to_decide = f"{OVERDUE} = ''"
    facts = {"overdue": OVERDUE}

    def verdict(self, candidate: Candidate) -> Verdict:
        overdue = candidate.facts.overdue
        return Outcome(Status.SKIPPED, Reason(overdue)) if overdue else Admit()

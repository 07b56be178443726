"""There must be something to run: the job, and for Python code a handler that its company may use."""

from orchestration.claiming.gates.gate import Admit, Candidate, Gate, Verdict
from orchestration.runtime.sql import either
from orchestration.states import OTHER_COMPANY, Outcome, Reason, Status

# What `handler_access.report` gave when the executor started.
_HANDLERS = "(SELECT handlers FROM executors_executor WHERE id = %(executor)s)"
_IS_OFFERED = either(
    f"{_HANDLERS} -> j.kind ? j.target",
    f"j.target IN (SELECT value FROM json_each({_HANDLERS}, '$.' || j.kind))",
)
_OWNER = either(
    f"{_HANDLERS} -> 'owners' ->> j.target",
    f"(SELECT value FROM json_each({_HANDLERS}, '$.owners') WHERE key = j.target)",
)
_HAS_HANDLER = f"""
j.kind IN ('command', 'http', 'steps')
OR {_IS_OFFERED} AND (j.kind = 'task' OR {_OWNER} IS NULL
                      OR {_OWNER} = (SELECT slug FROM executors_company WHERE id = e.company_id))
"""


class JobExistsGate(Gate):
    nothing_to_decide = "j.id IS NOT NULL"

    def verdict(self, candidate: Candidate) -> Verdict:
        return Admit() if candidate.run.kind else Outcome(Status.NO_JOBINFO, Reason.JOB_DELETED)


class HandlerGate(Gate):
    nothing_to_decide = f"j.id IS NULL OR {_HAS_HANDLER}"
    facts = {"has_handler": _HAS_HANDLER, "is_offered": _IS_OFFERED}

    def verdict(self, candidate: Candidate) -> Verdict:
        if candidate.facts.has_handler:
            return Admit()
        values = {"executor": candidate.boot.name, "handler": candidate.run.target}
        if candidate.facts.is_offered:
            values["cause"] = OTHER_COMPANY
        return Outcome(Status.NO_JOBINFO, Reason.NO_HANDLER, values)

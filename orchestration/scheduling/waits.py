"""An execution in its `wait_for`: PREPARING, in one of the lines below, and with no executor.

Having none keeps it out of all that claims and semaphores read, however many such rows there are. Its
`watcher_id` names the executor that looks for what it waits for, and gets the row back when the wait ends.

`Execution.wait_state` has what was found so far, under these keys:

  file      `files`, as `running.matched_files` encodes them
  check     `tried_at`, `outcome` with its `outcome_values`, `exit_code` and `output`, of the last try
  approval  `decision`, `role`, `by`, `comment` and `decided_at`
  any       `ended_at` once the wait is over, and for a file or a check `ended_on`, the executor's id.
            A resumed run of steps has `kept`: the `wait_for` that an earlier attempt got past.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db.models import Q
from django.db.models.functions import Coalesce, Greatest

from executors import encoding
from executors.errors import Refused, phrase
from orchestration import transitions, wakes
from orchestration.models import Execution
from orchestration.scheduling import drafts
from orchestration.scheduling.enqueueing import route_of
from orchestration.states import APPROVED, LIVE, REJECTED, Outcome, Reason, Status, Values, WaitLine
from triggers.models import Job, Trigger

IN_A_WAIT = Q(gate__in=WaitLine.values)
# From when a waiting row can be late.
READY_AT = Greatest("due_at", Coalesce("wait_ended_at", "due_at"))


def beginning(wait_for: Mapping[str, Any]) -> tuple[WaitLine, Reason, Values | None]:
    """The line of a row that begins to wait for that, and what it says."""
    if "file" in wait_for:
        return WaitLine.FILE, Reason.WAITING_FOR_FILE, {"pattern": wait_for["file"]}
    if "check" in wait_for:
        return WaitLine.CHECK, Reason.WAITING_FOR_CHECK, None
    return WaitLine.APPROVAL, Reason.WAITING_FOR_APPROVAL, {"role": wait_for["approval"]}


def approver_of(row: Execution) -> str:
    """The role that decides on it: as its job says now, or as it was when someone did."""
    if role := (row.wait_state or {}).get("role"):
        return str(role)
    if row.status != Status.PREPARING:
        raise Refused(
            phrase("Execution {id} waits for no approval: it is {status}.", id=row.pk, status=row.status)
        )
    wait_for = Job.with_steps.filter(pk=row.job_id or 0).values_list("wait_for", flat=True).first()
    if role := (wait_for or {}).get("approval"):
        return str(role)
    raise Refused(phrase("Execution {id} waits for no approval.", id=row.pk))


def decide(row: Execution, decision: str, role: str, by: str, comment: str, now: datetime) -> bool:
    """Approves or rejects the locked row, even before its wait has begun. False if that was done already."""
    if earlier := (row.wait_state or {}).get("decision"):
        if earlier == decision:
            return False
        whose = {"id": row.pk, "by": (row.wait_state or {})["by"]}
        if earlier == REJECTED:
            raise Refused(phrase("Execution {id} has already been rejected, by {by}.", **whose))
        if row.status not in LIVE:
            raise Refused(phrase("Execution {id} was approved by {by}, and has ended.", **whose))
        raise Refused(phrase("Execution {id} has already been approved, by {by}. Stop it instead.", **whose))
    if row.expires_at and row.expires_at <= now:
        raise Refused(phrase("Execution {id} has passed its start deadline.", id=row.pk))
    state = {
        "decision": decision,
        "role": role,
        "by": encoding.storable(by, in_json=True),
        "comment": comment,
        "decided_at": now.isoformat(),
    }
    if decision == APPROVED:
        _approve(row, state, now)
    else:
        Execution.objects.filter(pk=row.pk).update(wait_state=state)
        transitions.reject([row.pk], Outcome(Status.SKIPPED, Reason.REJECTED, {"by": by, "comment": comment}))
    return True


def _approve(row: Execution, state: Values, now: datetime) -> None:
    assert row.job is not None
    chosen = route_of(row.job, Trigger.objects.filter(pk=row.trigger_id or 0).first(), now)
    transitions.end_wait(row.pk, state, now, **drafts.routed(chosen))
    wakes.wake_for([chosen])

"""Deciding on the executions that wait for a person: `wait_for: {approval: ROLE}`."""

from django.db.models import Q, QuerySet

from executors.errors import Refused, phrase
from executors.models import Role
from orchestration.completion import steps
from orchestration.models import Execution
from orchestration.scheduling import waits
from orchestration.states import APPROVED, REJECTED, Status, WaitLine
from scheduler_project.facade.execution_views import ExecutionView
from scheduler_project.facade.history import History
from triggers.specs.text import is_storable

LONGEST_COMMENT = 1000


class Approvals(History):
    def approvals(self, *, limit: int = 50, before: str | None = None) -> list[ExecutionView]:
        """The executions that wait for an approval which the actor may give, newest first."""
        if limit < 1:
            raise Refused(phrase("The limit must be 1 or more."))
        return self._newest([self._awaiting_own_approval()], limit, [Status.PREPARING], None, before)

    def approve(self, execution_id: int, comment: str = "") -> ExecutionView:
        """Let this one execution go on, with its retries. Approving it again changes nothing."""
        return self._decide(execution_id, APPROVED, comment)

    def reject(self, execution_id: int, comment: str = "") -> ExecutionView:
        """End it as SKIPPED. Rejecting it again changes nothing."""
        return self._decide(execution_id, REJECTED, comment)

    def _decide(self, execution_id: int, decision: str, comment: str) -> ExecutionView:
        comment = "\n".join(comment.strip().splitlines())
        if len(comment) > LONGEST_COMMENT or not is_storable(comment):
            raise Refused(phrase("A comment is text of up to {most:,} characters.", most=LONGEST_COMMENT))
        with self._changing() as now:
            row = self._execution(execution_id, lock=True)
            role = waits.approver_of(row)
            self._require(Role(role))
            if waits.decide(row, decision, role, self.actor.name[:200], comment, now):
                self._audit(f"execution.{decision}", row.job_name, execution=row.pk, comment=comment)
                if row.parent_id and decision == REJECTED:
                    steps.advance([row.parent_id])
        return self.execution(execution_id)

    def _awaiting_own_approval(self) -> QuerySet[Execution]:
        own = (Q(self._own(role=role), wait_for__approval=role.value) for role in Role)
        waiting = self._executions().filter(
            status=Status.PREPARING, executor__isnull=True, gate=WaitLine.APPROVAL
        )
        return waiting.filter(Q(*own, _connector=Q.OR))

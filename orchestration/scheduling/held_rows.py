"""What keeps a waiting row from starting until something outside the engine changes: a hold, or a pause.

Being held is read from what holds the row, and is never stored. So no edit has to find the job's rows, and
a hold ends on time with nobody to end it. To hold rows for another reason, add it to `HOLDERS`.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from django.db.models import BooleanField
from django.db.models.expressions import RawSQL

from orchestration.runtime import sql
from orchestration.runtime.sql import NOW, one_of
from orchestration.states import AUTOMATIC, Delay, Reason


class Holder(NamedTuple):
    """One reason for which rows are held. Each of its subjects has a line, such as "paused:3" for job 3."""

    name: str
    # The execution's column that names the subject.
    column: str
    # An SQL test that the subject `{id}` holds its rows now. NULL counts as false.
    is_on: str
    reason: Reason
    # The `cause` of a slot that is dropped because of it.
    delay: Delay
    # What a person asked for passes it.
    only_automatic: bool
    # Its rows keep no other run of their job waiting. No held row keeps a place in a semaphore.
    leaves_overlap_line: bool

    def holds(self, row: str) -> str:
        """An SQL test of the execution that has the alias `row`."""
        is_on = self.is_on.format(id=f"{row}.{self.column}")
        causes = ", ".join(f"'{cause}'" for cause in sorted(AUTOMATIC))
        return f"{row}.cause IN ({causes}) AND {is_on}" if self.only_automatic else is_on


_NOT_OVER = f"ends_at IS NULL OR ends_at > {NOW}"
# Scalar subqueries, which go by the primary key. PostgreSQL may answer EXISTS by hashing the whole table.
HOLDERS = (
    Holder(
        name="hold",
        column="company_id",
        is_on=f"(SELECT {_NOT_OVER} FROM orchestration_hold WHERE company_id = {{id}})",
        reason=Reason.COMPANY_ON_HOLD,
        delay=Delay.HOLD,
        only_automatic=False,
        leaves_overlap_line=False,
    ),
    Holder(
        name="paused",
        column="job_id",
        is_on="(SELECT paused FROM triggers_job WHERE id = {id})",
        reason=Reason.JOB_PAUSED,
        delay=Delay.PAUSE,
        only_automatic=True,
        leaves_overlap_line=True,
    ),
    Holder(
        name="trigger",
        column="trigger_id",
        is_on="(SELECT paused FROM triggers_trigger WHERE id = {id})",
        reason=Reason.TRIGGER_PAUSED,
        delay=Delay.PAUSE,
        only_automatic=True,
        leaves_overlap_line=True,
    ),
)
_BY_NAME = {holder.name: holder for holder in HOLDERS}


def line_of(row: str, holders: Iterable[Holder] = HOLDERS) -> str:
    """SQL for the line of the first holder that holds the execution with the alias `row`, or else ''."""
    cases = " ".join(f"WHEN {one.holds(row)} THEN '{one.name}:' || {row}.{one.column}" for one in holders)
    return f"(CASE {cases} ELSE '' END)"


def is_free(row: str) -> str:
    return f"{line_of(row)} = ''"


def stands_in_overlap_line(row: str) -> str:
    return f"{line_of(row, [one for one in HOLDERS if one.leaves_overlap_line])} = ''"


def may_follow_into_a_line(row: str) -> str:
    """SQL: it may join a line unjudged, behind a row that was told to wait.

    That is a row in no line, or in a holder's. One that can be late must first meet its misfire policy.
    """
    was_held = " OR ".join(f"{row}.gate LIKE '{one.name}:%%'" for one in HOLDERS)
    return f"({row}.gate = '' OR {row}.late_at IS NULL AND ({was_held}))"


# For a filter on `Execution`, but not in a subquery, where Django gives the table an alias.
NOT_HELD = RawSQL(is_free("orchestration_execution"), (), BooleanField())

_LINES = f"SELECT e.id, {line_of('e')} AS line FROM orchestration_execution e WHERE e.id {one_of('ids')}"


def holder_of(line: str) -> Holder | None:
    """None for the line of another gate."""
    return _BY_NAME.get(line.partition(":")[0])


def holders_of(execution_ids: Collection[int]) -> dict[int, Holder]:
    """Those of the waiting rows that are held now, each with what holds it."""
    rows = sql.run(_LINES, prepare=False, ids=sql.numbers(execution_ids)) if execution_ids else []
    return {row.id: holder for row in rows if (holder := holder_of(row.line))}

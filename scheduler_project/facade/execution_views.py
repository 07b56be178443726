"""Executions as the facade shows them."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from executors.errors import Refused, phrase
from orchestration.models import Execution
from orchestration.reason_wording import in_words
from orchestration.scheduling.held_rows import Holder, holder_of
from orchestration.scheduling.routing import Obstacle
from orchestration.states import (
    ERROR_VERSIONS,
    LIVE,
    SCHEDULED,
    Reason,
    Routing,
    Status,
    StatusName,
    Values,
    WaitLine,
)
from scheduler_project.facade.core import View
from scheduler_project.facade.wait_views import WaitView
from triggers import references

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class PassedTag(View):
    """A tag that routing passed over. `obstacle` is a stable code, and `why` its wording."""

    tag: str
    executor: str | None
    obstacle: str
    why: str

    @classmethod
    def of(cls, passed: Sequence[str]) -> Self:
        tag, executor, obstacle = passed
        return cls(tag=tag, executor=executor or None, obstacle=obstacle, why=str(Obstacle(obstacle).label))


class ExecutionView(View):
    """`reason` is the wording of `reason_code` and `reason_values`. `duration` is seconds from RUNNING."""

    id: int
    job: str
    company: str
    status: StatusName
    reason: str
    scheduled_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    duration: float | None
    executor: str | None
    tag: str | None
    attempt: int
    exit_code: int | None

    reason_code: str
    reason_values: dict[str, Any]
    due_at: datetime
    prepared_at: datetime
    cause: str
    # Who asked for it; for a chain, the successes that started it; for a further attempt, the one before.
    caused_by: str | None
    caused_by_executions: list[int]
    previous: int | None
    params: dict[str, Any]
    # Why it went to that executor, as a code and in words.
    routing: str | None
    why_there: str | None
    passed_tags: list[PassedTag]
    progress: float | None
    progress_message: str
    # None unless it has a `wait_for`, and has reached it.
    wait: WaitView | None
    stopping: bool
    dead_letter: bool
    # What a server that had been given up reported afterwards.
    late_result: str | None
    trace_id: str | None
    # Of a step: the whole run, the step's name in it, and its result with secrets masked.
    parent: int | None
    step: str | None
    result: Any
    # It is a run of steps that has begun: see `Scheduler.steps`.
    has_steps: bool
    # A one-off's, if it was given one.
    key: str | None
    # Pass it as `before` to go on from here in a listing.
    cursor: str

    @property
    def live(self) -> bool:
        return self.status in LIVE

    @property
    def is_to_come(self) -> bool:
        """It is a one-off that is not yet due."""
        return self.reason_code == Reason.NOT_YET_DUE

    @classmethod
    def of(
        cls, row: Execution, company: str, show_time: Callable[[datetime], str], holder: Holder | None
    ) -> Self:
        code, values = (holder.reason.value, {}) if holder else _reason_of(row)
        late = row.late_result
        return cls(
            id=row.pk,
            job=row.job_name,
            company=company,
            status=Status.PREPARING.value if row.status == SCHEDULED else row.status,
            reason=in_words(code, values, show_time),
            scheduled_at=row.scheduled_at,
            started_at=row.started_at,
            finished_at=row.finished_at,
            duration=row.duration,
            executor=row.executor_name or None,
            tag=row.tag or None,
            attempt=row.attempt,
            exit_code=row.exit_code,
            reason_code=code,
            reason_values={key: value for key, value in values.items() if key != ERROR_VERSIONS},
            due_at=row.due_at,
            prepared_at=row.due_at if row.status == SCHEDULED else row.prepared_at,
            cause=row.cause,
            caused_by=row.caused_by or None,
            caused_by_executions=row.caused_by_executions or [],
            previous=row.previous_id,
            params=references.written(row.params or {}),
            routing=row.routing or None,
            why_there=str(Routing(row.routing).label) if row.routing else None,
            passed_tags=[PassedTag.of(passed) for passed in row.all_passed_tags or row.passed_tags or ()],
            progress=row.progress,
            progress_message=row.progress_message,
            wait=WaitView.of(row),
            stopping=bool(row.stop_request) and row.status == Status.RUNNING,
            dead_letter=row.dead_letter,
            late_result=f"{late[0]}: {in_words(late[1], late[2])}" if late else None,
            trace_id=row.traceparent[3:35] or None,
            parent=row.parent_id,
            step=row.step,
            result=json.loads(row.result or "null"),
            has_steps=row.graph is not None,
            key=row.one_off_key or None,
            cursor=f"{(row.prepared_at - _EPOCH) // _MICROSECOND}-{row.pk}",
        )


class StepView(View):
    """One step of a run. `execution` is its last attempt, or None until its turn has come.

    A step is `kept` if it succeeded in an earlier attempt of the run, to which that execution belongs.
    """

    name: str
    after: list[str]
    when: str
    kept: bool
    execution: ExecutionView | None


class OutputView(View):
    """`text` runs up to `position`: pass that back for what follows. Once `complete`, no more will come."""

    text: str
    position: int
    complete: bool


def read_cursor(cursor: str) -> tuple[datetime, int]:
    try:
        microseconds, key = map(int, cursor.split("-"))
        return _EPOCH + microseconds * _MICROSECOND, key
    except (ValueError, OverflowError):
        raise Refused(
            phrase("That is not a cursor. Pass the `cursor` of the last execution that you were given.")
        ) from None


def _reason_of(row: Execution) -> tuple[str, Values]:
    """The commonest reasons follow from the rest of the row, and are not stored."""
    if row.status == SCHEDULED:
        return Reason.NOT_YET_DUE.value, {"until": row.due_at.isoformat()}
    if row.status == Status.PREPARING and row.executor_id is None and row.gate not in WaitLine.values:
        return Reason.WAITING_FOR_EXECUTOR.value, {}
    if row.reason and not holder_of(row.gate):  # One that was let go stays in that line until it is claimed.
        return row.reason, row.values_of_reason
    if row.graph is not None:
        return Reason.RUNNING_STEPS.value, {}
    code = Reason.WAITING_FOR_PROCESS if row.status == Status.PREPARING else Reason.STARTED
    return code.value, {"executor": row.executor_name}

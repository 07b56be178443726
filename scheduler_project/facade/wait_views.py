"""An execution's `wait_for` as the facade shows it."""

import os
from datetime import datetime
from typing import Any, Self

from orchestration.models import Execution
from orchestration.reason_wording import in_words
from orchestration.running import matched_files
from orchestration.states import WaitLine
from scheduler_project.facade.core import View
from triggers.specs.wait import WAITS


class CheckTry(View):
    """The last try of a check. `output` is the end of what it printed, with secrets masked."""

    at: datetime
    outcome: str
    exit_code: int | None
    output: str


class Decision(View):
    """`decision` is "approved" or "rejected"."""

    decision: str
    by: str
    at: datetime
    comment: str


class WaitView(View):
    """What it waits or waited for. `kind` is file, check or approval. `wait_for` is as in the job file."""

    kind: str
    wait_for: dict[str, Any]
    waiting: bool
    # When its `start_deadline` passes.
    deadline: datetime | None
    # When what it waited for came.
    ended_at: datetime | None
    files: list[str]
    last_try: CheckTry | None
    approval: Decision | None

    @classmethod
    def of(cls, row: Execution) -> Self | None:
        state = row.wait_state or {}
        # A retry keeps its approval, and one may be given before the wait has begun.
        wait_for = {"approval": state["role"]} if "role" in state else state.get("kept", row.wait_for)
        if not wait_for:
            return None
        return cls(
            kind=next(kind for kind in WAITS if kind in wait_for),
            wait_for=wait_for,
            waiting=row.gate in WaitLine.values,
            deadline=None if row.started_at else row.expires_at,
            ended_at=state.get("ended_at"),
            files=[_readable(path) for path in matched_files.decoded(state.get("files", ()))],
            last_try=_last_try(state) if "tried_at" in state else None,
            approval=_decision(state) if "decision" in state else None,
        )


def _readable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _last_try(state: dict[str, Any]) -> CheckTry:
    outcome = in_words(state["outcome"], state["outcome_values"])
    return CheckTry(
        at=state["tried_at"], outcome=outcome, exit_code=state["exit_code"], output=state["output"]
    )


def _decision(state: dict[str, Any]) -> Decision:
    return Decision(
        decision=state["decision"], by=state["by"], at=state["decided_at"], comment=state["comment"]
    )

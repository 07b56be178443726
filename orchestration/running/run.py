"""A claimed execution, with all that running it needs."""

import json
from datetime import datetime
from typing import Any, NamedTuple

from orchestration.runtime.sql import instant


class Run(NamedTuple):
    """The fields named `…_text` and `…_json` are as the database gave them: cheap to pass on."""

    id: int
    company_id: int
    company: str
    job_id: int
    job_name: str
    scheduled_text: str
    due_text: str
    # None while it is only a candidate.
    started_text: str
    attempt: int
    own_params_json: str | None
    traceparent: str
    # Empty if the job was deleted.
    kind: str
    target: str
    options_json: str
    job_params_json: str
    timeout: float | None
    exclusive: bool
    held: tuple[int, ...] = ()

    @property
    def scheduled_at(self) -> datetime:
        return instant(self.scheduled_text)

    @property
    def due_at(self) -> datetime:
        return instant(self.due_text)

    @property
    def lateness(self) -> float:
        return (instant(self.started_text) - self.due_at).total_seconds()

    @property
    def options(self) -> dict[str, Any]:
        return _parsed(self.options_json)

    @property
    def params(self) -> dict[str, Any]:
        return _parsed(self.job_params_json) | _parsed(self.own_params_json)

    @property
    def guarded(self) -> bool:
        """It holds a gate, so it must have stopped before its server can be declared offline."""
        return bool(self.exclusive or self.held)

    def ended(self, seconds: float, exit_code: int | None) -> "Ended":
        return Ended(self.id, self.company, self.job_id, self.job_name, self.held, seconds, exit_code)


class Ended(NamedTuple):
    """What is still needed of a run once its code has returned."""

    id: int
    company: str
    job_id: int
    job_name: str
    held: tuple[int, ...]
    seconds: float
    exit_code: int | None


def _parsed(text: str | None) -> dict[str, Any]:
    return {} if text is None or text == "{}" else json.loads(text) or {}

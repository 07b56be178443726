"""A claimed execution, with all that running it needs."""

import json
from datetime import datetime
from typing import Any, NamedTuple


class Run(NamedTuple):
    """The fields named `…_json` are as the database gave them, since most runs never look."""

    id: int
    company_id: int
    company: str
    job_id: int
    job_name: str
    scheduled_at: datetime
    due_at: datetime
    # None while it is only a candidate.
    started_at: datetime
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
    def options(self) -> dict[str, Any]:
        return _parsed(self.options_json)

    @property
    def params(self) -> dict[str, Any]:
        return _parsed(self.job_params_json) | _parsed(self.own_params_json)

    @property
    def guarded(self) -> bool:
        """It holds a gate, so it must have stopped before its server can be declared offline."""
        return bool(self.exclusive or self.held)


def _parsed(text: str | None) -> dict[str, Any]:
    return {} if text is None or text == "{}" else json.loads(text) or {}

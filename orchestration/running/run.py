"""A claimed execution, with all that running it needs."""

import json
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from orchestration.running import matched_files
from orchestration.runtime.times import instant

# These take a process of the pool. Commands and requests share the event loop.
POOL_KINDS = ("python", "task")


class Run(NamedTuple):
    """The fields named `…_text` and `…_json` are as the database gave them: cheap to pass on."""

    id: int
    company_id: int
    company: str
    job_id: int
    job_name: str
    scheduled_text: str
    due_text: str
    attempt: int
    retries: int
    own_params_json: str | None
    retry_call: str | None
    traceparent: str
    wait_state_json: str | None
    # Empty if the job was deleted.
    kind: str
    target: str
    options_json: str
    job_params_json: str
    timeout: float | None
    # It keeps others from starting: by its job's `overlap`, or as a one-off with a key.
    exclusive: bool
    # Of a step: the whole run, `Job.step`, and the whole run's `wait_state`.
    parent_id: int | None
    step_json: str | None
    run_wait_json: str | None

    # The rest is filled in by the claim. `held` has the ids of its semaphores.
    held: tuple[int, ...] = ()
    token: int = 0
    # When it became RUNNING, by this machine's monotonic clock and by the database's.
    claimed_at: float = 0
    started_text: str = ""
    # In seconds.
    lateness: float = 0
    # The secrets among a step's inputs.
    masked: tuple[str, ...] = ()

    def claimed(
        self, held: tuple[int, ...], token: int, claimed_at: float, started_text: str, lateness: float
    ) -> "Run":
        return Run._make((*self[:RUN_COLUMNS], held, token, claimed_at, started_text, lateness, self.masked))

    @property
    def scheduled_at(self) -> datetime:
        return instant(self.scheduled_text)

    @property
    def due_at(self) -> datetime:
        return instant(self.due_text)

    @property
    def wait_state(self) -> dict[str, Any]:
        return _parsed(self.wait_state_json)

    @property
    def files(self) -> tuple[str, ...]:
        """Those that its `wait_for` matched or, for a step with none, the whole run's."""
        stored = self.wait_state.get("files") or _parsed(self.run_wait_json).get("files")
        return matched_files.decoded(stored) if stored else ()

    @property
    def options(self) -> dict[str, Any]:
        return _parsed(self.options_json)

    @property
    def params(self) -> dict[str, Any]:
        return _parsed(self.job_params_json) | _parsed(self.own_params_json)

    @property
    def result_keys(self) -> list[list[str]]:
        """Each way into its result that a later step names."""
        return list(_parsed(self.step_json).get("result_keys", ()))

    @property
    def needs_a_process(self) -> bool:
        return self.kind in POOL_KINDS

    @property
    def guarded(self) -> bool:
        """It holds a gate, or holds back later steps, so it must stop before its server is given up."""
        return bool(self.exclusive or self.held or self.parent_id)

    @property
    def span_attributes(self) -> dict[str, str | int]:
        return {
            "agenda.job": self.job_name,
            "agenda.company": self.company,
            "agenda.execution": self.id,
            "agenda.attempt": self.attempt,
        }

    def database_time(self, monotonic: float) -> datetime:
        """What the database's clock said at that instant of the run, however much later it is stored."""
        return instant(self.started_text) + timedelta(seconds=max(monotonic - self.claimed_at, 0))


# So many of its fields come from the row and its job.
RUN_COLUMNS = Run._fields.index("held")


def _parsed(text: str | None) -> dict[str, Any]:
    return {} if text is None or text == "{}" else json.loads(text) or {}

"""Tries checks in the event loop, as commands are run there, but a few at a time, outside `concurrency`."""

import heapq
import json
import time
from typing import NamedTuple

from orchestration.completion import step_inputs
from orchestration.running.run import Run
from orchestration.states import Outcome
from orchestration.worker.active_run import ActiveRun
from orchestration.worker.recorder import answer_for_secrets
from orchestration.worker.runners import Runners
from triggers.specs import WaitSpec

MOST_AT_ONCE = 16
# How many characters are kept, of the end of what a try printed.
LONGEST_OUTPUT = 2000

# Those of the job's options that its check is run with.
_SHARED_OPTIONS = ("env", "cwd", "user")


class Try(NamedTuple):
    outcome: Outcome
    output: str


class Checks:
    """Only the watcher's thread calls it."""

    def __init__(self, runners: Runners) -> None:
        self._runners = runners
        self._specs: dict[int, WaitSpec] = {}
        # When each is next due, by the monotonic clock. An entry of the heap counts only while it agrees.
        self._due_at: dict[int, float] = {}
        self._turns: list[tuple[float, int]] = []
        self.running: dict[int, ActiveRun] = {}
        self._stopping: dict[ActiveRun, int] = {}

    def watch(self, execution_id: int, spec: WaitSpec) -> None:
        self._specs[execution_id] = spec
        self._plan(execution_id, 0)

    def forget(self, execution_id: int) -> None:
        """A try that is under way is stopped by the watchdog."""
        self._specs.pop(execution_id, None)
        self._due_at.pop(execution_id, None)
        if active := self.running.pop(execution_id, None):
            active.is_unwanted = True
            self._stopping[active] = execution_id

    def due(self) -> list[int]:
        """As many as may start now, longest due first. Each stays due until it is started."""
        self._stopping = {active: key for active, key in self._stopping.items() if not active.result}
        room, now = MOST_AT_ONCE - len(self.running) - len(self._stopping), time.monotonic()
        found: list[tuple[float, int]] = []
        while self._turns and self._turns[0][0] <= now and len(found) < room:
            due_at, key = turn = heapq.heappop(self._turns)
            if self._due_at.get(key) == due_at:
                found.append(turn)
        for turn in found:
            heapq.heappush(self._turns, turn)
        return [key for _, key in found if key not in self._stopping.values()]

    def start(self, job: Run) -> None:
        """Raises Refused if it is a step whose `env` takes a value that cannot be had."""
        spec, options = self._specs[job.id], job.options
        check = job._replace(
            kind="command",
            target=spec.check or "",
            options_json=json.dumps({key: options[key] for key in _SHARED_OPTIONS if key in options}),
            job_params_json="{}",
            timeout=spec.timeout.total_seconds(),
        )
        if job.parent_id:
            check = check._replace(**step_inputs.filled_in(check))
        # It holds no gate, and has no result.
        check = check._replace(exclusive=False, parent_id=None, claimed_at=time.monotonic())
        if active := self._runners.start_check(check):
            self.running[job.id] = active
            del self._due_at[job.id]

    def take_news(self) -> dict[int, Try]:
        """The tries that have ended. Each is planned again, in case it did not pass."""
        news = {}
        for key, active in list(self.running.items()):
            if active.result:
                printed = "".join(chunk.text for chunk in active.unstored.chunks) if active.unstored else ""
                news[key] = Try(active.result.outcome, printed[-LONGEST_OUTPUT:])
        for key in news:
            del self.running[key]
            self._plan(key, self._specs[key].every.total_seconds())
        return news

    def answer_for_secrets(self) -> None:
        for active in self.running.values():
            answer_for_secrets(active, self._runners)

    def _plan(self, execution_id: int, delay: float) -> None:
        self._due_at[execution_id] = due_at = time.monotonic() + delay
        heapq.heappush(self._turns, (due_at, execution_id))

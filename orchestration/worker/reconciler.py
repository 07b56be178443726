"""Compares this boot's RUNNING rows with the runs that it really has. It runs on the dispatcher's thread."""

import json
import time
from collections.abc import Sequence

from executors.presence import OwnBoot
from orchestration.housekeeping import recovery
from orchestration.models import Execution
from orchestration.running.run import Run
from orchestration.runtime import live_rows, sql
from orchestration.runtime.live_rows import LIVE
from orchestration.states import ISOLATED, Outcome, Reason, Status
from orchestration.worker.runners import Runners
from orchestration.worker.watchdog import Watchdog

LOOK_EVERY = 0.25
# A claim whose answer was lost may be committed when nothing runs any more.
_QUIET_LOOK_EVERY = 3.0
_CLAIM_LOST = Outcome(Status.UNABLE_TO_DETERMINE, Reason.CLAIM_LOST)

_RUNNING = f"""
SELECT id, claim_token, stop_request FROM {LIVE}
WHERE status = 'RUNNING' AND boot_id = %(boot)s
"""


class Reconciler:
    def __init__(self, boot: OwnBoot, runners: Runners, watchdog: Watchdog) -> None:
        self._boot = boot
        self._runners = runners
        self._watchdog = watchdog
        self._looked_at = 0.0

    def seconds_to_next_look(self) -> float:
        interval = LOOK_EVERY if self._runners.active else _QUIET_LOOK_EVERY
        return max(self._looked_at + interval - time.monotonic(), 0)

    def look_soon(self) -> None:
        self._looked_at = 0

    def step_if_due(self) -> None:
        if self.seconds_to_next_look():
            return
        self._looked_at, rows = time.monotonic(), self._running_rows()
        with self._runners.lock:
            runs = {(active.run.id, active.run.token): active for active in self._runners.active.values()}
        for claim, active in runs.items():
            if request := rows.get(claim):
                reason, values = json.loads(request)
                self._watchdog.stop(active, Outcome(Status.INTERRUPTED, Reason(reason), values))
            elif claim not in rows and active.run.guarded:  # Others have given it up, and opened its gates.
                self._watchdog.stop(active, ISOLATED)
        for key, token in rows.keys() - runs.keys():
            for row in Execution.objects.filter(pk=key, claim_token=token):
                recovery.close(row, _CLAIM_LOST)

    def still_running(self, runs: Sequence[Run]) -> list[Run]:
        rows = self._running_rows()
        return [run for run in runs if (run.id, run.token) in rows]

    def _running_rows(self) -> dict[tuple[int, int], str | None]:
        """The request to stop each, if there is one, by its id and its claim's token."""
        with sql.planned(one_statement=True):
            return {
                (row.id, row.claim_token): row.stop_request
                for row in live_rows.run(_RUNNING, boot=self._boot.id)
            }

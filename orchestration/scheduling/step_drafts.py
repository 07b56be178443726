"""The first attempts of steps, gathered for any number of runs and inserted together."""

from datetime import datetime
from typing import Any

from executors.roster import Roster
from orchestration import wakes
from orchestration.models import Execution
from orchestration.runtime import instrumentation, sql
from orchestration.scheduling import drafts
from orchestration.scheduling.routing import route
from orchestration.states import Cause, Reason, Status, Values
from triggers.models import Job

_ROUTED_BY = ("kind", "target", "tags", "fallback_to_primary", "start_deadline")


class StepDrafts:
    def __init__(self, now: datetime) -> None:
        self._now = now
        self._to_run: list[tuple[dict[str, Any], str]] = []
        self._ended: list[dict[str, Any]] = []

    def to_run(self, parent: Execution, step: str, job_id: int) -> None:
        self._to_run.append((self._draft(parent, step, job_id), parent.traceparent))

    def skipped(
        self, parent: Execution, step: str, job_id: int, reason: Reason, values: Values | None
    ) -> None:
        self._ended.append(drafts.skipped(self._draft(parent, step, job_id), reason, values))

    def insert(self) -> set[int]:
        """Gives the runs of the steps that cannot start, since their job has been deleted."""
        rows, routes, lacking = list(self._ended), [], set()
        if self._to_run:
            jobs = Job.with_steps.only(*_ROUTED_BY).in_bulk({row["job_id"] for row, _ in self._to_run})
            roster = Roster.load(self._now, {row["company_id"] for row, _ in self._to_run})
        for row, trace in self._to_run:
            if job := jobs.get(row["job_id"]):
                routes.append(
                    route(roster, row["company_id"], job.tags, job.fallback_to_primary, job.handler)
                )
                rows.append(drafts.to_run(row, routes[-1], job.start_deadline, trace))
            else:
                rows.append(drafts.skipped(row, Reason.JOB_DELETED) | {"status": Status.NO_JOBINFO.value})
                lacking.add(row["parent_id"])
        if rows:
            sql.insert("orchestration_execution", rows)
            instrumentation.fired(rows)
            wakes.wake_for(routes)
        return lacking

    def _draft(self, parent: Execution, step: str, job_id: int) -> dict[str, Any]:
        name, now = f"{parent.job_name}/{step}"[:200], self._now
        row = drafts.draft(parent.company_id, job_id, name, None, parent.scheduled_at, now, now)
        return row | {"cause": Cause.STEP.value, "parent_id": parent.pk, "step": step}

"""An executor and a Beat that a test steps by hand: the engine's own code, with no thread or process."""

import time
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from celery import current_app
from django.db.models import Min, Q

from executors import presence
from executors.boot_lock import EarlierBoots
from executors.clock import database_now
from executors.limits import Limits
from executors.models import Boot, Executor
from orchestration.claiming.backlog import Room
from orchestration.claiming.claimer import Claimer
from orchestration.completion import finishing, output
from orchestration.housekeeping import expiry, stalled_steps
from orchestration.models import Execution, Hold
from orchestration.running.run import Run
from orchestration.scheduling import declarations, due_one_offs, firing, rerouting
from orchestration.states import Status
from orchestration.worker.registration import ordinary_tasks
from scheduler_project.attachment import attached_app
from scheduler_project.testing.runner import StandIn, run_to_its_end
from triggers import handler_access, handlers
from triggers.models import Trigger

_ONE_PLACE = Room(total=1, pool=1, loop=1)
_FOR_EVER = datetime(9000, 1, 1, tzinfo=UTC)


class SteppedExecutor:
    def __init__(self) -> None:
        self._app = attached_app() or current_app
        handlers.import_job_modules()
        handlers.import_task_modules()
        self.boot = presence.register(
            uuid4(), uuid4(), earlier=EarlierBoots(), limits=Limits(1, 1), handlers={}, consuming=True
        )
        # It never pings.
        self._row = Executor.objects.filter(pk=self.boot.executor_id)
        self._row.update(responsive_until=_FOR_EVER, alive_until=_FOR_EVER)
        Boot.objects.filter(pk=self.boot.id).update(alive_until=_FOR_EVER)

    def offer_code(self, firing: Collection[str]) -> None:
        """Report the handlers, and make the jobs that they declare. Only those named are left to fire."""
        self._row.update(handlers=handler_access.report(ordinary_tasks(self._app)))
        declarations.sync(self.boot, watched_for=timedelta.max)
        silent = Trigger.objects.filter(declared_in_code=True).exclude(job__name__in=firing)
        silent.exclude(next_fire_at=None).update(next_fire_at=_FOR_EVER)

    def claim(self) -> Run | None:
        """Fire what is due and judge it, until a run can start or nothing changes any more."""
        before = None
        while True:
            self._keep_house()
            if run := self._claim_one():
                return run
            live = Execution.objects.filter(finished_at=None).order_by("id")
            if before == (before := list(live.values_list("id", "status", "gate", "executor_id"))):
                return None

    def run(self, run: Run, stand_in: StandIn | None) -> None:
        outcome, report = run_to_its_end(run, self._app, stand_in)
        result = finishing.Result(run, outcome, time.monotonic())
        if report:
            output.store([(run, report)])
            if outcome.status != Status.SUCCESS:  # For the test runner to show, if the test fails.
                print(f"{run.job_name}, attempt {run.attempt}:", "".join(text for _, text in report.chunks))
        if not finishing.report_successes([result]):
            finishing.report(result)

    def next_event(self, after: datetime) -> datetime | None:
        """When something next falls due, or runs out of time."""
        live = Execution.objects.filter(finished_at=None)
        columns = [
            (Trigger.objects.all(), "next_fire_at"),
            (live, "due_at"),
            (live, "expires_at"),
            (Hold.objects.all(), "ends_at"),
        ]
        firsts = (
            rows.aggregate(first=Min(name, filter=Q(**{f"{name}__gt": after})))["first"]
            for rows, name in columns
        )
        return min(filter(None, firsts), default=None)

    def _keep_house(self) -> None:
        now = database_now()
        while firing.fire_due(now) or due_one_offs.prepare_due(now):
            pass
        rerouting.reroute(now)
        expiry.excuse_waits(now)
        expiry.skip_overdue()
        stalled_steps.advance(now)

    def _claim_one(self) -> Run | None:
        """By a new claimer, since one that has looked would rest before it looks again."""
        claimer = Claimer(self.boot)
        claimer.backlog.survey_if_due()
        while (runs := claimer.claim(_ONE_PLACE)) is not None:
            if runs:
                return runs[0]
        return None

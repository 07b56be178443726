"""The engine inside a test, in the test's own database, on a clock that the test moves."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Literal, Self

from django.conf import settings
from django.db import transaction
from django.db.models import Max, Q, QuerySet
from django.test import override_settings

from executors.clock import database_now
from executors.errors import Refused, suggestion
from orchestration import transitions, wakes
from orchestration.models import Execution
from orchestration.running import matched_files
from orchestration.states import WaitLine
from scheduler_project.facade import Scheduler
from scheduler_project.facade.execution_views import ExecutionView
from scheduler_project.testing.clock import movable_clock
from scheduler_project.testing.executor import SteppedExecutor
from scheduler_project.testing.in_process import EXECUTOR
from scheduler_project.testing.runner import StandIn
from triggers import handlers
from triggers.handlers import JobOrHandler
from triggers.models import Job
from triggers.specs import folded


class Simulation:
    """A context manager. Nothing runs by itself: `run_due` and `advance` run one job at a time, in the test.

    The clock begins at `now`. The jobs that `@job` declares exist, but only those among `schedules` fire, or
    all if that is True. One call that would start more than `most_runs` raises `Refused`.
    """

    def __init__(
        self,
        *,
        now: datetime | str | None = None,
        schedules: Collection[JobOrHandler] | Literal[True] = (),
        most_runs: int = 1000,
    ) -> None:
        self._start = _aware(now) if now else None
        self._schedules = [schedules] if isinstance(schedules, str) or callable(schedules) else schedules
        self._most_runs = most_runs
        self._stand_ins: dict[str, StandIn] = {}

    def __enter__(self) -> Self:
        alone = {"ha_enabled": False, "companies": (), "executor_name": EXECUTOR}
        with ExitStack() as stack:
            stack.enter_context(override_settings(AGENDA=settings.AGENDA.model_copy(update=alone)))
            self._move_to = stack.enter_context(movable_clock(self._start))
            stack.callback(wakes.deliver_with, wakes.deliver_with(lambda wake: None))
            self._executor = SteppedExecutor()
            self._offer_code()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def now(self) -> datetime:
        return datetime.now(UTC)

    def scheduled(self, job: JobOrHandler | None = None) -> list[ExecutionView]:
        """The executions of every company that have yet to start, due or not, soonest first."""
        waiting = Execution.objects.filter(started_at=None, finished_at=None)
        return _views(waiting.filter(job_name=self._name_of(job)) if job else waiting)

    def run_due(self) -> list[ExecutionView]:
        """Run all that is due, and all that follows from it at once. Gives the executions that ended."""
        return self.advance_to(self.now)

    def advance(
        self,
        span: timedelta = timedelta(0),
        *,
        days: float = 0,
        hours: float = 0,
        minutes: float = 0,
        seconds: float = 0,
    ) -> list[ExecutionView]:
        """As `advance_to`, by this much."""
        span += timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        if span < timedelta(0):
            raise Refused("Time only moves forward. To begin earlier, give the simulation its `now`.")
        return self.advance_to(self.now + span)

    def advance_to(self, moment: datetime | str) -> list[ExecutionView]:
        """Move time on, and run each thing at its own time. Gives the executions that ended, by due time.

        A moment that has passed moves nothing, and runs what is due.
        """
        until = _aware(moment)
        self._offer_code()
        live = list(Execution.objects.filter(finished_at=None).values_list("id", flat=True))
        highest = Execution.objects.aggregate(highest=Max("id", default=0))["highest"]
        started: Counter[str] = Counter()
        while True:
            looked_at = database_now()
            self._run_what_can_start(started)
            if looked_at >= until:
                break
            self._move_to(min(self._executor.next_event(looked_at) or until, until))
        return _views(Execution.objects.filter(Q(pk__in=live) | Q(pk__gt=highest)).exclude(finished_at=None))

    def stand_in(self, job: JobOrHandler, function: StandIn) -> None:
        """Call `function(ctx)` in the place of that job or JOB/STEP, whatever its kind."""
        self._stand_ins[self._name_of(job)] = function

    def end_wait(self, execution_id: int, files: Sequence[str] = ()) -> None:
        """Say that the files or the check of that execution's `wait_for` are ready. Nothing else will."""
        waiting = Execution.objects.filter(pk=execution_id, watcher_id__isnull=False, finished_at=None)
        executor = self._executor.boot.executor_id
        with transaction.atomic():
            if not waiting.exclude(gate=WaitLine.APPROVAL).select_for_update().exists():
                raise Refused(f"Execution {execution_id} is not waiting for a file or a check.")
            state = {"files": matched_files.encoded(files), "ended_on": executor}
            transitions.end_wait(execution_id, state, database_now(), executor_id=executor)

    def _run_what_can_start(self, started: Counter[str]) -> None:
        while run := self._executor.claim():
            self._executor.run(run, self._stand_ins.get(run.job_name))
            started[run.job_name] += 1
            if started.total() > self._most_runs:
                [(name, count)] = started.most_common(1)
                raise Refused(
                    f"One call has started over {self._most_runs:,} runs, {count:,} of them of {name}. "
                    "If that is meant, raise the simulation's `most_runs`."
                )

    def _offer_code(self) -> None:
        declared = [name for name, handler in handlers.registered().items() if handler.spec]
        firing = declared if self._schedules is True else [handlers.find(one).name for one in self._schedules]
        for name in set(firing).difference(declared):
            raise Refused(f"@job({name!r}) has no schedule, so it cannot be among `schedules`.")
        self._executor.offer_code(firing)

    def _name_of(self, job: JobOrHandler) -> str:
        """A misspelt name is refused, or a test that nothing is scheduled could never fail."""
        if not isinstance(job, str):
            return handlers.find(job).name
        names = [*handlers.registered(), *Job.with_steps.values_list("name", flat=True)]
        if found := [name for name in names if folded(name) == folded(job)]:
            return job if job in found else found[0]
        raise Refused(f"There is no job, step or handler named {job!r}.{suggestion(job, names)}")


def _views(rows: QuerySet[Execution]) -> list[ExecutionView]:
    found = rows.order_by("due_at", "id").values_list("id", "company__slug")
    return [Scheduler(company).execution(key) for key, company in found]


def _aware(moment: datetime | str) -> datetime:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    if moment.utcoffset() is None:
        raise Refused(f"{moment} needs a time zone or an offset.")
    return moment

"""What needs a person: the home page's lists. Each says how many it leaves out."""

from datetime import datetime, timedelta
from typing import Generic, NamedTuple, TypeVar

from django.conf import settings
from django.db.models import Count, F, Max, Min, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from executors.clock import database_now
from orchestration.completion.steps import last_attempts
from orchestration.models import Execution
from orchestration.scheduling.held_rows import NOT_HELD
from orchestration.scheduling.waits import IN_A_WAIT, READY_AT
from orchestration.states import LIVE, Cause, Status
from scheduler_project.facade.activity import WENT_WRONG, WHOLE_RUN, Activity, usual_duration
from scheduler_project.facade.approvals import Approvals
from scheduler_project.facade.execution_views import ExecutionView
from triggers.catalog.batches import batches
from triggers.models import Trigger, TriggerState

# Beat fires within a fraction of a second, and takes a few over the largest burst.
STALLED_AFTER = timedelta(seconds=15)
# All the slots of a backfill are due at once, and so are their followers, which then take turns.
_BACKFILL_QUEUE = Q(executor_id__isnull=False) & (
    Q(cause=Cause.BACKFILL) | Q(cause=Cause.CHAIN) & ~Q(scheduled_at=F("due_at"))
)

T = TypeVar("T")


class Shortlist(NamedTuple, Generic[T]):
    shown: list[T]
    more: int


class Trouble(NamedTuple):
    """A job's latest execution that went wrong, how many did, and whether it has succeeded since."""

    latest: ExecutionView
    times: int
    recovered: bool
    # The id of its retry or replay, while that waits or runs.
    next_attempt: int | None


class Late(NamedTuple):
    """A job's first execution that is late, and how many are."""

    first: ExecutionView
    times: int


class Run(NamedTuple):
    execution: ExecutionView
    elapsed: float
    usual: float | None
    # The names of its steps that run or wait.
    steps: list[str]

    @property
    def overdue(self) -> bool:
        return self.usual is not None and self.elapsed > max(1.5 * self.usual, self.usual + 10)


class Attention(Approvals, Activity):
    def stalled_since(self) -> datetime | None:
        """When the oldest slot that no Beat has fired was due."""
        overdue = self._triggers().filter(next_fire_at__lt=database_now() - STALLED_AFTER)
        return overdue.order_by("next_fire_at").values_list("next_fire_at", flat=True).first()

    def faulty_triggers(self, limit: int) -> Shortlist[tuple[str, str]]:
        """Each one's job and error."""
        rows = self._triggers().filter(state=TriggerState.ERROR).order_by("job__name")
        shown = list(rows.values_list("job__name", "error")[:limit])
        return Shortlist(shown, _left_out(rows, len(shown), limit))

    def trouble(self, since: datetime, limit: int) -> Shortlist[Trouble]:
        """The jobs with an execution that has ended badly since then. Those that have recovered come last."""
        by_job = self._executions().filter(WENT_WRONG, WHOLE_RUN, finished_at__gte=since).values("job_id")
        times = dict(by_job.annotate(latest=Max("id"), times=Count("*")).values_list("latest", "times"))
        recovered = _followed_by_a_success(list(times))
        keys = sorted(times, key=lambda key: (key in recovered, -key))[:limit]
        again = _live_next_attempts(keys)
        shown = [
            Trouble(view, times[view.id], view.id in recovered, again.get(view.id))
            for view in self._views_of(keys)
        ]
        return Shortlist(shown, len(times) - len(keys))

    def late(self, limit: int) -> Shortlist[Late]:
        """The jobs with an execution that is still waiting after the misfire grace, longest first.

        A late step stands for its run.
        """
        rows = late_among(self._executions())
        runs = Count(Coalesce("parent_id", "id"), distinct=True)
        by_job = rows.values(whole=Coalesce("job__parent_id", "job_id"))
        by_job = by_job.annotate(first=Min("id"), times=runs, due=Min("due_at"))
        times = dict(by_job.order_by("due", "first").values_list("first", "times"))
        keys = list(times)[:limit]
        return Shortlist(
            [Late(view, times[view.id]) for view in self._views_of(keys)], len(times) - len(keys)
        )

    def to_approve(self, limit: int) -> Shortlist[ExecutionView]:
        """What waits for an approval that the actor may give, longest first."""
        rows = self._awaiting_own_approval()
        shown = self._views(rows.order_by("due_at", "id")[:limit])
        return Shortlist(shown, _left_out(rows, len(shown), limit))

    def running(self, limit: int) -> Shortlist[Run]:
        now, running = database_now(), self._executions().filter(WHOLE_RUN, status=Status.RUNNING)
        rows = list(running.order_by("started_at")[:limit])
        recent = self.recent_results(list({row.job_id for row in rows if row.job_id}))
        parents = [row.pk for row in rows if row.graph]
        steps = last_attempts(parents) if parents else {}
        shown = [
            Run(
                view,
                (now - (row.started_at or now)).total_seconds(),
                usual_duration(recent[row.job_id or 0]),
                [name for name, step in steps.get(row.pk, {}).items() if step.status in LIVE],
            )
            for row, view in zip(rows, self._views(rows), strict=True)
        ]
        return Shortlist(shown, _left_out(running, len(shown), limit))

    def _views_of(self, keys: list[int]) -> list[ExecutionView]:
        rows = Execution.objects.in_bulk(keys)
        return self._views(rows[key] for key in keys if key in rows)

    def _triggers(self) -> QuerySet[Trigger]:
        return Trigger.objects.filter(self._own("job__company")).order_by()


def late_among(rows: QuerySet[Execution]) -> QuerySet[Execution]:
    due_by = database_now() - timedelta(seconds=settings.AGENDA.misfire_grace)
    waiting = rows.filter(~IN_A_WAIT, ~_BACKFILL_QUEUE, NOT_HELD, status=Status.PREPARING)
    return waiting.alias(ready_at=READY_AT).filter(ready_at__lt=due_by)


def _left_out(rows: QuerySet[Execution] | QuerySet[Trigger], shown: int, limit: int) -> int:
    return max(rows.count() - shown, 0) if shown == limit else 0


def _live_next_attempts(execution_ids: list[int]) -> dict[int, int]:
    """By the id of the failure. One that was skipped may have been replayed in its turn."""
    live: dict[int, int] = {}
    failure_of = {key: key for key in execution_ids}
    while failure_of:
        following = Execution.objects.filter(previous_id__in=failure_of)
        rows = list(following.values_list("previous_id", "id", "status"))
        live |= {failure_of[previous]: key for previous, key, status in rows if status in LIVE}
        failure_of = {key: failure_of[previous] for previous, key, status in rows if status == Status.SKIPPED}
    return live


def _followed_by_a_success(execution_ids: list[int]) -> set[int]:
    """As for alerts, the success of an older slot that was backfilled or replayed is no recovery."""
    later = Execution.objects.filter(
        job_id=OuterRef("job_id"),
        status=Status.SUCCESS,
        prepared_at__gte=OuterRef("prepared_at"),
        scheduled_at__gte=OuterRef("scheduled_at"),
        pk__gt=OuterRef("pk"),
    )
    # The order keeps it on the job's index.
    success = Subquery(later.order_by("prepared_at").values("id")[:1])
    return {
        key
        for batch in batches(execution_ids)
        for key, found in Execution.objects.filter(pk__in=batch).values_list("id", success)
        if found
    }

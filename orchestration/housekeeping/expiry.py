"""Ends the waits that have gone on too long, so that history says so even while no process is free."""

from datetime import datetime, timedelta

from django.db.models import Count, Exists, OuterRef, Q

from executors.locking import locking
from orchestration import transitions
from orchestration.claiming import semaphore_queue
from orchestration.claiming.semaphore_queue import Scope
from orchestration.models import Execution
from orchestration.runtime import live_rows, sql
from orchestration.runtime.live_rows import LIVE_TO_LOCK
from orchestration.scheduling import held_rows, overdue
from orchestration.scheduling.overdue import OVERDUE
from orchestration.states import Outcome, Reason, Status
from triggers.models import Job, Kind, Overlap, Semaphore, WhenFull

BATCH = 1000
# The most executions of one job that may wait. Beyond it the oldest are skipped.
BACKLOG_LIMIT = 10_000
# Longer than the pause between two calls of `excuse_waits`, so that it always comes before a row is late.
_LOOK_AHEAD = timedelta(seconds=3)

_LOCK_OVERDUE = f"""
SELECT e.id, {OVERDUE} AS reason FROM {LIVE_TO_LOCK} e
WHERE e.status = 'PREPARING' AND (e.late_at <= {sql.NOW} OR e.expires_at <= {sql.NOW}) AND {OVERDUE} <> ''
LIMIT %(limit)s {sql.either("FOR UPDATE OF e SKIP LOCKED")}
"""


def excuse_waits(now: datetime) -> None:
    """With every process busy, no claim comes to see that a row is only waiting as its job asked."""
    soon_late = live_rows.with_status(Status.PREPARING).filter(
        late_at__lte=now + _LOOK_AHEAD, executor_id__isnull=False
    )
    # In the order of the index of waiting rows. `exists` would drop it, and might read all history.
    if not soon_late.order_by("executor_id", "company_id").values_list("id")[:1]:
        return
    running = Exists(Execution.objects.filter(job_id=OuterRef("job_id"), status=Status.RUNNING))
    excused = Q(running, job__overlap=Overlap.QUEUE)
    named = Semaphore.objects.filter(jobs__in=soon_late.values("job_id"))
    of_companies = Semaphore.company_limits.filter(company__in=soon_late.values("company_id"))
    for limit in semaphore_queue.limits({row.pk for row in (*named.distinct(), *of_companies)}):
        if sum(claimant.holds for claimant in semaphore_queue.ahead(limit)) < limit.capacity:
            continue
        if limit.scope == Scope.COMPANY:
            excused |= Q(company=limit.company_id) & ~Q(job__kind=Kind.STEPS)
        else:
            excused |= Q(job__in=Job.with_steps.filter(semaphores=limit.id, when_full=WhenFull.WAIT))
    with locking():
        rows = soon_late.filter(excused, held_rows.NOT_HELD).select_for_update(skip_locked=True, of=["self"])
        Execution.objects.filter(pk__in=list(rows.values_list("id", flat=True))).update(late_at=None)


def skip_overdue() -> bool:
    """One batch of those past their start deadline, or late with a policy that drops them. True if full."""
    with locking():
        rows = live_rows.run(_LOCK_OVERDUE, prepare=False, limit=BATCH)
        overdue.skip(dict(rows))
    return len(rows) == BATCH


def trim_backlogs(limit: int = BACKLOG_LIMIT) -> None:
    """One-offs and their steps neither count nor are dropped."""
    of_a_one_off = Exists(Execution.objects.filter(pk=OuterRef("parent_id"), one_off_key__isnull=False))
    waiting = live_rows.with_status(Status.PREPARING).filter(Q(parent=None) | ~of_a_one_off, one_off_key=None)
    for job_id, count in waiting.values_list("job_id").annotate(count=Count("id")).filter(count__gt=limit):
        with locking():
            oldest = (
                waiting.filter(job_id=job_id).order_by("due_at", "id").select_for_update(skip_locked=True)
            )
            ids = list(oldest.values_list("id", flat=True)[: min(count - limit, BATCH)])
            transitions.reject(ids, Outcome(Status.SKIPPED, Reason.BACKLOG_FULL, {"limit": limit}))

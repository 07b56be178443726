"""`after`: a job starts once every job that it names has succeeded since its last start."""

from datetime import datetime
from itertools import groupby
from operator import attrgetter

from orchestration.models import Execution
from orchestration.scheduling.enqueueing import prepare
from orchestration.states import Cause
from triggers.models import Link


def count_success(execution: Execution, now: datetime) -> None:
    """Call in the transaction that stores the success, so that it is counted exactly once."""
    followers = Link.objects.filter(after_id=execution.job_id).values("job_id")
    # All of each follower's links are locked: of two parents that end together, the second sees the first.
    links = Link.objects.filter(job_id__in=followers).select_related("job").order_by("job_id", "id")
    for _, group in groupby(links.select_for_update(of=["self"]), attrgetter("job_id")):
        own = list(group)
        follower = own[0].job
        successes = [
            execution.pk if link.after_id == execution.job_id else link.succeeded_execution_id for link in own
        ]
        if all(successes) and not follower.paused:
            Link.objects.filter(job=follower).update(succeeded_execution_id=None)
            prepare(
                follower, Cause.CHAIN, now, caused_by_executions=successes, parent_trace=execution.traceparent
            )
        else:
            Link.objects.filter(job=follower, after_id=execution.job_id).update(
                succeeded_execution_id=execution.pk
            )


def count_afresh(job_id: int, cause: str) -> None:
    """The job is starting. If a chain asked for that, its count began again then."""
    if cause not in (Cause.CHAIN, Cause.RETRY, Cause.RERUN):
        Link.objects.filter(job_id=job_id).update(succeeded_execution_id=None)

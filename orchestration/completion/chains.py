"""`after`: a job starts once every job that it names has succeeded since its last start.

The follower of a run for a past slot (a backfill, a replay or a catch-up) takes that slot.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter

from orchestration.completion import past_slots
from orchestration.models import Execution
from orchestration.scheduling.enqueueing import prepare
from orchestration.scheduling.replay import take_off_dead_letters
from orchestration.states import Cause, Status
from triggers.models import Job, Link


def count_success(execution: Execution, now: datetime) -> None:
    """Call in the transaction that stores the success, so that it is counted exactly once."""
    followers = Link.objects.filter(after_id=execution.job_id).values("job_id")
    # All of each follower's links are locked: of two parents that end together, the second sees the first.
    links = Link.objects.filter(job_id__in=followers).select_related("job").order_by("job_id", "id")
    locked = list(links.select_for_update(of=["self"]))
    is_past = bool(locked) and past_slots.is_for_a_past_slot(execution)
    for _, group in groupby(locked, attrgetter("job_id")):
        own = list(group)
        if is_past:
            _count_past(execution, own, now)
        elif successes := _count(execution, own):
            trace = execution.traceparent
            prepare(own[0].job, Cause.CHAIN, now, caused_by_executions=successes, parent_trace=trace)


def count_afresh(job_id: int, cause: str) -> None:
    """The job is starting. If a chain asked for that, its count began again then."""
    if cause not in (Cause.CHAIN, Cause.RETRY, Cause.RERUN):
        Link.objects.filter(job_id=job_id).update(succeeded_execution_id=None)


def _count(execution: Execution, links: Sequence[Link]) -> list[int]:
    """Notes the success in one follower's links. If that starts the follower, gives all of the successes."""
    follower = links[0].job
    counted = [
        execution.pk if one.after_id == execution.job_id else one.succeeded_execution_id for one in links
    ]
    if all(counted) and not follower.paused:
        Link.objects.filter(job=follower).update(succeeded_execution_id=None)
        return list(filter(None, counted))
    Link.objects.filter(job=follower, after_id=execution.job_id).update(succeeded_execution_id=execution.pk)
    return []


def _count_past(execution: Execution, links: Sequence[Link], now: datetime) -> None:
    """Parents that share the slot are matched by it. Others are counted in the links, as any success is."""
    follower, slot = links[0].job, execution.scheduled_at
    others = [link.after_id for link in links if link.after_id != execution.job_id]
    rows = past_slots.rows_of(slot, [follower.pk, *others])
    earlier = [row for row in rows if row.job_id == follower.pk and row.trigger_id is None]
    answered = {key for row in earlier for key in row.caused_by_executions or ()}
    latest = {row.job_id: row for row in rows} | {execution.job_id: execution}
    successes = [
        row.pk
        for link in links
        if (row := latest.get(link.after_id))
        and (row is execution or (row.status == Status.SUCCESS and row.pk not in answered))
    ]
    if len(successes) == len(links) and not follower.paused:
        used = Link.objects.filter(job=follower, succeeded_execution_id__in=successes)
        used.update(succeeded_execution_id=None)
    else:
        successes = [] if _would_upset_the_count(execution, links, latest) else _count(execution, links)
    if successes:
        _follow(execution, follower, successes, earlier[-1] if earlier else None, now)


def _would_upset_the_count(
    execution: Execution, links: Sequence[Link], in_the_slot: dict[int | None, Execution]
) -> bool:
    """An old slot must neither use up nor displace a success that today's run of the follower waits on."""
    if not past_slots.has_a_later_slot(execution):
        return False
    if all(link.after_id in in_the_slot for link in links):
        return True
    counted = Execution.objects.filter(pk__in=[link.succeeded_execution_id or 0 for link in links])
    return not all(map(past_slots.is_for_a_past_slot, counted))


def _follow(
    parent: Execution, follower: Job, successes: list[int], earlier: Execution | None, now: datetime
) -> None:
    """`earlier` is the follower's latest row for that slot, if a chain has started it for the slot before."""
    earlier = earlier and Execution.objects.filter(pk=earlier.pk).select_for_update().first()
    if earlier and earlier.status == Status.PREPARING:  # It has yet to start, so it answers these too.
        answers = list(dict.fromkeys([*(earlier.caused_by_executions or ()), *successes]))
        Execution.objects.filter(pk=earlier.pk).update(caused_by_executions=answers)
        return
    # A running row keeps the place of its next attempt for its own retry.
    if earlier and (earlier.status == Status.RUNNING or earlier.next_attempts.exists()):
        earlier = None
    if earlier:
        take_off_dead_letters([earlier])
    prepare(
        follower,
        Cause.CHAIN,
        now,
        slot=parent.scheduled_at,
        previous=earlier,
        attempt=earlier.attempt + 1 if earlier else 1,
        caused_by_executions=successes,
        parent_trace=parent.traceparent,
    )

"""Who holds a semaphore and who is owed it next. There is no counter: the holders are the RUNNING rows."""

from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime

from executors.clock import database_now
from executors.roster import load_executors
from orchestration import wakes
from orchestration.gates import Claimant
from orchestration.runtime import sql
from triggers.models import Semaphore

_END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)


def queue_for(
    semaphore_id: int, company_id: int, capacity: int, due_at: datetime = _END_OF_TIME, execution_id: int = 0
) -> list[Claimant]:
    """The holders, and up to `capacity` of the oldest waiters that come before the given execution."""
    with sql.planned():
        rows = sql.run(
            sql.SEMAPHORE_QUEUE,
            semaphore=semaphore_id,
            company=company_id,
            limit=capacity,
            due_at=due_at,
            id=execution_id,
        )
    return [Claimant._make(row[:4]) for row in rows]


def wake_waiters(semaphore_ids: Collection[int]) -> None:
    """After a release: wake the executors of the waiters that now have a place."""
    owed: Counter[int] = Counter()
    for key, company_id, capacity in Semaphore.objects.filter(pk__in=semaphore_ids).values_list(
        "id", "company_id", "capacity"
    ):
        owed.update(
            one.executor_id for one in queue_for(key, company_id, capacity)[:capacity] if one.executor_id
        )
    if owed:
        executors = load_executors(database_now())
        for executor_id in owed.keys() & executors.keys():
            wakes.wake(executors[executor_id], owed[executor_id])

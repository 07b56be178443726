"""What history says about runs for past slots, as far as chains need to know."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q

from orchestration.models import Execution
from orchestration.runtime import sql
from orchestration.runtime.times import instant
from orchestration.states import Cause, follows_a_past_slot
from triggers.models import Trigger

# The attempt that a schedule, a chain or a person asked for, from which retries and reruns led to this one.
_ASKED_FOR = """
WITH RECURSIVE attempts(id) AS (
  SELECT CAST(%(id)s AS bigint)
  UNION ALL
  SELECT (SELECT previous_id FROM orchestration_execution WHERE id = attempts.id AND retries > 0)
  FROM attempts WHERE id IS NOT NULL)
SELECT cause, due_at, started_at FROM orchestration_execution WHERE id = (SELECT MIN(id) FROM attempts)
"""


def is_for_a_past_slot(execution: Execution) -> bool:
    """It was backfilled, replayed or caught up, or it follows or retries a run that was."""
    cause, due_at, started_at = execution.cause, execution.due_at, execution.started_at
    if execution.retries and (rows := sql.run(_ASKED_FOR, prepare=False, id=execution.pk)):
        cause, due_at, started_at = rows[0]
    if cause == Cause.SCHEDULE and started_at:  # Slots also pile up when they are fired on time.
        return instant(started_at) - instant(due_at) >= timedelta(seconds=settings.AGENDA.misfire_grace)
    return cause in (Cause.BACKFILL, Cause.REPLAY, Cause.CATCH_UP) or follows_a_past_slot(
        cause, execution.scheduled_at, instant(due_at)
    )


def rows_of(slot: datetime, job_ids: Collection[int]) -> list[Execution]:
    """Oldest first. Naming the triggers lets the search use the index of slots."""
    triggers = list(Trigger.objects.filter(job_id__in=job_ids).values_list("id", flat=True))
    rows = Execution.objects.filter(scheduled_at=slot, job_id__in=job_ids, one_off_key=None)
    found = [row for part in (Q(trigger_id__in=triggers), Q(trigger=None)) for row in rows.filter(part)]
    return sorted(found, key=lambda row: row.pk)


def has_a_later_slot(execution: Execution) -> bool:
    slot = execution.scheduled_at
    later = Execution.objects.filter(
        job_id=execution.job_id or 0, prepared_at__gt=slot, scheduled_at__gt=slot
    )
    return bool(later.order_by("-prepared_at").values_list("id")[:1])

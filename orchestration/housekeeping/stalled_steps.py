"""Carries forward the runs of steps that no step's own result will."""

from datetime import datetime

from django.db.models import Q

from executors.locking import locking
from orchestration.completion import steps
from orchestration.models import Execution
from orchestration.models.execution import FOR_ITS_RUN
from orchestration.runtime import live_rows, sql
from orchestration.states import Status

_BATCH = 100


def advance(now: datetime) -> None:
    """Those with a step that ended without starting, those past their timeout, and those told to stop."""
    ended = Execution.objects.filter(FOR_ITS_RUN).order_by("id")
    while ended.values_list("id")[:1]:
        with locking(settings=sql.BRIEF_LOCK_WAITS):
            rows = dict(ended.select_for_update(skip_locked=True).values_list("id", "parent_id")[:_BATCH])
            Execution.objects.filter(pk__in=rows).update(unreported=False)
            steps.advance(set(rows.values()))
        if len(rows) < _BATCH:
            break
    must_end = Q(expires_at__lte=now) | Q(stop_request__isnull=False)
    runs = live_rows.with_status(Status.RUNNING).filter(must_end, graph__isnull=False)
    for key in list(runs.values_list("id", flat=True)):
        with locking():
            steps.advance(
                list(runs.filter(pk=key).select_for_update(skip_locked=True).values_list("id", flat=True))
            )

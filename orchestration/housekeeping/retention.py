"""Deletes old history, a short transaction at a time."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef

from executors.locking import locking
from executors.models import Company
from orchestration.models import Execution, OutputChunk

BATCH = 500


def prune(now: datetime) -> int:
    """One batch. What is live, and dead letters that nobody has dealt with, stay whatever their age."""
    if not settings.AGENDA.history_retention:
        return 0
    cutoff = now - timedelta(seconds=settings.AGENDA.history_retention)
    old = Execution.objects.filter(prepared_at__lt=cutoff, finished_at__lt=cutoff, dead_letter=False)
    ids: list[int] = []
    with locking():
        # History is indexed by company first.
        for company in Company.objects.filter(Exists(old.filter(company_id=OuterRef("pk"))))[:BATCH]:
            rows = old.filter(company=company).order_by("prepared_at").select_for_update(skip_locked=True)
            ids += rows.values_list("id", flat=True)[: BATCH - len(ids)]
            if len(ids) == BATCH:
                break
        OutputChunk.objects.filter(execution_id__in=ids).delete()
        Execution.objects.filter(pk__in=ids).delete()
    return len(ids)

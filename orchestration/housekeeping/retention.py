"""Deletes old history, a short transaction at a time."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q

from executors.locking import locking
from executors.models import Company
from orchestration.models import Execution, OutputChunk
from orchestration.models.one_offs import PREPARED
from triggers.models import Job

BATCH = 500


def prune(now: datetime) -> int:
    """One batch. What is live, and dead letters that nobody has dealt with, stay whatever their age."""
    if not settings.AGENDA.history_retention:
        return 0
    cutoff = now - timedelta(seconds=settings.AGENDA.history_retention)
    old = Execution.objects.filter(
        PREPARED, prepared_at__lt=cutoff, finished_at__lt=cutoff, dead_letter=False
    )
    # Steps go with their run. That stays as long as a later attempt does, which may have kept their results.
    resumed = Exists(Execution.objects.filter(previous_id=OuterRef("pk")))
    old = old.filter(Q(graph__isnull=True) | ~resumed, parent=None)
    ids: list[int] = []
    with locking():
        # History is indexed by company first.
        for company in Company.objects.filter(Exists(old.filter(company_id=OuterRef("pk"))))[:BATCH]:
            rows = old.filter(company=company).order_by("prepared_at").select_for_update(skip_locked=True)
            ids += rows.values_list("id", flat=True)[: BATCH - len(ids)]
            if len(ids) == BATCH:
                break
        steps = Execution.objects.filter(parent_id__in=ids)
        OutputChunk.objects.filter(execution_id__in=steps.values("id")).delete()
        steps.delete()
        OutputChunk.objects.filter(execution_id__in=ids).delete()
        Execution.objects.filter(pk__in=ids).delete()
    if len(ids) < BATCH:
        _forget_retired_steps(cutoff)
    return len(ids)


def _forget_retired_steps(cutoff: datetime) -> None:
    """Those that history no longer names, and that no run could still come to."""
    named = Execution.objects.filter(job_id=OuterRef("pk"))
    begun_before = Execution.objects.filter(
        job_id=OuterRef("parent_id"), finished_at__isnull=True, prepared_at__lte=OuterRef("retired_at")
    )
    retired = Job.with_steps.filter(parent__isnull=False, retired_at__lt=cutoff)
    if ids := list(
        retired.filter(~Exists(named), ~Exists(begun_before)).values_list("id", flat=True)[:BATCH]
    ):
        Job.with_steps.filter(pk__in=ids).delete()

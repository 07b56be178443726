"""A page of history across companies, with no index that spans them: each one slows every run.

History is indexed by time within each company, and within each job. Call either an *owner*. One look at each
owner's newest row tells which owners can be on the page at all. One look at each of those owners' oldest row
that would still fit tells where the page ends at the latest. So the cost does not grow with history.
"""

from datetime import datetime

from django.db.models import OuterRef, QuerySet, Subquery

from executors.models import Company
from orchestration.models import Execution
from scheduler_project.facade.activity import without_jit
from triggers.models import Job


def narrowed(
    rows: QuerySet[Execution], owners: QuerySet[Company] | QuerySet[Job], limit: int
) -> QuerySet[Execution]:
    """A part of `rows` that has their newest `limit`, and about that many of each owner at most."""
    field, everyone = ("job_id", Job.with_steps) if owners.model is Job else ("company_id", Company.objects)
    times = rows.filter(**{field: OuterRef("pk")}).order_by("-prepared_at", "-id").values("prepared_at")
    with without_jit():
        newest: dict[int, datetime] = {
            key: moment for key, moment in owners.order_by().values_list("pk", Subquery(times[:1])) if moment
        }
        # Rows of one tick are prepared at the same time, so all owners that tie with the last one stay.
        bounds = sorted(newest.values(), reverse=True)[limit - 1 : limit]
        ids = [key for key, moment in newest.items() if not bounds or moment >= bounds[0]]
        within = times.filter(prepared_at__gte=bounds[0]) if bounds else times
        last = everyone.filter(pk__in=ids).values_list(Subquery(within[limit - 1 : limit]))
        bounds += [moment for (moment,) in last.order_by() if moment]
    rows = rows.filter(**{f"{field}__in": ids})
    return rows.filter(prepared_at__gte=max(bounds)) if bounds else rows

"""History in sums. Each sum reads a bounded stretch of an index, so its cost does not grow with history."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.db.models import Count, IntegerField, Q, QuerySet
from django.db.models.expressions import RawSQL

from executors.models import Role
from orchestration.models import Execution
from orchestration.models.one_offs import PREPARED, UNPREPARED
from orchestration.models.slot_search import FAR_FROM_SLOT, FarFromSlot, preparation_range
from orchestration.runtime import sql
from orchestration.states import MISSES, Reason, Status
from scheduler_project.facade.core import Core

RECENT = 20
MOST_COUNTED = 5000
MOST_IN_GRID = 1500
# Ended without success, and not because a calendar or a person wanted it so. The first two terms are those
# of the partial indexes.
WENT_WRONG = (
    Q(finished_at__isnull=False)
    & ~Q(status=Status.SUCCESS)
    & (
        Q(reason__in=sorted(MISSES))
        | ~Q(status=Status.SKIPPED) & ~Q(reason__in=(Reason.STOPPED, Reason.REPLACED))
    )
)

# What counts executions counts a run of steps once.
WHOLE_RUN = Q(parent_id__isnull=True)

_TABLE = Execution._meta.db_table
_FAR_FROM_SLOT = FAR_FROM_SLOT[connection.vendor].format(prepared="prepared_at", scheduled="scheduled_at")

_SPAN = dict.fromkeys(("begins", "ends", "first_prepared", "last_prepared"), "timestamptz")
_NEAR_BY_SPAN = f"""
SELECT (SELECT COUNT(*) FROM (
  SELECT 1 FROM {_TABLE}
  WHERE company_id = %(company)s AND prepared_at BETWEEN span.first_prepared AND span.last_prepared
    AND scheduled_at >= span.begins AND scheduled_at < span.ends AND parent_id IS NULL
    AND NOT {_FAR_FROM_SLOT}
  ORDER BY prepared_at LIMIT {MOST_COUNTED}) AS counted) AS total
FROM {sql.table_from("span", **_SPAN)} ORDER BY span.begins
"""


class Result(NamedTuple):
    id: int
    status: str
    scheduled_at: datetime
    duration: float | None


class Period(NamedTuple):
    """Each count stops at MOST_COUNTED."""

    start: datetime
    end: datetime
    total: int
    went_wrong: int


class Activity(Core):
    def recent_results(self, job_ids: Sequence[int]) -> dict[int, list[Result]]:
        """Each job's last RECENT executions, oldest first."""
        results: dict[int, list[Result]] = defaultdict(list)
        if not job_ids:
            return results
        one = f"SELECT id FROM {_TABLE} WHERE job_id = %s AND prepared_at > %s {_newest(RECENT)}"
        values = [value for key in job_ids for value in (key, _stored(UNPREPARED))]
        rows = Execution.objects.filter(pk__in=RawSQL(_for_each(one, len(job_ids)), values)).order_by(
            "prepared_at", "id"
        )
        for company, job, key, status, slot, began, ended in rows.values_list(
            "company_id", "job_id", "id", "status", "scheduled_at", "started_at", "finished_at"
        ):
            if self._has(Role.VIEWER, company):
                took = (ended - began).total_seconds() if began and ended else None
                results[job].append(Result(key, status, slot, took))
        return results

    def periods(self, edges: Sequence[datetime]) -> list[Period]:
        """Whole runs, by the time of the slot, as history shows it."""
        own, spans = Execution.objects.filter(WHOLE_RUN, company=self._company), list(pairwise(edges))
        bounds = [dict(zip(_SPAN, (*span, *preparation_range(*span)), strict=True)) for span in spans]
        with without_jit():
            near = sql.run(_NEAR_BY_SPAN, prepare=False, company=self._company.pk, span=sql.records(bounds))
        near_slots = own.filter(~Q(FarFromSlot()), prepared_at__range=preparation_range(edges[0], edges[-1]))
        wrong = Counter(dict(_counts_by_period(near_slots.filter(WENT_WRONG), edges)))
        # As a condition, WENT_WRONG would lead the search of these few rows through all that ended badly.
        far_rows = own.filter(PREPARED, FarFromSlot()).annotate(went_wrong=WENT_WRONG)
        far: Counter[int] = Counter()
        for index, went_wrong, count in _counts_by_period(far_rows, edges, "went_wrong"):
            far[index] += count
            wrong[index] += count if went_wrong else 0
        return [
            Period(*span, min(near[index].total + far[index], MOST_COUNTED), min(wrong[index], MOST_COUNTED))
            for index, span in enumerate(spans)
        ]

    def dead_letter_count(self, limit: int) -> int:
        rows = Execution.objects.filter(company=self._company, dead_letter=True).order_by("prepared_at")
        return rows[:limit].count()

    def time_grid(self, job_ids: Sequence[int], edges: Sequence[datetime]) -> dict[int, list[Counter[str]]]:
        """For each job and period, how many slots' executions are in each status.

        Of those that were prepared near their slot, only a job's newest MOST_IN_GRID count.
        """
        grid: dict[int, list[Counter[str]]] = {key: [Counter() for _ in edges[1:]] for key in job_ids}
        if not job_ids:
            return grid
        one = (
            f"SELECT company_id, job_id, status, scheduled_at FROM {_TABLE} "
            "WHERE job_id = %s AND prepared_at BETWEEN %s AND %s "
            f"AND scheduled_at >= %s AND scheduled_at < %s AND NOT {_FAR_FROM_SLOT} {_newest(MOST_IN_GRID)}"
        )
        period = _period_of_the_slot(edges)
        bounds = list(map(_stored, (*preparation_range(edges[0], edges[-1]), edges[0], edges[-1])))
        for company, job, status, index, count in _fetch(
            f"SELECT company_id, job_id, status, {period.sql}, COUNT(*) "
            f"FROM ({_for_each(one, len(job_ids))}) AS newest GROUP BY 1, 2, 3, 4",
            [*period.params, *(value for key in job_ids for value in (key, *bounds))],
        ):
            if company == self._company.pk:
                grid[job][index][status] = count
        far = Execution.objects.filter(PREPARED, FarFromSlot(), company=self._company, job_id__in=job_ids)
        for index, job, status, count in _counts_by_period(far, edges, "job_id", "status"):
            grid[job][index][status] += count
        return grid


def usual_duration(results: Sequence[Result]) -> float | None:
    durations = [one.duration for one in results if one.status == Status.SUCCESS and one.duration is not None]
    return median(durations) if durations else None


def _counts_by_period(rows: QuerySet[Execution], edges: Sequence[datetime], *columns: str) -> list[Any]:
    """The index of the period that holds the slot, the columns, and the count."""
    period = _period_of_the_slot(edges)
    rows = rows.filter(scheduled_at__gte=edges[0], scheduled_at__lt=edges[-1])
    return list(rows.annotate(period=period).values_list("period", *columns).annotate(Count("id")))


def _period_of_the_slot(edges: Sequence[datetime]) -> RawSQL:
    cases = " ".join(f"WHEN scheduled_at < %s THEN {index}" for index in range(len(edges) - 1))
    return RawSQL(f"CASE {cases} END", list(map(_stored, edges[1:])), IntegerField())


def _newest(limit: int) -> str:
    return f"ORDER BY prepared_at DESC, id DESC LIMIT {limit}"


def _for_each(select: str, times: int) -> str:
    """The ORM cannot join limited selects on SQLite, and a window function would read all of a job's rows."""
    return " UNION ALL ".join([f"SELECT * FROM ({select}) AS part"] * times)


def _stored(moment: datetime) -> Any:
    return connection.ops.adapt_datetimefield_value(moment)


@contextmanager
def without_jit() -> Iterator[None]:
    """PostgreSQL would compile a query of many parts or many looks, which takes longer than running it."""
    if connection.vendor != "postgresql":
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL jit = off")
        yield


def _fetch(statement: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor, without_jit():
        cursor.execute(statement, values)
        return list(cursor.fetchall())

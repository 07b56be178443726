"""History in sums. Each sum reads a bounded stretch of an index, so its cost does not grow with history."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.db.models import Q
from django.db.models.expressions import RawSQL

from orchestration.models import Execution
from orchestration.states import Status
from scheduler_project.facade.core import Core

RECENT = 20
MOST_COUNTED = 5000
MOST_IN_GRID = 1500
UNSUCCESSFUL = Q(finished_at__isnull=False) & ~Q(status=Status.SUCCESS)

_TABLE = Execution._meta.db_table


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
    unsuccessful: int


class Activity(Core):
    def recent_results(self, job_ids: Sequence[int]) -> dict[int, list[Result]]:
        """Each job's last RECENT executions, oldest first."""
        results: dict[int, list[Result]] = defaultdict(list)
        if not job_ids:
            return results
        newest = _for_each(f"SELECT id FROM {_TABLE} WHERE job_id = %s {_newest(RECENT)}", len(job_ids))
        rows = Execution.objects.filter(pk__in=RawSQL(newest, job_ids)).order_by("prepared_at", "id")
        for company, job, key, status, slot, began, ended in rows.values_list(
            "company_id", "job_id", "id", "status", "scheduled_at", "started_at", "finished_at"
        ):
            if company == self._company.pk:
                took = (ended - began).total_seconds() if began and ended else None
                results[job].append(Result(key, status, slot, took))
        return results

    def periods(self, edges: Sequence[datetime]) -> list[Period]:
        within = f"SELECT 1 FROM {_TABLE} WHERE company_id = %s AND prepared_at >= %s AND prepared_at < %s"
        unsuccessful = f"{within} AND finished_at IS NOT NULL AND NOT (status = 'SUCCESS')"
        counts = [
            f"(SELECT COUNT(*) FROM ({rows} ORDER BY prepared_at LIMIT {MOST_COUNTED}) AS counted)"
            for rows in (within, unsuccessful)
        ]
        spans = list(pairwise(edges))
        values = [value for span in spans for value in (self._company.pk, *map(_stored, span)) * 2]
        [row] = _fetch(f"SELECT {', '.join(counts * len(spans))}", values)
        return [Period(*span, *row[2 * index : 2 * index + 2]) for index, span in enumerate(spans)]

    def grid(self, job_ids: Sequence[int], edges: Sequence[datetime]) -> dict[int, list[dict[str, int]]]:
        """For each job and period, how many are in each status. Only a job's newest MOST_IN_GRID count."""
        grid: dict[int, list[dict[str, int]]] = {key: [{} for _ in edges[1:]] for key in job_ids}
        if not job_ids:
            return grid
        one = (
            f"SELECT company_id, job_id, status, prepared_at FROM {_TABLE} "
            f"WHERE job_id = %s AND prepared_at >= %s AND prepared_at < %s {_newest(MOST_IN_GRID)}"
        )
        period = " ".join(f"WHEN prepared_at < %s THEN {index}" for index in range(len(edges) - 1))
        bounds = list(map(_stored, edges))
        for company, job, status, index, count in _fetch(
            f"SELECT company_id, job_id, status, CASE {period} END, COUNT(*) "
            f"FROM ({_for_each(one, len(job_ids))}) AS newest GROUP BY 1, 2, 3, 4",
            [*bounds[1:], *(value for key in job_ids for value in (key, bounds[0], bounds[-1]))],
        ):
            if company == self._company.pk:
                grid[job][index][status] = count
        return grid


def usual_duration(results: Sequence[Result]) -> float | None:
    durations = [one.duration for one in results if one.status == Status.SUCCESS and one.duration is not None]
    return median(durations) if durations else None


def _newest(limit: int) -> str:
    return f"ORDER BY prepared_at DESC, id DESC LIMIT {limit}"


def _for_each(select: str, times: int) -> str:
    """The ORM cannot join limited selects on SQLite, and a window function would read all of a job's rows."""
    return " UNION ALL ".join([f"SELECT * FROM ({select}) AS part"] * times)


def _stored(moment: datetime) -> Any:
    return connection.ops.adapt_datetimefield_value(moment)


@contextmanager
def _without_jit() -> Iterator[None]:
    """PostgreSQL would compile each of the many parts, which takes three times as long as running them."""
    if connection.vendor != "postgresql":
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL jit = off")
        yield


def _fetch(sql: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor, _without_jit():
        cursor.execute(sql, values)
        return list(cursor.fetchall())

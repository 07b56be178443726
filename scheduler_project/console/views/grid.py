"""Jobs by time: each cell shows the worst that happened in it."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from orchestration.states import Status
from scheduler_project.console.pages import page, typed
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.console.views.now import history_bounds, last_hours
from scheduler_project.facade.activity import MOST_IN_GRID

PAGE_SIZE = 20
_WORST_FIRST = (
    *(Status.FAIL, Status.NO_JOBINFO, Status.UNABLE_TO_DETERMINE, Status.INTERRUPTED),
    *(Status.ABORTED_RED_SEMAPHORE, Status.PARALLEL_ABORTED, Status.SKIPPED),
    *(Status.RUNNING, Status.PREPARING, Status.SUCCESS),
)


class Cell(NamedTuple):
    """`uncounted` is for a period that lies beyond the newest MOST_IN_GRID executions of its job."""

    bounds: str
    worst: str
    summary: str
    uncounted: bool


def grid(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    is_week = typed(request, "span") == "week"
    edges = last_hours(28, 6) if is_week else last_hours(24)
    found = scheduler.jobs(search=typed(request, "q"), after=typed(request, "after"), limit=PAGE_SIZE + 1)
    jobs = found[:PAGE_SIZE]
    bounds = [history_bounds(start, end) for start, end in pairwise(edges)]
    counts = scheduler.time_grid([job.id for job in jobs], edges)
    return page(
        request,
        "grid",
        _("History"),
        is_week=is_week,
        starts=edges[:-1],
        rows=[(job.name, _cells(bounds, counts[job.id])) for job in jobs],
        following=jobs[-1].name if found[PAGE_SIZE:] else None,
    )


def _cells(bounds: list[str], periods: list[Counter[str]]) -> list[Cell]:
    cells, seen, too_many = [], 0, _("(too many to count: open the list)")
    for own, counts in reversed(list(zip(bounds, periods, strict=True))):
        present = [status for status in _WORST_FIRST if status in counts]
        summary = ", ".join(f"{status.label}: {counts[status]}" for status in present)
        seen += sum(counts.values())
        if seen >= MOST_IN_GRID:
            summary = f"{summary} {too_many}".strip()
        cells.append(Cell(own, present[0] if present else "", summary, seen >= MOST_IN_GRID))
    return cells[::-1]

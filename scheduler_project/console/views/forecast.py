"""The next hours of each executor and semaphore, as a timeline."""

from datetime import UTC, datetime, timedelta

from django.http import HttpRequest, HttpResponse
from django.utils import dateformat, timezone
from django.utils.html import format_html_join
from django.utils.translation import gettext as _

from scheduler_project.console.pages import number, page, typed
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.forecast import Lane

MOST_LANES = 30
MOST_WARNINGS = 20
MOST_TICKS = 8
# A label beyond this would run off the edge.
_LAST_TICK = 0.92


def timeline(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    hours = number(typed(request, "hours") or "24")
    forecast = scheduler.forecast(hours=hours, without=typed(request, "without") or None)
    # The stranded lane must not be cut off, nor a semaphore for the sake of hundreds of companies.
    lanes = sorted(forecast.lanes, key=lambda lane: (lane.kind != "stranded", lane.kind == "company"))
    lanes = lanes[:MOST_LANES]
    moments = [timezone.localtime(load.at) for load in lanes[0].timeline] if lanes else []
    labels = [dateformat.format(moment, f"D {_('M j')} H:i") for moment in moments]
    bucket = timedelta(seconds=forecast.bucket_seconds)
    return page(
        request,
        "forecast",
        _("Forecast"),
        forecast=forecast,
        hours=hours,
        executors=scheduler.executors(),
        lanes=[(lane, _bars(lane, labels), lane.capacity / _top(lane)) for lane in lanes],
        more_lanes=len(forecast.lanes[MOST_LANES:]),
        ticks=_ticks(forecast.start, forecast.end),
        warnings=[(one, one.end - one.start > bucket) for one in forecast.warnings[:MOST_WARNINGS]],
        unlisted=len(forecast.warnings[MOST_WARNINGS:]),
    )


def _ticks(start: datetime, end: datetime) -> list[tuple[str, float]]:
    """Round hours or midnights on the viewer's clock, each with its place along the timeline, from 0 to 1."""
    hours = (end - start) / timedelta(hours=1)
    step = next((step for step in (1, 3, 6, 12) if hours / step <= MOST_TICKS), 24)
    midnight = timezone.localtime(start).replace(hour=0, minute=0, second=0, microsecond=0)
    # Adding to a local time moves its wall clock, so a change of the clocks does not shift the later ticks.
    walls = (midnight + timedelta(hours=hour) for hour in range(0, int(hours) + 26, step))
    placed = ((wall, (wall.astimezone(UTC) - start) / (end - start)) for wall in walls)
    return [
        (dateformat.format(wall, "H:i" if wall.hour else "D j"), place)
        for wall, place in placed
        if 0 <= place < _LAST_TICK
    ]


def _top(lane: Lane) -> int:
    return max(lane.peak, lane.capacity, 1)


def _bars(lane: Lane, labels: list[str]) -> str:
    summary = _("%(time)s · runs: %(runs)s, at once: %(peak)s")
    return format_html_join(
        "",
        '<i class="{}" style="height:{}%" title="{}"></i>',
        (
            (
                "hatched" if load.over else "",
                round(100 * load.peak / _top(lane)),
                summary % {"time": label, "runs": load.runs, "peak": load.peak},
            )
            for load, label in zip(lane.timeline, labels, strict=True)
        ),
    )

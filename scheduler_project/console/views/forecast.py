"""The next hours of each executor and semaphore, as a timeline."""

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.html import format_html_join
from django.utils.translation import gettext as _

from scheduler_project.console.pages import number, page, typed
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.forecast import Lane

MOST_LANES = 30
MOST_WARNINGS = 20


def timeline(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    hours = number(typed(request, "hours") or "24")
    forecast = scheduler.forecast(hours=hours, without=typed(request, "without") or None)
    # The stranded lane comes last, and is the one that must not be cut off.
    lanes = sorted(forecast.lanes, key=lambda lane: lane.kind != "stranded")[:MOST_LANES]
    moments = [timezone.localtime(load.at) for load in lanes[0].timeline] if lanes else []
    labels = [f"{moment:%H:%M}" for moment in moments]
    return page(
        request,
        "forecast",
        _("Forecast"),
        forecast=forecast,
        hours=hours,
        executors=scheduler.executors(),
        lanes=[(lane, _bars(lane, labels), lane.capacity / _top(lane)) for lane in lanes],
        ticks=moments[::12],
        warnings=forecast.warnings[:MOST_WARNINGS],
        unlisted=len(forecast.warnings[MOST_WARNINGS:]),
    )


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

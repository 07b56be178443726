"""`forecast`: the load to come, as a timeline."""

from datetime import datetime, timedelta
from math import ceil

import click

from orchestration.forecast.loading import MOST_TRIGGERS
from scheduler_project.cli.caller import company_option, local_time
from scheduler_project.cli.options import json_option
from scheduler_project.cli.output import counted, print_json, print_table, remark, say
from scheduler_project.facade import Scheduler
from scheduler_project.facade.forecast import LONGEST_HOURS, Forecast, Lane, Load, Overload
from triggers.schedules import format_duration

_BARS = "▁▂▃▄▅▆▇█"
_BUCKETS_A_MARK = 2


@click.command()
@click.option("--without", metavar="EXECUTOR", help="As if this executor were gone.")
@click.option("--hours", type=click.IntRange(1, LONGEST_HOURS), default=24, show_default=True)
@company_option
@json_option
def forecast(scheduler: Scheduler, without: str | None, hours: int, as_json: bool) -> None:
    """Show the load to come on each executor and semaphore, and warn where it is too much.

    In the timeline, a full bar is every place taken, and ! is more than that.
    """
    found = scheduler.forecast(hours=hours, without=without)
    if as_json:
        print_json(_with_warnings(lane, found) for lane in found.lanes)
    else:
        print_table(
            ("kind", "name", "runs", "peak", "places", f"{_clock(found.start)} to {_clock(found.end)}"),
            ((x.kind, x.name, x.runs, x.peak, x.capacity, _timeline(x)) for x in found.lanes),
            "No executor is available, and nothing is due.",
        )
        for warning in found.warnings:
            say(f"Warning: {_in_words(warning)}")
    if found.untimed_jobs:
        remark(f"With no success to go by, counted as one second each: {counted(found.untimed_jobs, 'job')}.")
    if found.averaged_jobs:
        remark(f"Counted as a steady load, not run by run: {counted(found.averaged_jobs, 'job')}.")
    if found.incomplete_from:
        remark(
            f"Load is missing from {_clock(found.incomplete_from)} on: {MOST_TRIGGERS:,} triggers were read."
        )


def _with_warnings(lane: Lane, found: Forecast) -> dict[str, object]:
    own = [warning for warning in found.warnings if (warning.kind, warning.name) == (lane.kind, lane.name)]
    return {**dict(lane), "warnings": own}


def _timeline(lane: Lane) -> str:
    starts = range(0, len(lane.timeline), _BUCKETS_A_MARK)
    return "".join(_mark(lane.timeline[start : start + _BUCKETS_A_MARK], lane.capacity) for start in starts)


def _mark(loads: list[Load], capacity: int) -> str:
    if any(load.over for load in loads):
        return "!"
    peak = min(max(load.peak for load in loads), capacity)
    return _BARS[ceil(peak / capacity * len(_BARS)) - 1] if peak else "·"


def _in_words(warning: Overload) -> str:
    when, jobs = f"from {_clock(warning.start)} to {_clock(warning.end)}", ", ".join(warning.jobs)
    if warning.kind == "stranded":
        return f"{when}, no executor may run {jobs}."
    wait = format_duration(timedelta(seconds=ceil(warning.wait)))
    kind, unit = ("executor", "processes") if warning.kind == "processes" else (warning.kind, "places")
    return (
        f"{when}, the {kind} {warning.name} is asked for {warning.peak:,} {unit}"
        f" and has {warning.capacity:,}."
        + (f" Waits reach {wait}." if warning.wait else "")
        + (f" {counted(warning.aborted, 'run')} would be aborted." if warning.aborted else "")
        + (f" {counted(warning.skipped, 'run')} would miss a start deadline." if warning.skipped else "")
        + (f" Heaviest: {jobs}." if jobs else "")
    )


def _clock(moment: datetime) -> str:
    return f"{local_time(moment):%a %H:%M}"

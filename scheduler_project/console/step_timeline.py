"""A run's steps along the time that it took. Places are fractions of the timeline's width."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler_project.facade.execution_views import ExecutionView, StepView

# A deadline further off than this many times the run's length would squeeze the bars, so it is only named.
_FURTHEST_DEADLINE = 4
_TICKS = 4


class Stretch(NamedTuple):
    start: float
    width: float


class Line(NamedTuple):
    """`waited` goes from the step's turn to the start of its last attempt. A kept step has no stretch."""

    step: StepView
    waited: Stretch | None
    ran: Stretch | None
    seconds: float | None
    on_longest_path: bool


class Deadline(NamedTuple):
    """`place` is None if it lies outside the timeline."""

    at: datetime
    place: float | None


class Timeline(NamedTuple):
    lines: list[Line]
    longest_path: list[str]
    # Each one's place, and the seconds since the run began.
    ticks: list[tuple[float, float]]
    deadlines: list[Deadline]


def timeline_of(
    start: datetime, end: datetime, steps: Sequence[StepView], deadlines: Sequence[datetime]
) -> Timeline:
    """`end` is the run's end, or now."""
    own = {step.name: step.execution for step in steps if step.execution and not step.kept}
    ends = {name: one.finished_at or end for name, one in own.items()}
    took = max(max([end, *ends.values()]) - start, timedelta(milliseconds=1))
    near = [at for at in deadlines if start <= at <= start + _FURTHEST_DEADLINE * took]
    whole = max([took, *(at - start for at in near)])

    def stretch(since: datetime, until: datetime) -> Stretch:
        since = max(since, start)
        return Stretch((since - start) / whole, max((until - since) / whole, 0))

    def line(step: StepView) -> Line:
        if (one := own.get(step.name)) is None or not _took_time(one):
            return Line(step, None, None, step.execution.duration if step.execution else None, False)
        turn = max((ends[name] for name in step.after if name in ends), default=start)
        began, ended = one.started_at, ends[step.name]
        ran = stretch(began, ended) if began else None
        seconds = (ended - began).total_seconds() if began and one.live else one.duration
        return Line(step, stretch(turn, began or ended), ran, seconds, step.name in path)

    path = _longest_path(steps, own, ends)
    return Timeline(
        list(map(line, steps)),
        path,
        [(tick / _TICKS, whole.total_seconds() * tick / _TICKS) for tick in range(_TICKS)],
        [Deadline(at, (at - start) / whole if at in near else None) for at in deadlines],
    )


def _took_time(execution: ExecutionView) -> bool:
    """False of a step that was skipped without ever having its turn."""
    return bool(execution.started_at) or execution.finished_at != execution.prepared_at


def _longest_path(
    steps: Sequence[StepView], own: dict[str, ExecutionView], ends: dict[str, datetime]
) -> list[str]:
    """The step that ended last, the one that it waited for longest, and so on back to the start."""
    after, path = {step.name: step.after for step in steps}, list[str]()
    candidates = [name for name, one in own.items() if _took_time(one)]
    while candidates:
        # Of those that are still going, the one whose turn came first.
        path.append(max(candidates, key=lambda name: (ends[name], -own[name].id)))
        candidates = [name for name in after[path[-1]] if name in own]
    return path[::-1]

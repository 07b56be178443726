"""When the steps of a run will start and end, if each succeeds and none waits for a place."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from orchestration.completion import step_graph
from orchestration.completion.step_graph import Node


class Span(NamedTuple):
    """In seconds from now. `first` is the step with which the longest path to this one begins."""

    start: float
    end: float
    first: str


def lay_out(nodes: Sequence[Node], remaining: Mapping[str, float]) -> dict[str, Span]:
    """`remaining` has the seconds that each step still needs. One that it leaves out is done."""
    unneeded = step_graph.progress(nodes, {node["name"]: True for node in nodes}).skipped
    spans: dict[str, Span] = {}
    # The latest to end among each step and those before it, also through steps that will not run.
    latest: dict[str, Span] = {}
    for node in step_graph.in_order(nodes):
        name = node["name"]
        before = last_of([latest[one] for one in node["after"] if one in latest])
        if name in remaining and name not in unneeded:
            start = before.end if before else 0
            spans[name] = latest[name] = Span(
                start, start + remaining[name], before.first if before else name
            )
        elif before:
            latest[name] = before
    return spans


def last_of(spans: Sequence[Span]) -> Span | None:
    return max(spans, key=lambda span: span.end, default=None)

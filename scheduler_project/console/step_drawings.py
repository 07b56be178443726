"""What `parts/step_graph.html` draws: the steps of a job, or those of a run with their states."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from orchestration.states import Status
from scheduler_project.console.display import WORDS, StateStyle, style_of
from scheduler_project.console.pages import address
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.console.step_layout import Box, Layout, layout_of
from scheduler_project.console.step_timeline import Timeline
from scheduler_project.facade.execution_views import StepView
from triggers.specs.steps import StepSpec, order_of

_KIND_SYMBOLS = {"command": "terminal", "python": "code", "task": "code", "http": "language"}
# A box of the graph has no room for the reason, so its state says what the step waits for.
_WAIT_STYLES = {
    "approval": StateStyle(gettext_lazy("Awaiting approval"), "warn", "hourglass_empty"),
    "file": StateStyle(gettext_lazy("Awaiting a file"), "quiet", "hourglass_empty"),
    "check": StateStyle(gettext_lazy("Awaiting a check"), "quiet", "hourglass_empty"),
}


class Node(NamedTuple):
    name: str
    when: str
    box: Box
    style: StateStyle
    link: str
    # The SVG path of the lines that it is joined by.
    links: str
    # Of a step in a run.
    seconds: float | None = None
    on_longest_path: bool = False
    is_to_come: bool = False


class Drawing(NamedTuple):
    """`focus` names the step to scroll to, if the drawing does not fit."""

    layout: Layout
    nodes: list[Node]
    longest_links: str = ""
    focus: str | None = None

    @property
    def links(self) -> str:
        return "".join(link.path for link in self.layout.links)


def drawing_of_job(steps: Sequence[StepSpec]) -> Drawing:
    layout = layout_of(order_of(steps))
    links = _links_by_step(layout)
    styles = {
        kind: StateStyle(WORDS["kind"][kind], "quiet", symbol) for kind, symbol in _KIND_SYMBOLS.items()
    }
    nodes = [
        Node(
            step.name,
            step.when,
            layout.boxes[step.name],
            styles[step.kind],
            f"#step-{place}",
            links[step.name],
        )
        for place, step in enumerate(steps, 1)
    ]
    return Drawing(layout, nodes)


def drawing_of_run(timeline: Timeline, scheduler: ConsoleScheduler) -> Drawing:
    steps = [line.step for line in timeline.lines]
    layout = layout_of({step.name: step.after for step in steps})
    links = _links_by_step(layout)
    nodes = [
        Node(
            step.name,
            step.when,
            layout.boxes[step.name],
            style_of_step(step),
            address(scheduler, "execution", step.execution.id) if step.execution else f"#step-{place}",
            links[step.name],
            line.seconds,
            line.on_longest_path,
            step.execution is None,
        )
        for place, (step, line) in enumerate(zip(steps, timeline.lines, strict=True), 1)
    ]
    longest = set(pairwise(timeline.longest_path))
    thick = "".join(link.path for link in layout.links if (link.source, link.target) in longest)
    # Of those that had their turn, the first that failed, or else the first that is still going.
    tried = [line.step.execution for line in timeline.lines if line.waited and line.step.execution]
    unsettled = sorted((one for one in tried if one.status != Status.SUCCESS), key=lambda one: one.live)
    return Drawing(layout, nodes, thick, unsettled[0].step if unsettled else None)


def style_of_step(step: StepView) -> StateStyle:
    if step.execution is None:
        return StateStyle(_("To come"), "quiet", "more_horiz")
    if step.kept:
        return StateStyle(_("Kept"), "good", "history")
    if (wait := step.execution.wait) and wait.waiting and step.execution.status == Status.PREPARING:
        return _WAIT_STYLES[wait.kind]
    return style_of(step.execution.status)


def _links_by_step(layout: Layout) -> defaultdict[str, str]:
    paths = defaultdict[str, str](str)
    for link in layout.links:
        paths[link.source] += link.path
        paths[link.target] += link.path
    return paths

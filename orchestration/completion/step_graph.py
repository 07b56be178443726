"""The order of a run's steps, and what comes next in it: plain functions of plain values.

A run stores its `Graph` when it begins, and keeps it whatever becomes of the job.
"""

from collections.abc import Collection, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple, NotRequired, TypedDict

from orchestration.states import Reason, Status, Values
from triggers.specs import folded


class Node(TypedDict):
    name: str
    # Its row of `Job`.
    job: int
    after: list[str]
    when: str
    # In a run that resumes another: the execution in which this step has already succeeded.
    kept: NotRequired[int]


class Graph(TypedDict):
    steps: list[Node]
    params: dict[str, Any]
    timeout: float | None


class Skip(NamedTuple):
    reason: Reason
    values: Values | None = None


class Progress(NamedTuple):
    # The steps whose turn has come, and those that will never run. Either may have its row already.
    ready: list[Node]
    skipped: dict[str, Skip]
    is_over: bool


def node_of(job_id: int, step: Mapping[str, Any]) -> Node:
    """From the id and the column `step` of a step's row of `Job`."""
    return Node(name=step["name"], job=job_id, after=step["after"], when=step["when"])


def in_order(nodes: Sequence[Node]) -> list[Node]:
    """Each after those that it follows."""
    by_name = {node["name"]: node for node in nodes}
    order = TopologicalSorter({node["name"]: node["after"] for node in nodes})
    return [by_name[name] for name in order.static_order()]


def execution_ids(nodes: Sequence[Node], last_attempts: Mapping[str, Any]) -> dict[str, int]:
    """The execution that stands for each step that has one: the kept one, or else its last attempt."""
    kept = {node["name"]: node["kept"] for node in nodes if "kept" in node}
    return {name: row.id for name, row in last_attempts.items()} | kept


def successes(nodes: Sequence[Node], last_attempts: Mapping[str, Any]) -> dict[str, int]:
    """As `execution_ids`, of the steps that have succeeded."""
    succeeded = {name: row for name, row in last_attempts.items() if row.status == Status.SUCCESS}
    return execution_ids(nodes, succeeded)


def progress(nodes: Sequence[Node], ended: Mapping[str, bool]) -> Progress:
    """`ended` says, of each step whose last attempt has ended, whether it succeeded.

    A kept step takes its turn like any other, and only does not run. So what follows it still waits for all
    that is before it, whose results it may name.
    """
    ready, skipped = [], {}
    succeeded, settled = set[str](), set[str]()
    # For a step that failed, its own name. For one that a failure kept from running, the name of that one.
    blamed: dict[str, str] = {}
    for node in in_order(nodes):
        name, after = node["name"], node["after"]
        if not settled.issuperset(after):
            continue
        culprit = next((blamed[one] for one in after if one in blamed), None)
        if skip := _skip(node, culprit, succeeded):
            if "kept" not in node:
                skipped[name] = skip
            if culprit:
                blamed[name] = culprit
        elif "kept" in node:
            succeeded.add(name)
        elif name not in ended:
            ready.append(node)
            continue
        elif ended[name]:
            succeeded.add(name)
        else:
            blamed[name] = name
        settled.add(name)
    return Progress(ready, skipped, len(settled) == len(nodes))


def resumed(nodes: Sequence[Node], successes: Mapping[str, int]) -> list[Node]:
    """Marks what a new attempt keeps of `successes`, which are executions by their steps' names.

    A step that is there to clean up or to react is judged again if anything before it runs again.
    """
    kept, untouched = {}, set[str]()
    successes = {folded(name): key for name, key in successes.items()}
    for node in in_order(nodes):
        name, follows_only_untouched = node["name"], untouched.issuperset(node["after"])
        if folded(name) in successes and (node["when"] == "success" or follows_only_untouched):
            kept[name] = successes[folded(name)]
        if follows_only_untouched and (name in kept or node["when"] == "failure"):
            untouched.add(name)
    return [{**node, "kept": kept[node["name"]]} if node["name"] in kept else node for node in nodes]


def _skip(node: Node, culprit: str | None, succeeded: Collection[str]) -> Skip | None:
    if node["when"] == "failure":
        return None if culprit else Skip(Reason.NO_FAILURE)
    if node["when"] == "always":
        return None
    if culprit:
        return Skip(Reason.EARLIER_STEP_FAILED, {"step": culprit})
    unneeded = next((one for one in node["after"] if one not in succeeded), None)
    return Skip(Reason.EARLIER_STEP_SKIPPED, {"step": unneeded}) if unneeded else None

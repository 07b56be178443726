"""Where the boxes and lines of a graph of steps go, in pixels. It reads from left to right.

A step's column is the length of the longest chain before it. A line that passes over columns takes a narrow
*track* in each, so that it runs between the boxes and never behind one. Lines from one step share it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from statistics import fmean
from typing import NamedTuple

# steps.css gives a box the same size.
BOX_WIDTH, BOX_HEIGHT = 184, 46
_COLUMN_GAP, _ROW_GAP = 44, 10


class Box(NamedTuple):
    x: int
    y: int


class Link(NamedTuple):
    """`path` is as SVG takes it."""

    source: str
    target: str
    path: str


class Layout(NamedTuple):
    width: int
    height: int
    boxes: dict[str, Box]
    links: list[Link]


def layout_of(order: Mapping[str, Sequence[str]]) -> Layout:
    """Takes each step's `after`, in the job's order, which decides where nothing else does."""
    follows = direct_links(order)
    column: dict[str, int] = {}
    for name, earlier in follows.items():
        column[name] = max((column[one] + 1 for one in earlier), default=0)
    # By step: the column of its last follower.
    reach = dict(column)
    for name, earlier in follows.items():
        for one in earlier:
            reach[one] = max(reach[one], column[name])
    # By column and step: the height of the middle of its box, or of its track.
    levels: list[dict[str, int]] = []
    for index in range(max(column.values()) + 1):
        sources = {name: follows[name] for name in order if column[name] == index}
        tracks = {name: [name] for name in order if column[name] < index < reach[name]}
        levels.append(_stacked(sources, tracks, levels[-1] if levels else {}))
    boxes = {name: Box(_left(column[name]), levels[column[name]][name] - BOX_HEIGHT // 2) for name in order}
    links = [
        Link(
            one, name, _path([(at, levels[at][one]) for at in range(column[one], column[name])], boxes[name])
        )
        for name in order
        for one in follows[name]
    ]
    height = max(max(level.values()) for level in levels) + BOX_HEIGHT // 2
    return Layout(_left(len(levels)) - _COLUMN_GAP, height, boxes, links)


def direct_links(order: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Without the links that others imply, and each step after those that it follows."""
    before: defaultdict[str, set[str]] = defaultdict(set)
    direct = {}
    for name in TopologicalSorter(order).static_order():
        implied = set[str]().union(*(before[one] for one in order[name]))
        direct[name] = [one for one in order[name] if one not in implied]
        before[name] = implied.union(order[name])
    return direct


def _stacked(
    boxes: Mapping[str, list[str]], tracks: Mapping[str, list[str]], previous: Mapping[str, int]
) -> dict[str, int]:
    """One column. Each part is level with the highest of those that lead to it, or else below that."""
    wishes = {
        name: [previous[one] for one in sources] or [0] for name, sources in {**boxes, **tracks}.items()
    }
    levels, free_from = {}, 0
    for name in sorted(wishes, key=lambda name: fmean(wishes[name])):
        half = BOX_HEIGHT // 2 if name in boxes else 0
        levels[name] = max(min(wishes[name]), free_from + half)
        free_from = levels[name] + half + _ROW_GAP
    return levels


def _left(column: int) -> int:
    return column * (BOX_WIDTH + _COLUMN_GAP)


def _path(passed: Sequence[tuple[int, int]], target: Box) -> str:
    """From the first of those columns and heights, through the others, to an arrowhead at the box."""
    (first, level), bend = passed[0], _COLUMN_GAP // 2
    path = [f"M{_left(first) + BOX_WIDTH} {level}"]
    for column, height in (*passed[1:], (passed[-1][0] + 1, target.y + BOX_HEIGHT // 2)):
        if rise := height - level:
            path.append(f"H{_left(column) - _COLUMN_GAP}c{bend} 0 {bend - 6} {rise} {_COLUMN_GAP - 6} {rise}")
        level = height
    return "".join(path) + f"H{target.x}m-5-4 5 4-5 4"

"""The shapes that a set of numbers can take: unbroken spans, and even steps."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from triggers.schedules.wording import Voice


def spans(values: Sequence[int], cycle: int = 0) -> list[list[int]]:
    """Sorted values as runs of neighbours. In a `cycle`, a run may go on from the last value to the first."""
    found: list[list[int]] = []
    for value in values:
        if found and found[-1][-1] == value - 1:
            found[-1].append(value)
        else:
            found.append([value])
    if len(found) > 1 and values[-1] - values[0] == cycle - 1:
        found[-1] += found.pop(0)
    return found


def step_of(values: Sequence[int]) -> int:
    """The distance between evenly spaced values, or 0."""
    steps = {b - a for a, b in pairwise(values)}
    return steps.pop() if len(steps) == 1 else 0


def period_of(values: Sequence[int], cycle: int) -> int:
    """Their step if it also holds from one cycle into the next, or 0: `*/7` is not every 7 minutes."""
    step = step_of(values)
    return step if step * len(values) == cycle else 0


def listed(values: Sequence[int], say: Voice, name: Callable[[int], str] = str, cycle: int = 0) -> str:
    """As in "1 to 3, 15 and 20"."""
    items: list[str] = []
    for span in spans(values, cycle):
        if len(span) > 2:
            items.append(f"{name(span[0])} {say('to', 'a')} {name(span[-1])}")
        else:
            items += map(name, span)
    return say.join(items)

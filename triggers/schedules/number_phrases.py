"""Numbers in words, and the shapes that a set of them can take: unbroken spans, and even steps."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from health.phrases import phrase, phrase_in, series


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


def listed(values: Sequence[int], name: Callable[[int], str] = str) -> str:
    """As in "1 to 3, 15 and 20"."""
    items: list[str] = []
    for span in spans(values):
        if len(span) > 2:
            items.append(phrase("{first} to {last}", first=name(span[0]), last=name(span[-1])))
        else:
            items += map(name, span)
    return series(items)


def ordinal(number: int) -> str:
    suffixes = {1: phrase_in("ordinal", "st"), 2: phrase_in("ordinal", "nd"), 3: phrase_in("ordinal", "rd")}
    return str(number) + suffixes.get(_last_digit(number), phrase_in("ordinal", "th"))


def day_number(day: int) -> str:
    """Of a month. Portuguese writes only the first as an ordinal."""
    if day == 1:
        return ordinal(day)
    match _last_digit(day):
        case 1:
            return phrase("{day}st", day=day)
        case 2:
            return phrase("{day}nd", day=day)
        case 3:
            return phrase("{day}rd", day=day)
    return phrase("{day}th", day=day)


def _last_digit(number: int) -> int:
    """As far as it decides an English ordinal's suffix."""
    return 0 if 11 <= number <= 13 else number % 10

"""Where the boxes and lines of a graph of steps go."""

import random
import re
from itertools import combinations

import pytest

from scheduler_project.console.step_layout import BOX_HEIGHT, BOX_WIDTH, layout_of


def tangle(seed):
    dice, names = random.Random(seed), [f"s{n}" for n in range(200)]
    order = [(name, dice.sample(names[:n], min(n, dice.randint(0, 3)))) for n, name in enumerate(names)]
    dice.shuffle(order)
    return dict(order)


SHAPES = {
    "one": {"a": []},
    "chain": {f"s{n}": [f"s{n - 1}"] * bool(n) for n in range(200)},
    "fan": {"a": [], **{f"s{n}": ["a"] for n in range(198)}, "z": [f"s{n}" for n in range(198)]},
    **{f"tangle-{seed}": tangle(seed) for seed in range(3)},
}


def level_parts(path):
    """Each horizontal part of a link, as its left, its right and its height."""
    x, y = map(int, re.match(r"M(\d+) (\d+)", path).groups())
    for right, across, down in re.findall(r"H(\d+)(?:c\d+ 0 \d+ -?\d+ (\d+) (-?\d+))?", path):
        yield x, int(right), y
        x, y = int(right) + int(across or 0), y + int(down or 0)


@pytest.mark.parametrize("shape", SHAPES)
def test_no_box_covers_another_or_a_line_and_each_line_joins_its_two(shape):
    layout = layout_of(SHAPES[shape])
    boxes = layout.boxes

    assert boxes.keys() == SHAPES[shape].keys()
    assert all(
        0 <= x <= layout.width - BOX_WIDTH and 0 <= y <= layout.height - BOX_HEIGHT for x, y in boxes.values()
    )
    assert all(
        abs(a.x - b.x) > BOX_WIDTH or abs(a.y - b.y) > BOX_HEIGHT for a, b in combinations(boxes.values(), 2)
    )
    assert all(boxes[one].x < boxes[name].x for name, after in SHAPES[shape].items() for one in after)
    for link in layout.links:
        parts, source, target = list(level_parts(link.path)), boxes[link.source], boxes[link.target]
        assert (parts[0][0], parts[0][2]) == (source.x + BOX_WIDTH, source.y + BOX_HEIGHT // 2)
        assert parts[-1][1:] == (target.x, target.y + BOX_HEIGHT // 2)
        for left, right, height in parts:
            assert not [
                x for x, y in boxes.values() if left - BOX_WIDTH < x < right and y <= height <= y + BOX_HEIGHT
            ]


def test_a_link_that_others_imply_is_not_drawn():
    layout = layout_of({"a": [], "b": ["a"], "c": ["a", "b"], "d": [], "e": ["c", "d", "a"]})

    assert [link.source + link.target for link in layout.links] == ["ab", "bc", "ce", "de"]

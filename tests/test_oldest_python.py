"""What would work here, and fail on the oldest Python that Agenda supports."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("executors", "health", "orchestration", "scheduler_project", "triggers")


def test_a_group_that_is_repeated_possessively_ends_in_a_branch_that_fails():
    """Before 3.11.5, as on Debian 12, `(?:a|bc)*+` may keep a `b`, and `(?:a|bc|(?!))*+` does not."""
    source = "".join(path.read_text() for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    assert set(re.findall(r"(.{4}[^(])\)[*+]\+", source)) == {"|(?!)"}

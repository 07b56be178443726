"""What would work here, and fail on the oldest Python that Agenda supports."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("executors", "health", "orchestration", "scheduler_project", "triggers")


def test_no_pattern_repeats_a_group_possessively():
    """Before 3.11.5, as on Debian 12, `(?:a|bc)*+` may match wrongly. Write `(?>(?:a|bc)*)`."""
    sources = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    assert sources
    assert [path.name for path in sources if re.search(r"\(\?:.*\)[*+?]\+", path.read_text())] == []

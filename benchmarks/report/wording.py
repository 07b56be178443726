"""Figures as the page shows them."""

import math
import statistics

from benchmarks.results import median, worst


def table(header, rows):
    if not rows:
        return ""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def duration(seconds):
    if math.isinf(seconds):
        return "for ever"
    if abs(seconds) >= 1:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.1f} s"
    return f"{seconds * 1000:.0f} ms" if abs(seconds) >= 0.01 else f"{seconds * 1000:.1f} ms"


def lateness(runs, figure):
    """The median of the runs."""
    if not runs:
        return "not run"
    return _capped(median(runs, figure), runs)


def at_worst(runs, figure):
    return f"{_capped(worst(runs, figure), runs)} at worst"


def _capped(seconds, runs):
    return duration(seconds) if math.isfinite(seconds) else f"over {runs[0]['cap']:g} s"


def times(ratios):
    """The median of the rounds' ratios, and their range. One beyond the cap has no bound."""
    if math.isinf(min(ratios)):
        return "unknown"
    shown = [
        f"{ratio:.{1 if ratio >= 2 else 2}f}" if math.isfinite(ratio) else "∞"
        for ratio in (statistics.median(ratios), min(ratios), max(ratios))
    ]
    return "{}× ({} to {})".format(*shown)


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def size_of(case):
    return int(case.rpartition("-")[2])


def by_size(results, workload):
    return sorted(results.cases(f"{workload}-"), key=size_of)

"""The bursts as bars, one panel a size, each on a linear scale of its own."""

import math

from benchmarks.report.wording import by_size, lateness, size_of
from benchmarks.results import median
from benchmarks.systems import SYSTEMS

WIDTH, MARGIN, LABELS, LONGEST_BAR, ROW = 760, 20, 150, 390, 28
_STYLE = """<style>
text { font: 14px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600; font-size: 15px }
.paper { fill: #fff } .own { fill: #0969da } .peer { fill: #afb8c1 }
.capped { fill: none; stroke: #8c959f; stroke-dasharray: 4 3 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .paper { fill: #0d1117 } .own { fill: #4493f8 } .peer { fill: #59636e }
}
</style>"""


def draw(results):
    """The SVG, or nothing while no burst is measured."""
    shapes, top = [], MARGIN
    for case in by_size(results, "burst"):
        measured = {system: runs for system in SYSTEMS.values() if (runs := results.runs(case, system.name))}
        lengths = {system: min(median(runs, "p99"), runs[0]["cap"]) for system, runs in measured.items()}
        title = f"{size_of(case):,} jobs due at once: time until 99% have started (shorter is better)"
        shapes.append(f'<text class="title" x="{MARGIN}" y="{top + 14}">{title}</text>')
        for system in sorted(measured, key=lengths.get):
            top += ROW
            shapes += _bar(system, measured[system], lengths[system] / max(lengths.values()), top)
        top += ROW + MARGIN
    if not shapes:
        return ""
    size = f'width="{WIDTH}" height="{top}" viewBox="0 0 {WIDTH} {top}"'
    paper = '<rect class="paper" width="100%" height="100%" rx="6"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', _STYLE, paper, *shapes, "</svg>\n"])


def _bar(system, runs, share, top):
    left, width = MARGIN + LABELS, max(share * LONGEST_BAR, 2)
    kind, label = "own" if system.name == "agenda" else "peer", lateness(runs, "p99")
    if math.isinf(median(runs, "p99")):
        kind, label = "capped", f"{label} ({median(runs, 'started'):,} started)"
    return [
        f'<text x="{left - 10}" y="{top + 15}" text-anchor="end">{system.title}</text>',
        f'<rect class="{kind}" x="{left}" y="{top}" width="{width:.1f}" height="20" rx="2"/>',
        f'<text x="{left + width + 8:.1f}" y="{top + 15}">{label}</text>',
    ]

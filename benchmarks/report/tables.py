"""The figures behind the targets. Each section is empty while it has not been measured."""

from itertools import accumulate

from benchmarks.report.verdicts import page_times
from benchmarks.report.wording import by_size, duration, lateness, megabytes, size_of, table, times
from benchmarks.results import median, ratios
from benchmarks.systems import SYSTEMS, Agenda
from benchmarks.workloads.waiting import JOBS, KINDS


def bursts(results):
    return _compared(results, {case: f"{size_of(case):,}" for case in by_size(results, "burst")})


def waiting(results):
    return _compared(results, {"mix": "the mix", **{f"waiting-{kind}": name for kind, name in KINDS.items()}})


def _compared(results, cases):
    rows = [
        [
            title,
            system.title,
            results.pool(case, system.name),
            lateness(runs, "p50"),
            lateness(runs, "p99"),
            times(rounds) if system is not Agenda and rounds else "",
            megabytes(median(runs, "memory")) if "memory" in runs[0] else "",
            _started(runs),
        ]
        for case, title in cases.items()
        for system in SYSTEMS.values()
        if (runs := results.runs(case, system.name))
        for rounds in [ratios(runs, results.runs(case), "p99")]
    ]
    return table(["Jobs", "System", "Workers", "Median", "p99", "p99 ÷ Agenda's", "Memory", "Started"], rows)


def tuning(results):
    rows = [
        [system.title, "; ".join(tried)]
        for system in SYSTEMS.values()
        if (
            tried := [
                f"{pool}: {lateness(runs, 'p99')}"
                for pool in system.pools
                if (runs := results.runs(f"tuning {pool}", system.name))
            ]
        )
    ]
    return table(["Peer", "p99 of one burst"], rows)


def idle(results):
    cases, beats = by_size(results, "idle"), by_size(results, "beat")
    if not cases:
        return ""
    rows = [
        [system.title, *(lateness(results.runs(case, system.name), "p50") for case in cases)]
        for system in SYSTEMS.values()
        if any(results.runs(case, system.name) for case in cases)
    ]
    starts = [
        [f"{size_of(case):,}", duration(median(runs, "start_up")), megabytes(median(runs, "memory"))]
        for case in beats
        for runs in [results.runs(case)]
    ]
    return "\n\n".join(
        [
            table(["Median lateness among", *(f"{size_of(case):,}" for case in cases)], rows),
            table(["Triggers", "From launching Agenda's Beat to the first job", "Beat's memory"], starts),
        ]
    ).strip()


def losses(results):
    compared = [
        *((case, "p99", f"{size_of(case):,} due at once, p99") for case in by_size(results, "burst")),
        *((f"waiting-{kind}", "p99", f"{JOBS:,} {name}, p99") for kind, name in KINDS.items()),
        *(
            (case, "p50", f"One fire among {size_of(case):,} idle, median")
            for case in by_size(results, "idle")
        ),
    ]
    rows = [
        [title, system.title, lateness(theirs, figure), lateness(own, figure)]
        for case, figure, title in compared
        if (own := results.runs(case))
        for system in SYSTEMS.values()
        if (theirs := results.runs(case, system.name)) and median(theirs, figure) < median(own, figure)
    ]
    return table(["Workload", "Peer", "Its lateness", "Agenda's"], rows)


def pages(results):
    runs = results.runs("pages")
    if not runs:
        return ""
    slowest = sorted(page_times(runs).items(), key=lambda item: -item[1])[:8]
    rows = [[f"`{path}`", duration(seconds)] for path, seconds in slowest]
    return table([f"With {runs[0]['rows']:,} rows of history", "Answer"], rows)


def soak(results):
    windows = results.runs("soak") or []
    ends = accumulate(window["seconds"] for window in windows)
    rows = [
        [
            f"{end / 60:.3g}",
            lateness([window], "p50"),
            lateness([window], "p99"),
            _started([window]),
            megabytes(window["memory"]),
            window["connections"],
        ]
        for end, window in zip(ends, windows, strict=True)
    ]
    return table(["Up to minute", "Median", "p99", "Started", "Memory", "Connections"], rows)


def _started(runs):
    started, doubled = median(runs, "started"), sum(run["doubled"] for run in runs)
    text = "all" if started == runs[0]["jobs"] else f"{started:,} in {runs[0]['cap']:g} s"
    return f"{text}, {doubled:,} twice" if doubled else text


SECTIONS = {
    "Bursts": bursts,
    "Jobs that wait": waiting,
    "The peers' pools": tuning,
    "Idle triggers": idle,
    "Where a peer is sooner": losses,
    "The slowest screens and lists": pages,
    "A hundred fires a second": soak,
}

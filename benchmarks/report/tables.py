"""The figures behind the targets. Each section is empty while it has not been measured."""

from itertools import accumulate

from benchmarks.report.targets import page_times
from benchmarks.report.wording import by_size, duration, lateness, megabytes, size_of, table
from benchmarks.results import median
from benchmarks.systems import SYSTEMS
from benchmarks.systems.agenda import DEFAULT
from benchmarks.workloads.waiting import KINDS


def bursts(results):
    rows = [
        [
            f"{size_of(case):,}",
            system.title,
            "default settings" if workers == DEFAULT else f"{workers} {system.worker_noun[workers != 1]}",
            lateness(runs, "p50"),
            lateness(runs, "p99"),
            ", ".join(lateness([run], "p99") for run in runs),
            _started(runs),
        ]
        for case in by_size(results, "burst")
        for system in SYSTEMS.values()
        for workers, runs in sorted(results.tried(case, system.name).items())
    ]
    return table(["Jobs", "System", "Workers", "Median", "p99", "p99 of each run", "Started"], rows)


def waiting(results):
    cases = {"mix": "the mix", **{f"waiting-{kind}": title for kind, title in KINDS.items()}}
    rows = [
        [
            f"{runs[0]['jobs']:,}",
            title,
            lateness(runs, "p50"),
            lateness(runs, "p99"),
            ", ".join(lateness([run], "worst") for run in runs),
            _started(runs),
        ]
        for case, title in cases.items()
        for runs in results.tried(case, "agenda").values()
    ]
    return table(["Jobs", "Kind", "Median", "p99", "Last start of each run", "Started"], rows)


def idle(results):
    cases, beats = by_size(results, "idle"), by_size(results, "beat")
    if not cases:
        return ""
    rows = [
        [system.title, *(lateness(results.latest(case, system.name)[1], "p50") for case in cases)]
        for system in SYSTEMS.values()
    ]
    starts = [
        [f"{size_of(case):,}", duration(median(runs, "start_up")), megabytes(median(runs, "memory"))]
        for case in beats
        for _, runs in [results.latest(case, "agenda")]
    ]
    return "\n\n".join(
        [
            table(["Median lateness among", *(f"{size_of(case):,}" for case in cases)], rows),
            table(["Triggers", "From launching Agenda's Beat to the first job", "Beat's memory"], starts),
        ]
    ).strip()


def losses(results):
    compared = [(case, "p99", "{:,} due at once, p99", results.best) for case in by_size(results, "burst")]
    compared += [
        (case, "p50", "One fire among {:,} idle, median", lambda *key: results.latest(*key)[1])
        for case in by_size(results, "idle")
    ]
    rows = [
        [title.format(size_of(case)), system.title, lateness(theirs, figure), lateness(own, figure)]
        for case, figure, title, runs_of in compared
        if (own := runs_of(case, "agenda"))
        for system in SYSTEMS.values()
        if (theirs := runs_of(case, system.name)) and median(theirs, figure) < median(own, figure)
    ]
    return table(["Workload", "Peer", "Its lateness", "Agenda's"], rows)


def pages(results):
    _, runs = results.latest("pages", "agenda")
    if not runs:
        return ""
    slowest = sorted(page_times(runs).items(), key=lambda item: -item[1])[:8]
    rows = [[f"`{path}`", duration(seconds)] for path, seconds in slowest]
    return table([f"With {runs[0]['rows']:,} rows of history", "Answer"], rows)


def soak(results):
    windows = results.latest("soak", "agenda")[1] or []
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
    "Idle triggers": idle,
    "Where a peer is sooner": losses,
    "The slowest screens and lists": pages,
    "A hundred fires a second": soak,
}

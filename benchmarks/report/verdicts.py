"""Each of these takes the results, and gives what was measured, in words, and whether it meets a target."""

import math
import statistics

from benchmarks.bench import LARGE_BURST
from benchmarks.report.wording import at_worst, duration, lateness, megabytes, times
from benchmarks.results import median, ratios, worst
from benchmarks.systems import SYSTEMS
from benchmarks.workloads import history, idle, mix, one_offs, steps, templates, waiting

# Flat means within this factor of the first figure. A lateness may also differ by the noise of a timer.
FLAT, FLAT_MEMORY, JITTER = 1.25, 1.1, 0.002


class NotMeasured(Exception):
    pass


def _needed(runs):
    if not runs:
        raise NotMeasured
    return runs


def _ours(results, case):
    return _needed(results.runs(case))


def better_than(case, figure, peers, factor, results):
    """Against the peer that comes closest."""
    rounds = {peer: _needed(ratios(results.runs(case, peer), results.runs(case), figure)) for peer in peers}
    peer = min(rounds, key=lambda name: statistics.median(rounds[name]))
    own, theirs = (lateness(results.runs(case, name), figure) for name in ("agenda", peer))
    shown = f"{own} against {theirs} for {SYSTEMS[peer].title}: {times(rounds[peer])}"
    return shown, statistics.median(rounds[peer]) >= factor


def within(case, factor, results, **least):
    """Against the plain burst that took turns with it. `least` are the sizes that the target names."""
    runs, plain = _ours(results, case), _ours(results, f"{case}-plain")
    if any(run[name] < size for name, size in least.items() for run in runs):
        raise NotMeasured
    rounds = _needed(ratios(runs, plain, "p99"))
    shown = f"{lateness(runs, 'p99')} against {lateness(plain, 'p99')}: {times(rounds)}"
    return shown, statistics.median(rounds) <= factor


def flat(workload, figure, shown, factor, slack, results):
    values = [median(_ours(results, f"{workload}-{size}"), figure) for size in idle.SIZES]
    return ", ".join(map(shown, values)), max(values) <= max(values[0] * factor, values[0] + slack) < math.inf


def kill(results):
    runs = _ours(results, "kill")
    lost, doubled, in_flight = (sum(run[name] for run in runs) for name in ("lost", "doubled", "in_flight"))
    longest = worst(runs, "normal_after")
    shown = f"{lost} lost, {doubled} doubled and {in_flight} in flight in {len(runs)} kills"
    return f"{shown}; normal after {duration(longest)} at worst", not (lost or doubled) and longest <= 10


def command_line(results):
    seconds = median(_ours(results, "command-line"), "seconds")
    return duration(seconds), seconds < 1


def at_most(case, figure, limit, results):
    runs = _ours(results, case)
    return at_worst(runs, figure), worst(runs, figure) <= limit


def applied(results):
    runs = {case: _ours(results, f"templates-{case}") for case in templates.CASES}
    if runs["first"][0]["jobs"] != templates.COMPANIES * templates.JOBS:
        raise NotMeasured
    took = {case: median(own, "took") for case, own in runs.items()}
    shown = ", ".join(f"{duration(seconds)} {case}" for case, seconds in took.items())
    return shown, max(took.values()) < templates.TARGET


def scheduled(results):
    runs = _ours(results, "one-offs-scheduled")
    if runs[0]["jobs"] < one_offs.SCHEDULED:
        raise NotMeasured
    return duration(median(runs, "seconds")), median(runs, "seconds") < 20


def one_off_start(results):
    runs = _ours(results, "one-off-start")
    return f"{lateness(runs, 'p50')}, and {at_worst(runs, 'worst')}", median(runs, "p50") <= 0.05


def resting_beside_one_offs(results):
    """The margin is about what two idle spells differ by."""
    if _ours(results, "to-come")[0]["to_come"] < one_offs.TO_COME:
        raise NotMeasured
    beside, plain = (
        statistics.mean(run["own_cores"] + run["database_cores"] for run in _ours(results, f"resting-{case}"))
        for case in ("to-come", "to-come-plain")
    )
    return f"{beside:.1%} against {plain:.1%}, PostgreSQL included", beside - plain < 0.003


def neighbour(results):
    if _ours(results, "neighbour")[0]["jobs"] < LARGE_BURST:
        raise NotMeasured
    return at_most("neighbour", "other_worst", 1, results)


def _full_mix(results, case="mix"):
    runs = _ours(results, case)
    if runs[0]["jobs"] != sum(mix.counts().values()):
        raise NotMeasured
    return runs


def _if_all_succeeded(runs, measured, met):
    """A quick start counts only if every job of every run then succeeded, and none started twice."""
    faults = {
        "did not succeed": sum(run["jobs"] - run["succeeded"] for run in runs),
        "started twice": sum(run.get("doubled", 0) for run in runs),
    }
    found = [f"{count:,} {fault}" for fault, count in faults.items() if count]
    return "; ".join([measured, *found]), False if found else met


def mix_starts(results):
    runs = _full_mix(results)
    return _if_all_succeeded(
        runs, f"the last after {lateness(runs, 'worst')}", median(runs, "worst") <= mix.START_TARGET
    )


def mix_short_job(results):
    runs = _full_mix(results)
    measured = at_worst(runs, "short_worst")
    if missed := sum(run["short_missed"] for run in runs):
        return f"{measured}; {missed} of its slots did not start", False
    return measured, worst(runs, "short_worst") <= 1


def mix_memory(results):
    peak = median(_full_mix(results), "memory")
    return f"{megabytes(peak)} at the peak", peak < 800e6


def waiting_jobs(kind, limit, results):
    if (runs := _ours(results, f"waiting-{kind}"))[0]["jobs"] != waiting.JOBS:
        raise NotMeasured
    return _if_all_succeeded(runs, lateness(runs, "p99"), median(runs, "p99") <= limit)


def many_steps(results):
    runs = _ours(results, "steps-many")
    if runs[0]["jobs"] != steps.RUNS:
        raise NotMeasured
    return _if_all_succeeded(runs, lateness(runs, "all_ended"), median(runs, "all_ended") <= 15)


def resting_memory(results):
    size = median(_ours(results, "resting"), "memory")
    return megabytes(size), size < 500e6


def resting_cores(case, results):
    runs = _ours(results, case)
    own, database = (statistics.mean(run[name] for run in runs) for name in ("own_cores", "database_cores"))
    return f"{own:.1%}, and {database:.1%} in PostgreSQL", own < 0.03


def connections(results):
    """A limit, so the most of any run is judged and not the median."""
    runs = _full_mix(results, "connections")
    alone, busy = (max(run["connections"] for run in some) for some in (_full_mix(results), runs))
    measured, met = f"{alone} in the mix alone, {busy} with the screens", max(alone, busy) <= 16
    if failed := sum(run["fetches_failed"] for run in runs):
        measured += f"; {failed:,} of {sum(run['fetched'] for run in runs):,} fetches failed"
        met = met and None  # A request that was refused may have needed no connection.
    return _if_all_succeeded(runs, measured, met)


def pages(case, results):
    runs = _ours(results, case)
    if runs[0]["rows"] < LARGE_BURST * history.ROWS_A_JOB:
        raise NotMeasured
    times = page_times(runs)
    slowest = max(times, key=times.get)
    return f"the slowest of {len(times)} takes {duration(times[slowest])}", times[slowest] < 0.3


def page_times(runs):
    return {path: median([run["pages"] for run in runs], path) for path in runs[0]["pages"]}


def soak(results):
    windows = _ours(results, "soak")
    if sum(window["seconds"] for window in windows) < 30 * 60:
        raise NotMeasured
    early, late = windows[:3], windows[-3:]
    checks = [
        ("memory", megabytes, FLAT_MEMORY, 0),
        ("connections", str, 1, 1),
        ("p99", duration, FLAT, JITTER),
    ]
    shown, met = [], all(w["started"] == w["jobs"] and not w["doubled"] for w in windows)
    for figure, wording, factor, slack in checks:
        first, last = median(early, figure), median(late, figure)
        shown.append(f"{figure} {wording(first)} to {wording(last)}")
        met &= last <= max(first * factor, first + slack)
    return "; ".join(shown), met

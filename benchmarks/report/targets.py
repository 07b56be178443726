"""Each target, beside what was measured for it."""

import math
import statistics
from functools import partial

from benchmarks.bench import LARGE_BURST, SMALL_BURST
from benchmarks.report.wording import duration, lateness, megabytes, middle, times
from benchmarks.results import median
from benchmarks.systems import SYSTEMS
from benchmarks.workloads import history, idle, mix, one_offs, steps, templates, wait_for, waiting

PYTHON_PEERS = ("apscheduler", "redbeat", "django-celery-beat")
# Flat means within this factor of the first figure. A lateness may also differ by the noise of a timer.
FLAT, FLAT_MEMORY, JITTER = 1.25, 1.1, 0.002


class NotMeasured(Exception):
    pass


def rows(results):
    large, small = f"{LARGE_BURST:,} due at once", f"{SMALL_BURST:,} due at once"
    semaphore, among = f"{small}, under one semaphore", "One fire a second among idle triggers"
    companies, long_history = "1,000 companies and 100 tags", "2,000,000 rows of history"
    mixed, resting = "100 commands, 100 requests and 20 Python jobs that wait 10 s", "An idle `agenda up`"
    large_case = f"burst-{LARGE_BURST}"
    to_come = f"{one_offs.TO_COME:,} one-offs that are not yet due"
    targets = [
        (mixed, f"all started within {mix.START_TARGET} s", _mix_starts),
        (mixed, "an every-second job at most 1 s late", _mix_short_job),
        (mixed, "Agenda's processes under 800 MB", _mix_memory),
        *(
            (
                f"{waiting.JOBS:,} {waiting.KINDS[kind]} that take 10 s",
                f"p99 within {limit} s",
                partial(_waiting, kind, limit),
            )
            for kind, limit in {"requests": 2, "commands": 5, "commands-as-user": 5}.items()
        ),
        (
            f"{waiting.JOBS:,} requests that take 10 s",
            "sooner than every peer",
            partial(_better, "waiting-requests", "p99", ["quartz", "cron", *PYTHON_PEERS], 1),
        ),
        (
            f"{waiting.JOBS:,} commands that take 10 s",
            "sooner than cron and Quartz",
            partial(_better, "waiting-commands", "p99", ["quartz", "cron"], 1),
        ),
        (resting, "under 500 MB", _resting_memory),
        (resting, "under 3% of a core", partial(_resting_cores, "resting")),
        ("One `agenda up`, with the mix and busy screens", "at most 16 PostgreSQL connections", _connections),
        (large, "p99 5× better than Quartz", partial(_better, large_case, "p99", ["quartz"], 5)),
        (large, "3× better than the best Python peer", partial(_better, large_case, "p99", PYTHON_PEERS, 3)),
        (
            small,
            "10× better than django-celery-beat",
            partial(_better, f"burst-{SMALL_BURST}", "p99", ["django-celery-beat"], 10),
        ),
        (f"{semaphore} of 1", "at most 3× the plain burst", partial(_within, "semaphore-1", SMALL_BURST, 3)),
        (f"{semaphore} of 4", "at most 3× the plain burst", partial(_within, "semaphore-4", SMALL_BURST, 3)),
        (
            f"{large}, while {wait_for.WAITERS:,} wait for an approval or a file",
            "under 10% slower",
            _beside_waits,
        ),
        (among, "flat from 1,000 to 1,000,000", partial(_flat, "idle", "p50", duration, FLAT, JITTER)),
        (
            "One fire among a million",
            "no later than Quartz",
            partial(_better, f"idle-{idle.SIZES[-1]}", "p50", ["quartz"], 1),
        ),
        (among, "Beat's memory flat", partial(_flat, "beat", "memory", megabytes, FLAT_MEMORY, 0)),
        (among, "Beat's start-up flat", partial(_flat, "beat", "start_up", duration, FLAT, 0)),
        ("A step", "starts within 100 ms of the one before", partial(_at_most, "steps-alone", "worst", 0.1)),
        (f"{steps.RUNS} runs of {steps.STEPS} empty steps", "all ended within 15 s", _many_steps),
        ("A trigger saved", "takes effect within 0.25 s", partial(_at_most, "saved", "worst", 0.25)),
        (f"{one_offs.SCHEDULED:,} one-offs", "scheduled in under 20 s", _scheduled),
        ("A one-off", "starts within 50 ms of its time at the median", _one_off_start),
        (to_come, f"slow a burst of {LARGE_BURST:,} by under 20%", _beside_one_offs),
        (to_come, "add under 0.3% of a core to an idle server", _resting_beside_one_offs),
        (f"{large} in one company", "another's job at most 1 s late", _neighbour),
        (companies, "burst within 1.5× of one company's", partial(_within, "companies", LARGE_BURST, 1.5)),
        (companies, "an idle server under 3% of a core", partial(_resting_cores, "resting-companies")),
        (
            f"A file of {templates.COMPANIES} companies × {templates.JOBS} jobs",
            f"applied in under {templates.TARGET} s",
            _templates,
        ),
        (long_history, "burst within 1.2×", partial(_within, "history", LARGE_BURST, 1.2)),
        (long_history, "every screen and API list under 300 ms", partial(_pages, "pages")),
        (
            "1,000 companies with 15 jobs each, and 3,000,000 rows of history",
            "every screen and API list of all companies under 300 ms",
            partial(_pages, "all-companies"),
        ),
        (
            "Three executors at 100 fires a second, and the busy one is killed",
            "nothing lost or doubled; lateness normal within 10 s",
            _kill,
        ),
        ("`agenda jobs`", "under 1 s", _command_line),
        ("30 minutes at 100 fires a second", "memory, connections and lateness flat", _soak),
    ]
    return [[workload, target, *_judged(results, judge)] for workload, target, judge in targets]


def _judged(results, judge):
    try:
        measured, met = judge(results)
    except NotMeasured:
        return "", "not measured"
    return measured, {True: "met", False: "**missed**", None: "not shown"}[met]


def _needed(runs):
    if not runs:
        raise NotMeasured
    return runs


def _ours(results, case):
    return _needed(results.runs(case))


def _better(case, figure, peers, factor, results):
    """Against the peer that comes closest."""
    ratios = {peer: _needed(results.ratios(case, figure, peer)) for peer in peers}
    peer = min(ratios, key=lambda name: middle(ratios[name]))
    own, theirs = (lateness(results.runs(case, name), figure) for name in ("agenda", peer))
    shown = f"{own} against {theirs} for {SYSTEMS[peer].title}: {times(ratios[peer])}"
    return shown, middle(ratios[peer]) >= factor


def _within(case, size, factor, results):
    runs, plain = _ours(results, case), _ours(results, f"burst-{size}")
    if runs[0]["jobs"] != size or math.isinf(median(plain, "p99")):
        raise NotMeasured
    ratio = median(runs, "p99") / median(plain, "p99")
    return f"{lateness(runs, 'p99')} against {lateness(plain, 'p99')}: {ratio:.2f}×", ratio <= factor


def _flat(workload, figure, shown, factor, slack, results):
    values = [median(_ours(results, f"{workload}-{size}"), figure) for size in idle.SIZES]
    return ", ".join(map(shown, values)), max(values) <= max(values[0] * factor, values[0] + slack) < math.inf


def _kill(results):
    runs = _ours(results, "kill")
    lost, doubled, in_flight = (sum(run[name] for run in runs) for name in ("lost", "doubled", "in_flight"))
    worst = max(run["normal_after"] for run in runs)
    shown = f"{lost} lost, {doubled} doubled and {in_flight} in flight in {len(runs)} kills"
    return f"{shown}; normal after {duration(worst)} at worst", not (lost or doubled) and worst <= 10


def _command_line(results):
    seconds = median(_ours(results, "command-line"), "seconds")
    return duration(seconds), seconds < 1


def _at_most(case, figure, limit, results):
    runs = _ours(results, case)
    return f"{lateness(runs, figure)} at worst", median(runs, figure) <= limit


def _templates(results):
    runs = {case: _ours(results, f"templates-{case}") for case in templates.CASES}
    if runs["first"][0]["jobs"] != templates.COMPANIES * templates.JOBS:
        raise NotMeasured
    took = {case: median(own, "took") for case, own in runs.items()}
    shown = ", ".join(f"{duration(seconds)} {case}" for case, seconds in took.items())
    return shown, max(took.values()) < templates.TARGET


def _beside_waits(results):
    runs = _ours(results, "wait-for")
    if runs[0]["jobs"] < LARGE_BURST or runs[0]["waiters"] < wait_for.WAITERS:
        raise NotMeasured
    beside, plain = median(runs, "p99"), median(_ours(results, "wait-for-none"), "p99")
    return f"{duration(beside)} against {duration(plain)}: {beside / plain:.2f}×", beside < 1.1 * plain


def _scheduled(results):
    runs = _ours(results, "one-offs-scheduled")
    if runs[0]["jobs"] < one_offs.SCHEDULED:
        raise NotMeasured
    return duration(median(runs, "seconds")), median(runs, "seconds") < 20


def _one_off_start(results):
    runs = _ours(results, "one-off-start")
    return f"{lateness(runs, 'p50')}, and {lateness(runs, 'worst')} at worst", median(runs, "p50") <= 0.05


def _with_all_to_come(results):
    runs = _ours(results, "to-come")
    if runs[0]["jobs"] < LARGE_BURST or runs[0]["to_come"] < one_offs.TO_COME:
        raise NotMeasured
    return runs


def _beside_one_offs(results):
    beside, plain = median(_with_all_to_come(results), "p99"), median(_ours(results, "to-come-none"), "p99")
    return f"{duration(beside)} against {duration(plain)}: {beside / plain:.2f}×", beside < 1.2 * plain


def _resting_beside_one_offs(results):
    """The margin is about what two idle spells differ by."""
    _with_all_to_come(results)
    beside, plain = (
        statistics.mean(run["own_cores"] + run["database_cores"] for run in _ours(results, f"resting-{case}"))
        for case in ("to-come", "to-come-none")
    )
    return f"{beside:.1%} against {plain:.1%}, PostgreSQL included", beside - plain < 0.003


def _neighbour(results):
    if _ours(results, "neighbour")[0]["jobs"] < LARGE_BURST:
        raise NotMeasured
    return _at_most("neighbour", "other_worst", 1, results)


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


def _mix_starts(results):
    runs = _full_mix(results)
    return _if_all_succeeded(
        runs, f"the last after {lateness(runs, 'worst')}", median(runs, "worst") <= mix.START_TARGET
    )


def _mix_short_job(results):
    runs = _full_mix(results)
    measured = f"{lateness(runs, 'short_worst')} at worst"
    if missed := sum(run["short_missed"] for run in runs):
        return f"{measured}; {missed} of its slots did not start", False
    return measured, median(runs, "short_worst") <= 1


def _mix_memory(results):
    peak = median(_full_mix(results), "memory")
    return f"{megabytes(peak)} at the peak", peak < 800e6


def _waiting(kind, limit, results):
    if (runs := _ours(results, f"waiting-{kind}"))[0]["jobs"] != waiting.JOBS:
        raise NotMeasured
    return _if_all_succeeded(runs, lateness(runs, "p99"), median(runs, "p99") <= limit)


def _many_steps(results):
    runs = _ours(results, "steps-many")
    if runs[0]["jobs"] != steps.RUNS:
        raise NotMeasured
    return _if_all_succeeded(runs, lateness(runs, "all_ended"), median(runs, "all_ended") <= 15)


def _resting_memory(results):
    size = median(_ours(results, "resting"), "memory")
    return megabytes(size), size < 500e6


def _resting_cores(case, results):
    runs = _ours(results, case)
    own, database = (statistics.mean(run[name] for run in runs) for name in ("own_cores", "database_cores"))
    return f"{own:.1%}, and {database:.1%} in PostgreSQL", own < 0.03


def _connections(results):
    """A limit, so the most of any run is judged and not the median."""
    runs = _full_mix(results, "connections")
    alone, busy = (max(run["connections"] for run in some) for some in (_full_mix(results), runs))
    measured, met = f"{alone} in the mix alone, {busy} with the screens", max(alone, busy) <= 16
    if failed := sum(run["fetches_failed"] for run in runs):
        measured += f"; {failed:,} of {sum(run['fetched'] for run in runs):,} fetches failed"
        met = met and None  # A request that was refused may have needed no connection.
    return _if_all_succeeded(runs, measured, met)


def _pages(case, results):
    runs = _ours(results, case)
    if runs[0]["rows"] < LARGE_BURST * history.ROWS_A_JOB:
        raise NotMeasured
    times = page_times(runs)
    slowest = max(times, key=times.get)
    return f"the slowest of {len(times)} takes {duration(times[slowest])}", times[slowest] < 0.3


def page_times(runs):
    return {path: median([run["pages"] for run in runs], path) for path in runs[0]["pages"]}


def _soak(results):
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

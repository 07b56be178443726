"""Each target, beside what was measured for it."""

from functools import partial

from benchmarks.bench import LARGE_BURST, SMALL_BURST
from benchmarks.report import verdicts
from benchmarks.report.verdicts import FLAT, FLAT_MEMORY, JITTER
from benchmarks.report.wording import duration, megabytes
from benchmarks.workloads import idle, mix, one_offs, steps, templates, wait_for, waiting

PYTHON_PEERS = ("apscheduler", "redbeat", "django-celery-beat")


def rows(results):
    large, small = f"{LARGE_BURST:,} due at once", f"{SMALL_BURST:,} due at once"
    semaphore, among = f"{small}, under one semaphore", "One fire a second among idle triggers"
    companies, long_history = "1,000 companies and 100 tags", "2,000,000 rows of history"
    mixed, resting = "100 commands, 100 requests and 20 Python jobs that wait 10 s", "An idle `agenda up`"
    large_case = f"burst-{LARGE_BURST}"
    to_come = f"{one_offs.TO_COME:,} one-offs that are not yet due"
    targets = [
        (mixed, f"all started within {mix.START_TARGET} s", verdicts.mix_starts),
        (mixed, "an every-second job at most 1 s late", verdicts.mix_short_job),
        (mixed, "Agenda's processes under 800 MB", verdicts.mix_memory),
        *(
            (
                f"{waiting.JOBS:,} {waiting.KINDS[kind]} that take 10 s",
                f"p99 within {limit} s",
                partial(verdicts.waiting_jobs, kind, limit),
            )
            for kind, limit in {"requests": 2, "commands": 5, "commands-as-user": 5}.items()
        ),
        (
            f"{waiting.JOBS:,} requests that take 10 s",
            "sooner than every peer",
            partial(verdicts.better_than, "waiting-requests", "p99", ["quartz", "cron", *PYTHON_PEERS], 1),
        ),
        (
            f"{waiting.JOBS:,} commands that take 10 s",
            "sooner than cron and Quartz",
            partial(verdicts.better_than, "waiting-commands", "p99", ["quartz", "cron"], 1),
        ),
        (resting, "under 500 MB", verdicts.resting_memory),
        (resting, "under 3% of a core", partial(verdicts.resting_cores, "resting")),
        (
            "One `agenda up`, with the mix and busy screens",
            "at most 16 PostgreSQL connections",
            verdicts.connections,
        ),
        (large, "p99 5× better than Quartz", partial(verdicts.better_than, large_case, "p99", ["quartz"], 5)),
        (
            large,
            "3× better than the best Python peer",
            partial(verdicts.better_than, large_case, "p99", PYTHON_PEERS, 3),
        ),
        (
            small,
            "10× better than django-celery-beat",
            partial(verdicts.better_than, f"burst-{SMALL_BURST}", "p99", ["django-celery-beat"], 10),
        ),
        (
            f"{semaphore} of 1",
            "at most 3× the plain burst",
            partial(verdicts.within, "semaphore-1", 3, jobs=SMALL_BURST),
        ),
        (
            f"{semaphore} of 4",
            "at most 3× the plain burst",
            partial(verdicts.within, "semaphore-4", 3, jobs=SMALL_BURST),
        ),
        (
            f"{large}, while {wait_for.WAITERS:,} wait for an approval or a file",
            "under 10% slower",
            partial(verdicts.within, "wait-for", 1.1, jobs=LARGE_BURST, waiters=wait_for.WAITERS),
        ),
        (
            among,
            "flat from 1,000 to 1,000,000",
            partial(verdicts.flat, "idle", "p50", duration, FLAT, JITTER),
        ),
        (
            "One fire among a million",
            "no later than Quartz",
            partial(verdicts.better_than, f"idle-{idle.SIZES[-1]}", "p50", ["quartz"], 1),
        ),
        (among, "Beat's memory flat", partial(verdicts.flat, "beat", "memory", megabytes, FLAT_MEMORY, 0)),
        (among, "Beat's start-up flat", partial(verdicts.flat, "beat", "start_up", duration, FLAT, 0)),
        (
            "A step",
            "starts within 100 ms of the one before",
            partial(verdicts.at_most, "steps-alone", "worst", 0.1),
        ),
        (f"{steps.RUNS} runs of {steps.STEPS} empty steps", "all ended within 15 s", verdicts.many_steps),
        ("A trigger saved", "takes effect within 0.25 s", partial(verdicts.at_most, "saved", "worst", 0.25)),
        (f"{one_offs.SCHEDULED:,} one-offs", "scheduled in under 20 s", verdicts.scheduled),
        ("A one-off", "starts within 50 ms of its time at the median", verdicts.one_off_start),
        (
            to_come,
            f"slow a burst of {LARGE_BURST:,} by under 20%",
            partial(verdicts.within, "to-come", 1.2, jobs=LARGE_BURST, to_come=one_offs.TO_COME),
        ),
        (to_come, "add under 0.3% of a core to an idle server", verdicts.resting_beside_one_offs),
        (f"{large} in one company", "another's job at most 1 s late", verdicts.neighbour),
        (
            companies,
            "burst within 1.5× of one company's",
            partial(verdicts.within, "companies", 1.5, jobs=LARGE_BURST),
        ),
        (
            companies,
            "an idle server under 3% of a core",
            partial(verdicts.resting_cores, "resting-companies"),
        ),
        (
            f"A file of {templates.COMPANIES} companies × {templates.JOBS} jobs",
            f"applied in under {templates.TARGET} s",
            verdicts.applied,
        ),
        (long_history, "burst within 1.2×", partial(verdicts.within, "history", 1.2, jobs=LARGE_BURST)),
        (long_history, "every screen and API list under 300 ms", partial(verdicts.pages, "pages")),
        (
            "1,000 companies with 15 jobs each, and 3,000,000 rows of history",
            "every screen and API list of all companies under 300 ms",
            partial(verdicts.pages, "all-companies"),
        ),
        (
            "Three executors at 100 fires a second, and the busy one is killed",
            "nothing lost or doubled; lateness normal within 10 s",
            verdicts.kill,
        ),
        ("`agenda jobs`", "under 1 s", verdicts.command_line),
        ("30 minutes at 100 fires a second", "memory, connections and lateness flat", verdicts.soak),
    ]
    return [[workload, target, *_judged(results, judge)] for workload, target, judge in targets]


def _judged(results, judge):
    try:
        measured, met = judge(results)
    except verdicts.NotMeasured:
        return "", "not measured"
    return measured, {True: "met", False: "**missed**", None: "not shown"}[met]

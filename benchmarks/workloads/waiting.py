"""A thousand requests or commands at once, on an executor that has room for them all."""

import os

from benchmarks import volley
from benchmarks.waiting_jobs import WaitingJobs, figures_of

JOBS = 1000
KINDS = {"requests": "requests", "commands": "commands", "commands-as-user": "commands with `user:`"}


def waiting(bench):
    for kind in bench.job_kinds or KINDS:
        if kind == "commands-as-user" and os.geteuid() != 0:
            print("  Commands with `user:` are left out, because they need root.", flush=True)
        else:
            _measure(bench, kind, bench.size(JOBS))


def _measure(bench, kind, size):
    with bench.installed(workers=size) as agenda:
        jobs = WaitingJobs(agenda)
        offsets = jobs.define(kind, size)
        agenda.start()
        runs = []
        for _ in range(bench.runs):
            fired = volley.fire(agenda, offsets, bench.cap)
            runs.append({**figures_of(fired), "succeeded": jobs.await_successes(fired)})
            bench.record(f"waiting-{kind}", agenda, runs)
            if runs[-1]["succeeded"] < size:  # The target is missed, and what still runs would be in the way.
                break

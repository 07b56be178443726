"""A thousand requests or commands at once, on systems that have a worker for each."""

import os

from benchmarks import meter, volley
from benchmarks.systems import Agenda, Cron, Quartz
from benchmarks.waiting_jobs import WaitingJobs, figures_of

JOBS = 1000
KINDS = {"requests": "requests", "commands": "commands", "commands-as-user": "commands with `user:`"}


def waiting(bench, kinds):
    for kind in bench.job_kinds or KINDS:
        if kind != "commands-as-user":
            _measure(bench, kinds, kind)
        elif os.geteuid() != 0:
            print("  Commands with `user:` are left out, because they need root.", flush=True)
        elif Agenda in kinds:
            _measure(bench, [Agenda], kind)


def _measure(bench, kinds, job_kind):
    size = bench.size(JOBS)

    def measure(system):
        jobs = waiting_jobs[system]
        offsets = jobs.define(job_kind, size)
        if isinstance(system, Cron):
            due = system.start_next_minute(offsets)
        else:
            system.start()
            if isinstance(system, Quartz):  # For the JVM's compiler.
                bench.warm_up(system)
            due = volley.arm(system, offsets)
        fired = volley.watch(system, offsets, due, bench.cap)
        figures = figures_of(fired)
        figures["memory"] = meter.memory(*system.processes.values(), leave_out=jobs.is_command)
        if isinstance(system, Agenda):
            figures["succeeded"] = jobs.await_successes(fired)
        yield f"waiting-{job_kind}", figures

    with bench.all_installed(kinds, lambda kind: f"{size} {kind.light_workers}") as systems:
        waiting_jobs = {system: WaitingJobs(system) for system in systems}
        bench.by_turns(systems, measure)

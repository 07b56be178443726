"""How long an everyday command takes, from its launch to its exit."""

import time

from benchmarks.volley import all_at_once

JOBS = 100


def command_line(bench):
    with bench.installed() as agenda:
        agenda.define(all_at_once(JOBS))
        agenda.site.cli("jobs")  # Python compiles what it has not yet.
        runs = []
        for _ in range(bench.runs):
            began = time.monotonic()
            agenda.site.cli("jobs")
            runs.append({"seconds": time.monotonic() - began})
            bench.record("command-line", agenda, runs)

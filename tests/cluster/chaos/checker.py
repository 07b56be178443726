"""Compares history with what the jobs themselves wrote. It uses nothing of the product."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from tests.cluster.evidence import Freeze, Trace

SECOND = timedelta(seconds=1)
# A machine that thaws needs a moment to stop what was given up: in time, and in lines of evidence.
_COMING_TO = 2 * SECOND
_LAST_GASPS = 15
_MOST_RERUNS = 3
_CUT_SHORT = ("isolated", "shutdown")


class Violation(NamedTuple):
    rule: str
    detail: str


@dataclass
class Record:
    """`slots` has, for each job that fires every second, its first slot and the time up to which it fired."""

    jobs: Mapping[str, Mapping]
    semaphores: Mapping[str, int]
    slots: Mapping[str, tuple[datetime, datetime]]
    rows: Mapping[int, Mapping]
    traces: Sequence[Trace]
    freezes: Sequence[Freeze]
    # The `concurrency` of the companies that have one. A job's `company` says whose it is.
    companies: Mapping[str, int] = field(default_factory=dict)


def with_steps(jobs):
    """By name, with each step as JOB/STEP."""
    steps = {
        f"{name}/{step['name']}": {**step, "overlap": "allow"}
        for name, job in jobs.items()
        for step in job.get("steps", ())
    }
    return {**jobs, **steps}


def check(record):
    return [Violation(rule, detail) for rule, find in RULES.items() for detail in find(record)]


def started_twice(record):
    starts = Counter((trace.job, _slot_of(record, trace), trace.attempt) for trace in record.traces)
    for (job, slot, attempt), count in starts.items():
        if count > 1:
            yield f"attempt {attempt} of {job} for {slot} started {count} times"


def unaccounted(record):
    accounts = defaultdict(Counter)
    for row in record.rows.values():
        if row["attempt"] == 1:
            count = row["reason_values"]["count"] if row["reason"] == "missed_span" else 1
            accounts[row["job_name"]].update(row["scheduled_at"] + n * SECOND for n in range(count))
    for job, (first, until) in record.slots.items():
        for slot in (first + n * SECOND for n in range((until - first) // SECOND + 1)):
            if accounts[job][slot] != 1:
                yield f"history has {accounts[job][slot]} accounts of {job} for {slot}"


def overlap(record):
    for name, job in record.jobs.items():
        if job.get("overlap") != "allow":
            # The steps of a job that must not overlap are all in one line.
            crowds = _crowds(record, with_steps({name: job}), 1)
            yield from (f"{name} ran as {crowd} at once" for crowd in crowds)


def semaphore(record):
    """Its users are found by its name, in whichever company they are."""
    for name, limit in record.semaphores.items():
        users = {key for key, job in with_steps(record.jobs).items() if name in job.get("semaphores", ())}
        yield from (f"{name} admits {limit}, but {crowd} held it" for crowd in _crowds(record, users, limit))


def concurrency(record):
    for slug, limit in record.companies.items():
        own = with_steps({name: job for name, job in record.jobs.items() if job.get("company") == slug})
        yield from (f"{slug} may have {limit}, but ran {crowd}" for crowd in _crowds(record, own, limit))


def stuck(record):
    for key, row in record.rows.items():
        if row["status"] in ("PREPARING", "RUNNING"):
            yield f"#{key} of {row['job_name']} is still {row['status']}"


def untrue(record):
    endings = {trace.execution: trace.ending for trace in record.traces}
    for trace in record.traces:
        row = record.rows.get(trace.execution)
        told = row and row["started_at"] and (row["job_name"], row["scheduled_at"], row["executor_name"])
        if told != (trace.job, _slot_of(record, trace), trace.executor):
            yield f"#{trace.execution} of {trace.job} ran on {trace.executor}, but history has {told}"
    for key, row in record.rows.items():
        expected = {"SUCCESS": "ok", "FAIL": "failed"}.get(row["status"])
        if expected and not row.get("graph") and endings.get(key) != expected:
            yield f"#{key} is {row['status']} ({row['reason']}), but its code says {endings.get(key)}"


def attempts(record):
    """A further attempt comes exactly when the job asked for one."""
    following, jobs = Counter(row["previous_id"] for row in record.rows.values()), with_steps(record.jobs)
    for key, row in record.rows.items():
        job = jobs[row["job_name"]]
        allowed = job.get("retries", {}).get("attempts", 1)
        lost = row["status"] == "UNABLE_TO_DETERMINE" or row["reason"] in _CUT_SHORT
        owed = (_failed(row) and row["attempt"] < allowed) or (
            lost and job.get("rerun_if_lost", False) and row["attempt"] < allowed + _MOST_RERUNS
        )
        if following[key] != owed:
            yield f"#{key} of {row['job_name']} is {row['status']}, with {following[key]} next attempts"


def dead_letters(record):
    """Exactly the last attempts that went wrong. An attempt that was skipped does not count as one."""
    followed = {row["previous_id"] for row in record.rows.values() if row["status"] != "SKIPPED"}
    for key, row in record.rows.items():
        wrong = _failed(row) or row["status"] in ("UNABLE_TO_DETERMINE", "NO_JOBINFO")
        if row["dead_letter"] != (wrong and key not in followed and not row.get("parent_id")):
            yield f"#{key} is {row['status']} ({row['reason']}), and dead_letter is {row['dead_letter']}"


def chains(record):
    parents = {parent for job in record.jobs.values() for parent in job.get("after", ())}
    answers = Counter(key for row in record.rows.values() for key in row["caused_by_executions"] or ())
    for key, row in record.rows.items():
        if row["job_name"] in parents and answers[key] != (row["status"] == "SUCCESS"):
            yield f"#{key} of {row['job_name']} is {row['status']}, and started {answers[key]} followers"


def steps(record):
    """A step runs as its `when` says, after those that it follows, and its run ends as its steps did."""
    attempts_of, traces = (
        defaultdict(lambda: defaultdict(list)),
        {trace.execution: trace for trace in record.traces},
    )
    for key, row in sorted(record.rows.items()):
        if row.get("parent_id"):
            attempts_of[row["parent_id"]][row["step"]].append({**row, "trace": traces.get(key)})
    for key, run in record.rows.items():
        if run.get("graph") and run["finished_at"]:
            found = _faults_of_run(record, run, attempts_of[key])
            yield from (f"#{key} of {run['job_name']}: {fault}" for fault in found)


def _faults_of_run(record, run, attempts_of):
    failed, after_a_failure = set(), set()
    for step in record.jobs[run["job_name"]]["steps"]:
        name, after, own = step["name"], step.get("after", ()), attempts_of[step["name"]]
        if not own or any(row["scheduled_at"] != run["scheduled_at"] for row in own):
            yield f"{name} has no row for the run's slot"
            return
        spoilt = any(one in failed | after_a_failure for one in after)
        wanted = {"success": not spoilt, "failure": spoilt, "always": True}[step.get("when", "success")]
        if wanted != (own[0]["status"] != "SKIPPED"):
            yield f"{name} is {own[0]['status']}, after the failure of {sorted(failed)}"
        if wanted and own[-1]["status"] != "SUCCESS":
            failed.add(name)
        elif spoilt and not wanted:
            after_a_failure.add(name)
        earlier = [row["trace"] for one in after for row in attempts_of[one] if row["trace"]]
        ends = [line for trace in earlier if not frozen_in(record, trace) for line in trace.lines]
        if any(row["trace"] and row["trace"].lines[0] < max(ends, default=-1) for row in own):
            yield f"{name} began before the end of {after}"
    if (run["status"] == "SUCCESS") == bool(failed):
        yield f"it is {run['status']}, and these failed: {sorted(failed)}"


def frozen_in(record, trace):
    """The one thing that is excused: the freeze of a whole machine during which this run was given up."""
    row = record.rows.get(trace.execution)
    if not row or row["reason"] != "executor_offline":
        return None
    for freeze in record.freezes:
        if (
            freeze.executor == trace.executor
            and freeze.began <= row["finished_at"] <= freeze.ended + _COMING_TO
            and sum(line > freeze.last_line for line in trace.lines) <= _LAST_GASPS
        ):
            return freeze
    return None


def _failed(row):
    return row["status"] == "FAIL" or row["reason"] in ("timeout", *_CUT_SHORT)


def _slot_of(record, trace):
    """A task or a request knows only its execution."""
    return trace.slot or record.rows.get(trace.execution, {}).get("scheduled_at")


def _crowds(record, jobs, limit):
    changes = []
    for trace in record.traces:
        if trace.job in jobs:
            freeze = frozen_in(record, trace)
            if lines := [line for line in trace.lines if not freeze or line < freeze.first_line]:
                changes += [(lines[0], False, trace.execution), (lines[-1], True, trace.execution)]
    alive = []
    for _, ends, execution in sorted(changes):
        if ends:
            alive.remove(execution)
        else:
            alive.append(execution)
            if len(alive) > limit:
                yield list(alive)


RULES = {
    find.__name__.replace("_", " "): find
    for find in (
        started_twice,
        unaccounted,
        overlap,
        semaphore,
        concurrency,
        stuck,
        untrue,
        attempts,
        dead_letters,
        chains,
        steps,
    )
}

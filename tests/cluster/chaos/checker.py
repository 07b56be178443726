"""Compares history with what the jobs themselves wrote. It uses nothing of the product."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from tests.cluster.evidence import EACH_SECOND, Call, Closure, Freeze, Trace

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
    """`slots` has, for each job that has a trigger, its first slot and the time up to which it fired."""

    jobs: Mapping[str, Mapping]
    semaphores: Mapping[str, int]
    slots: Mapping[str, tuple[datetime, datetime]]
    rows: Mapping[int, Mapping]
    traces: Sequence[Trace]
    freezes: Sequence[Freeze]
    # The `concurrency` of the companies that have one. A job's `company` says whose it is.
    companies: Mapping[str, int] = field(default_factory=dict)
    # What the client did.
    closures: Sequence[Closure] = field(default_factory=list)
    calls: Sequence[Call] = field(default_factory=list)
    approvals: Mapping[int, int] = field(default_factory=dict)


def with_steps(jobs):
    """By name, with each step as JOB/STEP."""
    steps = {
        f"{name}/{step['name']}": {**step, "overlap": "allow", "company": job.get("company")}
        for name, job in jobs.items()
        for step in job.get("steps", ())
    }
    return {**jobs, **steps}


def check(record):
    return [Violation(rule, detail) for rule, find in RULES.items() for detail in find(record)]


def started_twice(record):
    def occasion(trace):
        is_one_off = _is_one_off(record.rows.get(trace.execution, {}))
        return f"#{trace.execution}" if is_one_off else _slot_of(record, trace)

    starts = Counter((trace.job, occasion(trace), trace.attempt) for trace in record.traces)
    for (job, slot, attempt), count in starts.items():
        if count > 1:
            yield f"attempt {attempt} of {job} for {slot} started {count} times"


def accounts_of_slots(record):
    """Each slot as its job, its time and the rows that account for it. A paused job's times are no slots."""
    accounts = defaultdict(list)
    for row in record.rows.values():
        if row["attempt"] == 1 and not _is_one_off(row):
            count = row["reason_values"]["count"] if row["reason"] == "missed_span" else 1
            for n in range(count):
                accounts[row["job_name"], row["scheduled_at"] + n * _period(record, row["job_name"])].append(
                    row
                )
    for job, (first, until) in record.slots.items():
        pauses = [one.at_most for one in record.closures if one.gate == f"pause:{job}"]
        period = _period(record, job)
        for slot in (first + n * period for n in range((until - first) // period + 1)):
            if accounts[job, slot] or not any(began <= slot <= ended for began, ended in pauses):
                yield job, slot, accounts[job, slot]


def unaccounted(record):
    for job, slot, rows in accounts_of_slots(record):
        if len(rows) != 1:
            yield f"history has {len(rows)} accounts of {job} for {slot}"


def early(record):
    for key, row in record.rows.items():
        if row["started_at"] and row["started_at"] < max(row["scheduled_at"], row["due_at"]):
            yield f"#{key} of {row['job_name']} started at {row['started_at']}, before it was due"


def overlap(record):
    for name, job in record.jobs.items():
        if job.get("overlap") != "allow":
            # The steps of a job that must not overlap are all in one line.
            for crowd in _crowds(record, _of_jobs(record, with_steps({name: job})), 1):
                if not all(_is_one_off(record.rows.get(key, {})) for key in crowd):
                    yield f"{name} ran as {crowd} at once"
    of_keys = defaultdict(list)
    for trace in record.traces:
        if key := record.rows.get(trace.execution, {}).get("one_off_key"):
            of_keys[trace.job, key].append(trace)
    for (name, key), traces in of_keys.items():
        yield from (
            f"{name} ran as {crowd} at once, for the key {key}" for crowd in _crowds(record, traces, 1)
        )


def semaphore(record):
    """Its users are found by its name, in whichever company they are."""
    for name, limit in record.semaphores.items():
        users = {key for key, job in with_steps(record.jobs).items() if name in job.get("semaphores", ())}
        crowds = _crowds(record, _of_jobs(record, users), limit)
        yield from (f"{name} admits {limit}, but {crowd} held it" for crowd in crowds)


def concurrency(record):
    for slug, limit in record.companies.items():
        own = with_steps({name: job for name, job in record.jobs.items() if job.get("company") == slug})
        crowds = _crowds(record, _of_jobs(record, own), limit)
        yield from (f"{slug} may have {limit}, but ran {crowd}" for crowd in crowds)


def held(record):
    """What came due during a hold or a pause starts only after it."""
    return _passed_while_shut(
        record, lambda name, job: {f"hold:{job.get('company') or 'default'}", f"pause:{name}"}
    )


def waits(record):
    """Nothing starts unapproved, nor while its file is missing. A check here is `test -e FILE`."""

    def files(name, job):
        wait_for = job.get("wait_for", {})
        return {f"file:{wait_for.get('file') or wait_for.get('check', '').removeprefix('test -e ')}"}

    yield from _passed_while_shut(record, files)
    jobs = with_steps(record.jobs)
    for trace in record.traces:
        needs_it = "approval" in jobs[trace.job].get("wait_for", {})
        if needs_it and trace.lines[0] < record.approvals.get(trace.execution, math.inf):
            yield f"#{trace.execution} of {trace.job} started with no approval"


def _passed_while_shut(record, gates_of):
    jobs = with_steps(record.jobs)
    for trace in record.traces:
        if trace.lines and (row := record.rows.get(trace.execution)):
            gates = gates_of(trace.job, jobs[trace.job])
            for gate, _, (shut, opening), line in record.closures:
                if gate in gates and shut < row["due_at"] < opening and trace.lines[0] < line:
                    yield f"#{trace.execution} of {trace.job} started in spite of {gate}"


def one_offs(record):
    """Each runs for the last time that it was given, unless it was cancelled: then it does not run."""
    newest, times, cancelled = {}, {}, {}
    for answer, job, key, at, execution in record.calls:
        if answer == "scheduled":
            newest[job, key], times[execution] = execution, {at}
            cancelled.setdefault(execution, {False})
        elif (execution := newest.get((job, key))) is None:
            continue
        elif answer == "maybe-scheduled":
            times[execution].add(at)
        elif answer == "cancelled":
            cancelled[execution] = {True}
        elif cancelled[execution] == {False}:
            cancelled[execution] = {True, False}
    for key in times:
        if not (row := record.rows.get(key)):
            yield f"#{key} was scheduled, and is not in history"
        elif row["scheduled_at"] not in times[key]:
            yield f"#{key} of {row['job_name']} was for {row['scheduled_at']}, and not for {times[key]}"
        elif (row["reason"] == "cancelled") not in cancelled[key] or not (
            row["started_at"] or row["reason"] in ("cancelled", "no_handler")
        ):
            yield f"#{key} of {row['job_name']} is {row['status']} ({row['reason']})"


def stuck(record):
    for key, row in record.rows.items():
        if row["status"] in ("SCHEDULED", "PREPARING", "RUNNING"):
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


def _period(record, job):
    [trigger] = record.jobs.get(job, {}).get("triggers") or EACH_SECOND
    return int(trigger["every"].removesuffix("s")) * SECOND


def _is_one_off(row):
    return row.get("one_off_key") is not None


def _slot_of(record, trace):
    """A task or a request knows only its execution."""
    return trace.slot or record.rows.get(trace.execution, {}).get("scheduled_at")


def _of_jobs(record, names):
    return [trace for trace in record.traces if trace.job in names]


def _crowds(record, traces, limit):
    changes = []
    for trace in traces:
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
        early,
        overlap,
        semaphore,
        concurrency,
        held,
        waits,
        one_offs,
        stuck,
        untrue,
        attempts,
        dead_letters,
        chains,
        steps,
    )
}

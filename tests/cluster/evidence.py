"""What jobs say of themselves, outside the database.

All append to one file, so the order of its lines is the order of events, whatever any clock says.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

TICK = 0.2
UNTIL_RELEASED = 600
NO_SLOT = "-"
EACH_SECOND = [{"every": "1s"}]


@dataclass
class Trace:
    """One start of a job's code. It was certainly alive from the first of its `lines` to the last."""

    execution: int
    job: str
    # None for a task or a request, which is not told its slot.
    slot: datetime | None
    attempt: int
    executor: str
    lines: list[int] = field(default_factory=list)
    # "ok" or "failed", if the code came to its own end.
    ending: str | None = None


class Freeze(NamedTuple):
    """A whole machine stood still between two lines."""

    executor: str
    first_line: int
    last_line: int
    began: datetime
    ended: datetime


class Closure(NamedTuple):
    """The client shut a gate: perhaps for all of `at_most`, and certainly for `at_least`."""

    gate: str
    at_most: tuple[datetime, datetime]
    at_least: tuple[datetime, datetime]
    # Written before anything was done to open it.
    opening_line: int


class Call(NamedTuple):
    """What the client was told of a one-off: "scheduled", "cancelled", or "maybe-" either, with no answer."""

    answer: str
    job: str
    key: str | None
    at: datetime | None
    execution: int


class Evidence:
    NAME = "evidence.log"

    def __init__(self, path):
        self._path = path

    def write(self, *words):
        with self._path.open("a") as file:
            file.write(" ".join(map(str, words)) + "\n")

    def mark(self, event, subject):
        self.write(event, subject, time.time())

    def release(self, job):
        self._path.with_name(f"released-{job.partition('/')[0]}").touch()

    def is_released(self, job):
        return self._path.with_name(f"released-{job.partition('/')[0]}").exists()

    def notes(self, event):
        return [words for _, (first, *words) in self._lines() if first == event]

    def traces(self, job=None):
        """Code says "start", "alive", and "ok" or "failed". The other events are the request server's."""
        traces, by_process, unconfirmed = [], {}, defaultdict(list)
        for number, (event, *words) in self._lines():
            who = tuple(words[:2])
            if event in ("start", "asked"):
                execution, _, name, slot, attempt, executor = words
                by_process[who] = Trace(int(execution), name, _time(slot), int(attempt), executor)
                traces.append(by_process[who])
            if event in ("start", "alive", "ok", "failed"):
                by_process[who].lines.append(number)
                by_process[who].ending = event if event in ("ok", "failed") else None
            elif event in ("asked", "held"):
                unconfirmed[who].append(number)
            elif event == "followed":
                by_process[who].lines += unconfirmed.pop(who)
            elif event == "answered":
                by_process[who].ending = words[2]
        return [trace for trace in traces if job in (None, trace.job)]

    def freezes(self):
        freezes, since = [], {}
        for number, (event, *words) in self._lines():
            if event in ("frozen", "thawed"):
                executor, at = words[0], datetime.fromtimestamp(float(words[1]), UTC)
                if event == "frozen":
                    since[executor] = number, at
                else:
                    first_line, began = since.pop(executor)
                    freezes.append(Freeze(executor, first_line, number, began, at))
        return freezes

    def closures(self):
        closures, marks = [], defaultdict(list)
        for number, (event, *words) in self._lines():
            if event in ("shutting", "shut", "opening", "opened"):
                marks[words[0]].append((number, datetime.fromtimestamp(float(words[1]), UTC)))
            if event == "opened":
                (_, shutting), (_, shut), (line, opening), (_, opened) = marks.pop(words[0])
                closures.append(Closure(words[0], (shutting, opened), (shut, opening), line))
        return closures

    def calls(self):
        return [
            Call(answer, job, None if key == "-" else key, _time(at), int(execution))
            for answer, job, key, at, execution in self.notes("one-off")
        ]

    def approvals(self):
        """For each execution, the line after which the client may have approved it."""
        lines = reversed(list(self._lines()))
        return {int(words[0]): number for number, (event, *words) in lines if event == "approve"}

    def _lines(self):
        text = self._path.read_text() if self._path.exists() else ""
        return enumerate(line.split() for line in text.split("\n")[:-1])


def _time(text):
    return None if text == NO_SLOT else datetime.fromisoformat(text)


def function(name, seconds=0, *, fail_first=0, **keys):
    """A job that leaves evidence from a pool process. It ends early once `release` has been called."""
    params = {"seconds": seconds, "fail_first": fail_first}
    return {"name": name, "python": "witness", "params": params, **keys}


def task(name, seconds=0, *, fail_first=0, **keys):
    """The same as a Celery task. Needs the job module `tests.cluster.chaos.labels`."""
    params = {"seconds": seconds, "fail_first": fail_first}
    return {"name": name, "task": "witness-task", "params": params, **keys}


def request(name, seconds=0, *, fail_first=0, **keys):
    """A job whose evidence a `RequestServer` leaves, once aimed at it. Needs that job module too."""
    return {"name": name, "http": {"url": f"/?ticks={round(seconds / TICK)}&fail_first={fail_first}"}, **keys}


def command(name, seconds=0, **keys):
    """A job that leaves evidence from a shell."""
    script = f"""
        say() {{ echo "$1 $JOB_EXECUTION_ID $$ $2" >> {Evidence.NAME}; }}
        say start "$JOB_NAME $JOB_SCHEDULED_AT $JOB_ATTEMPT $JOB_EXECUTOR"
        for _ in $(seq {round(seconds / TICK)}); do
            [ -e released-${{JOB_NAME%%/*}} ] && break; sleep {TICK}; say alive
        done
        say ok"""
    return {"name": name, "command": script, **keys}

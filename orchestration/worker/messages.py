"""What a worker's main process and its runners tell each other. `key` names one run within one boot."""

import pickle
from collections.abc import Mapping, Set
from typing import Any, NamedTuple
from uuid import UUID

from executors.errors import Refused
from orchestration.running.output import Report
from orchestration.running.run import Run
from orchestration.states import SUCCESS, Outcome, Reason

# How often a runner sends the new output of its runs.
REPORT_EVERY = 0.25


class RunnerSettings(NamedTuple):
    boot_id: UUID
    executor: str
    concurrency: int
    output_limit: int
    stop_grace: float
    # The worker's own secrets: those to mask in every output, and those to take out of every message.
    masked: tuple[str, ...]
    redacted: tuple[str, ...]


# To a runner


class Start(NamedTuple):
    key: int
    run: Run
    # A guarded run must not begin after this monotonic time: the lease under which it was claimed.
    begin_by: float


class Stop(NamedTuple):
    key: int
    reason: Reason


class Secrets(NamedTuple):
    key: int
    names: Set[str]
    answer: Mapping[str, str] | Refused


# From a runner


class Ready(NamedTuple):
    pid: int


class Began(NamedTuple):
    """From the event loop. A command has a session of its own."""

    key: int
    session: int | None


class NeedsSecrets(NamedTuple):
    key: int
    names: Set[str]


class Printed(NamedTuple):
    key: int
    report: Report


class Stopping(NamedTuple):
    """The event loop has received a `Stop`, and so is not frozen."""

    key: int


class Ended(NamedTuple):
    """The job's own code has returned, at that monotonic time."""

    key: int
    outcome: Outcome
    at: float
    # False while something of it may still print. `Released` follows, or the runner's exit.
    released: bool = True
    # The pool process takes no further run, and is about to exit.
    retiring: bool = False


class Released(NamedTuple):
    key: int


class Fault(NamedTuple):
    """An error in the event loop, for the main process to log."""

    error: str


def encode(message: object) -> bytes:
    """The two messages that every run has go as plain tuples, which pickle several times faster."""
    if isinstance(message, Start):
        return pickle.dumps(("start", message.key, tuple(message.run), message.begin_by))
    if isinstance(message, Ended) and message.outcome is SUCCESS:
        return pickle.dumps(("succeeded", message.key, *message[2:]))
    return pickle.dumps(("other", message))


def decode(data: bytes | bytearray) -> Any:
    kind, first, *rest = pickle.loads(data)
    if kind == "start":
        return Start(first, Run._make(rest[0]), rest[1])
    return Ended(first, SUCCESS, *rest) if kind == "succeeded" else first

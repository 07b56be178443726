"""What a worker's main process and its runners tell each other. `key` names one run within one boot."""

import pickle
from collections.abc import Mapping, Sequence, Set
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


class Offer(NamedTuple):
    """To a pool process. The first run is its own, and so is each next one for which it gets a ticket."""

    starts: Sequence[Start]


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


class OfferClosed(NamedTuple):
    """The pool process takes no further ticket."""


class Fault(NamedTuple):
    """An error in the event loop, for the main process to log."""

    error: str


def encode(message: object) -> bytes:
    """The messages that every run has go as plain tuples, which pickle several times faster."""
    if isinstance(message, Ended) and message.outcome is SUCCESS:
        return pickle.dumps(("succeeded", (message.key, *message[2:])))
    if isinstance(message, Start):
        return pickle.dumps(("start", _plain(message)))
    if isinstance(message, Offer):
        return pickle.dumps(("offer", list(map(_plain, message.starts))))
    return pickle.dumps(("other", message))


def decode(data: bytes | bytearray) -> Any:
    kind, body = pickle.loads(data)
    if kind == "succeeded":
        return Ended(body[0], SUCCESS, *body[1:])
    if kind == "offer":
        return Offer([_start(*one) for one in body])
    return _start(*body) if kind == "start" else body


def _plain(start: Start) -> tuple[int, tuple[Any, ...], float]:
    return start.key, tuple(start.run), start.begin_by


def _start(key: int, run: tuple[Any, ...], begin_by: float) -> Start:
    return Start(key, Run._make(run), begin_by)

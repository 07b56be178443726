"""Turns probes into checks: all at once, each within its deadline."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from health.breaker import CircuitOpen
from health.probes import Check, Probe
from health.redaction import redact
from health.runner import Attempt, Runner

LONGEST_ERROR = 500

_runner = Runner()


@dataclass(frozen=True)
class Outcome:
    """A check, and the wall time that it cost the request."""

    check: Check
    milliseconds: float = 0.0

    @classmethod
    def timed(cls, check: Check, seconds: float) -> "Outcome":
        if check.latency_ms is None and check.status not in ("skipped", "n/a"):
            check = replace(check, latency_ms=round(seconds * 1000))
        return cls(check, seconds * 1000)


def run_probes(probes: Sequence[Probe], scope: Hashable = None) -> dict[str, Outcome]:
    """Run every probe. `scope` tells apart the probes of one name that belong to different companies."""
    return start_probes(probes, scope)()


def start_probes(probes: Sequence[Probe], scope: Hashable = None) -> Callable[[], dict[str, Outcome]]:
    """As `run_probes`, but returns at once, with a function that waits for the outcomes."""
    start = time.monotonic()
    attempts = [
        _runner.start((scope, position, probe.name), probe.run, probe.deadline)
        for position, probe in enumerate(probes)
    ]
    return partial(_outcomes, probes, attempts, start)


def _outcomes(
    probes: Sequence[Probe], attempts: Sequence[Attempt[Check | None]], start: float
) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    for probe, attempt in zip(probes, attempts, strict=True):
        check = _check_from(attempt)
        if check.tls is None:
            check = replace(check, tls=probe.tls)
        if check.failing or probe.name not in outcomes:  # A namesake must not hide a failure.
            outcomes[probe.name] = Outcome.timed(check, attempt.seconds_since(start))
    return outcomes


def check_for_error(error: Exception) -> Check:
    # Redacted before it is cut, since half a URL would not be recognised.
    message = " ".join(redact(str(error)).split())[:LONGEST_ERROR] or type(error).__name__
    return Check("down", error=message, breaker_state="open" if isinstance(error, CircuitOpen) else None)


def _check_from(attempt: Attempt[Check | None]) -> Check:
    try:
        answer: object = attempt.result()
    except Exception as error:
        return check_for_error(error)
    if answer is None:
        return Check("up")
    if isinstance(answer, Check):
        return answer
    return Check(
        "down", error=f"the probe returned a {type(answer).__name__}; return None or a Check, or raise"
    )

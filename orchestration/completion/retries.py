"""Whether a run that has ended gets a further attempt, and after how long."""

import random

from orchestration.states import Cause, Outcome, Reason, Status
from triggers.models import Job

LONGEST_BACK_OFF = 3600.0
LONGEST_OWN_DELAY = 3650 * 86400.0
JITTER = 0.2
# A job that kills its own process would otherwise be rerun for ever.
MOST_RERUNS = 3
# The server was lost or went away, through no fault of the job's.
_LOST = (Reason.SHUTDOWN, Reason.ISOLATED)


def next_attempt(job: Job, outcome: Outcome, retries: int) -> tuple[Cause, float] | None:
    """`retries` is how many automatic attempts this slot has already had."""
    if outcome.retry:  # The task has checked its own `max_retries`.
        return Cause.RETRY, min(outcome.retry.delay, LONGEST_OWN_DELAY)
    if outcome.status == Status.FAIL or outcome.reason == Reason.TIMEOUT:
        return (Cause.RETRY, back_off(job.retry_delay, retries)) if retries + 1 < job.max_attempts else None
    lost = outcome.status == Status.UNABLE_TO_DETERMINE or outcome.reason in _LOST
    if lost and job.rerun_if_lost and retries + 1 < job.max_attempts + MOST_RERUNS:
        return Cause.RERUN, 0
    return None


def back_off(delay: float, retries: int) -> float:
    """Doubles each time, up to an hour or the job's own delay. Jitter only adds: the delay is a minimum."""
    doubled: float = delay * 2 ** min(retries, 32)
    return min(doubled, max(delay, LONGEST_BACK_OFF)) * random.uniform(1, 1 + JITTER)

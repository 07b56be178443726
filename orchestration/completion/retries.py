"""Whether a run that has ended gets a further attempt, and after how long."""

import random

from orchestration.states import CUT_SHORT, Cause, Outcome, Status
from triggers.models import Job

LONGEST_BACK_OFF = 3600.0
LONGEST_OWN_DELAY = 3650 * 86400.0
JITTER = 0.2
# A job that kills its own process would otherwise be rerun for ever.
MOST_RERUNS = 3


def next_attempt(job: Job, outcome: Outcome, retries: int) -> tuple[Cause, float] | None:
    """`retries` is how many automatic attempts this slot has already had."""
    if outcome.retry:  # The task has checked its own `max_retries`.
        return Cause.RETRY, min(outcome.retry.delay, LONGEST_OWN_DELAY)
    # Such a run may have done all its work, so `retries` alone does not repeat it.
    unknown = outcome.status == Status.UNABLE_TO_DETERMINE
    if job.rerun_if_lost and (unknown or outcome.reason in CUT_SHORT):
        return (Cause.RERUN, 0) if retries + 1 < job.max_attempts + MOST_RERUNS else None
    if outcome.is_failure and not unknown and retries + 1 < job.max_attempts:
        return Cause.RETRY, back_off(job.retry_delay, retries)
    return None


def back_off(delay: float, retries: int) -> float:
    """Doubles each time, up to an hour or the job's own delay. Jitter only adds: the delay is a minimum."""
    doubled: float = delay * 2 ** min(retries, 32)
    return min(doubled, max(delay, LONGEST_BACK_OFF)) * random.uniform(1, 1 + JITTER)

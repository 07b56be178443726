"""The fixed words of an execution: its state, what caused it, and why it ended or waits."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from django.db import models
from django.utils.translation import gettext_lazy as _

from health.phrases import versions_of

Values = Mapping[str, Any]


class Status(models.TextChoices):
    PREPARING = "PREPARING", _("Preparing")
    RUNNING = "RUNNING", _("Running")
    SUCCESS = "SUCCESS", _("Success")
    FAIL = "FAIL", _("Failed")
    INTERRUPTED = "INTERRUPTED", _("Interrupted")
    UNABLE_TO_DETERMINE = "UNABLE_TO_DETERMINE", _("Outcome unknown")
    ABORTED_RED_SEMAPHORE = "ABORTED_RED_SEMAPHORE", _("Semaphore full")
    PARALLEL_ABORTED = "PARALLEL_ABORTED", _("Aborted: overlap")
    SKIPPED = "SKIPPED", _("Skipped")
    NO_JOBINFO = "NO_JOBINFO", _("No handler")


# The same words, for the type checker of whoever calls `Scheduler`.
StatusName = Literal[
    "PREPARING",
    "RUNNING",
    "SUCCESS",
    "FAIL",
    "INTERRUPTED",
    "UNABLE_TO_DETERMINE",
    "ABORTED_RED_SEMAPHORE",
    "PARALLEL_ABORTED",
    "SKIPPED",
    "NO_JOBINFO",
]

LIVE = (Status.PREPARING, Status.RUNNING)
# Stored for a one-off until it is due, and shown as PREPARING.
SCHEDULED = "SCHEDULED"
_FAILURES = (Status.FAIL, Status.NO_JOBINFO, Status.UNABLE_TO_DETERMINE)
ABORTS = (Status.ABORTED_RED_SEMAPHORE, Status.PARALLEL_ABORTED)


class Cause(models.TextChoices):
    SCHEDULE = "schedule", _("Schedule")
    CATCH_UP = "catch_up", _("Catch-up")
    MANUAL = "manual", _("Run now")
    CHAIN = "chain", _("Chain")
    RETRY = "retry", _("Retry")
    RERUN = "rerun", _("Rerun of a lost run")
    REPLAY = "replay", _("Replay")
    BACKFILL = "backfill", _("Backfill")
    STEP = "step", _("Step of a run")
    ONE_OFF = "one_off", _("One-off")


# Nobody is at hand when these are due, so a pause holds them.
AUTOMATIC = frozenset({Cause.SCHEDULE, Cause.CATCH_UP, Cause.CHAIN, Cause.RETRY, Cause.RERUN, Cause.ONE_OFF})
# These wait at a gate where the job's own policy would abort, or they would abort each other.
NEVER_ABORTED = frozenset({Cause.RETRY, Cause.RERUN, Cause.REPLAY, Cause.BACKFILL, Cause.ONE_OFF})


def follows_a_past_slot(cause: str, scheduled_at: datetime, due_at: datetime) -> bool:
    """It took its parent's slot. Any other run by a chain has as its slot the instant at which it is due."""
    return cause == Cause.CHAIN and scheduled_at != due_at


def is_never_aborted(cause: str, scheduled_at: datetime, due_at: datetime) -> bool:
    return cause in NEVER_ABORTED or follows_a_past_slot(cause, scheduled_at, due_at)


class Reason(models.TextChoices):
    """Stored as the code plus values; the label is the wording, filled in when it is shown."""

    # PREPARING
    NOT_YET_DUE = "not_yet_due", _("To run at %(until)s.")
    WAITING_FOR_PROCESS = (
        "waiting_for_process",
        _("Sent to %(executor)s, which takes it up as soon as it has a free place."),
    )
    WAITING_FOR_EXECUTOR = "waiting_for_executor", _("Waiting: no executor that may run it is available.")
    WAITING_FOR_SEMAPHORE = "waiting_for_semaphore", _("Waiting for the semaphore %(semaphore)s.")
    COMPANY_LIMIT = "company_limit", _("Waiting: the company has as many runs as its concurrency allows.")
    WAITING_FOR_PREVIOUS = "waiting_for_previous", _("Waiting for an earlier run of the same job to end.")
    WAITING_TO_RETRY = "waiting_to_retry", _("Waiting until %(until)s to try again.")
    COMPANY_ON_HOLD = "company_on_hold", _("Waiting: the company is on hold.")
    JOB_PAUSED = "job_paused", _("Waiting: the job is paused.")
    TRIGGER_PAUSED = "trigger_paused", _("Waiting: its trigger is paused.")
    WAITING_FOR_FILE = "waiting_for_file", _("Waiting for a file that matches %(pattern)s.")
    WAITING_FOR_STABLE_FILE = (
        "waiting_for_stable_file",
        _("Waiting for the files that match %(pattern)s to stay unchanged for %(stable_for)s."),
    )
    WAITING_FOR_CHECK = "waiting_for_check", _("Waiting for its check to pass.")
    WAITING_FOR_APPROVAL = "waiting_for_approval", _("Waiting for approval by %(role)s.")
    # RUNNING and SUCCESS
    STARTED = "started", _("Running on %(executor)s.")
    UNKILLABLE = (
        "unkillable",
        _("Being stopped, but these cannot be killed: %(processes)s. Its gates stay shut until they end."),
    )
    RUNNING_STEPS = "running_steps", _("Running its steps.")
    COMPLETED = "completed", _("Finished without error.")
    # FAIL
    RAISED = "raised", _("Raised %(error)s")
    EXIT_CODE = "exit_code", _("The command exited with code %(code)s.")
    SIGNALLED = "signalled", _("The command was ended by %(signal)s.")
    HTTP_STATUS = "http_status", _("The server answered with HTTP status %(status)s.")
    REQUEST_FAILED = "request_failed", _("The request failed: %(error)s")
    COULD_NOT_START = "could_not_start", _("Could not start: %(error)s")
    BAD_RESULT = "bad_result", _("Its result cannot be used: %(error)s")
    STEP_FAILED = "step_failed", _("The step %(step)s did not succeed. %(why)s")
    # INTERRUPTED. The first two are for steps, and also for those that are SKIPPED.
    RUN_STOPPED = "run_stopped", _("The whole run was stopped.")
    RUN_TIMED_OUT = "run_timed_out", _("The whole run reached its timeout of %(timeout)s.")
    STOPPED = "stopped", _("Stopped by %(by)s.")
    TIMEOUT = "timeout", _("Stopped at its timeout of %(timeout)s.")
    REPLACED = "replaced", _("Replaced by the newer execution %(execution)s.")
    SHUTDOWN = "shutdown", _("Stopped because its executor was shutting down.")
    ISOLATED = "isolated", _("Stopped because its executor was cut off from the database.")
    # UNABLE_TO_DETERMINE
    EXECUTOR_OFFLINE = "executor_offline", _("The executor %(executor)s went offline during the run.")
    EXECUTOR_RESTARTED = (
        "executor_restarted",
        _("The executor %(executor)s died during the run and restarted."),
    )
    PROCESS_DIED = "process_died", _("The worker process died during the run.")
    CLAIM_LOST = "claim_lost", _("The database connection dropped just as the run was starting.")
    # The two aborts
    SEMAPHORE_FULL = "semaphore_full", _("The semaphore %(semaphore)s was full, taken by %(holders)s.")
    STILL_RUNNING = "still_running", _("The same job was still running, as execution %(execution)s.")
    # SKIPPED
    MISSED = "missed", _("Missed: it could not start on time.")
    MISSED_SPAN = (
        "missed_span",
        _("Missed %(count)s slots, from %(first)s to %(last)s, while nothing was firing."),
    )
    SUPERSEDED = "superseded", _("Gave way to a newer execution of the same job.")
    START_DEADLINE = "start_deadline", _("Did not start within its start deadline.")
    BACKLOG_FULL = "backlog_full", _("The job already had %(limit)s executions waiting.")
    HOLIDAY = "holiday", _("Closed for a holiday: %(name)s.")
    WEEKEND = "weekend", _("Closed: not a day of the working week.")
    CLOSED_DAY = "closed_day", _("Closed: one of the calendar's own closed days.")
    BLACKOUT = "blackout", _("Inside a blackout window. %(name)s")
    CANCELLED = "cancelled", _("Skipped by %(by)s.")
    REJECTED = "rejected", _("Rejected by %(by)s. %(comment)s")
    RESCHEDULED = "rescheduled", _("The trigger was edited, paused or removed before this slot fired.")
    BAD_TRIGGER = "bad_trigger", _("The trigger is faulty and has stopped firing: %(error)s")
    EARLIER_STEP_FAILED = "earlier_step_failed", _("Not run, because the step %(step)s did not succeed.")
    EARLIER_STEP_SKIPPED = "earlier_step_skipped", _("Not run, because the step %(step)s was not needed.")
    NO_FAILURE = "no_failure", _("Not needed: it is for a failure, and the steps before it had none.")
    # NO_JOBINFO
    JOB_DELETED = "job_deleted", _("The job was deleted before this execution started.")
    NO_HANDLER = "no_handler", _("The executor %(executor)s has no handler named %(handler)s.")


# The interruptions that are the server's doing, through no fault of the job's.
CUT_SHORT = frozenset({Reason.SHUTDOWN, Reason.ISOLATED})
# A person or a newer run ended it. That is no failure, but its slot has not succeeded.
CALLED_OFF = frozenset({Reason.STOPPED, Reason.REPLACED})
# The skips that nobody wanted, and that alerting should hear of.
MISSES = frozenset(
    {
        Reason.MISSED,
        Reason.MISSED_SPAN,
        Reason.SUPERSEDED,
        Reason.START_DEADLINE,
        Reason.BACKLOG_FULL,
        Reason.BAD_TRIGGER,
    }
)


class Delay(models.TextChoices):
    """What kept a skipped slot from starting: the `cause` among its reason's values."""

    NOT_FIRING = "not_firing", _("nothing was firing until %(until)s")
    NO_EXECUTOR = "no_executor", _("no executor that may run it was available")
    EXECUTOR_BUSY = "executor_busy", _("its executor, %(executor)s, was busy")
    EXECUTOR_DIED = "executor_died", _("its executor, %(executor)s, had not answered since %(since)s")
    EXECUTOR_DOWN = "executor_down", _("its executor, %(executor)s, was down until %(until)s")
    SEMAPHORE = "semaphore", _("it was waiting for the semaphore %(semaphore)s")
    COMPANY_LIMIT = "company_limit", _("the company had as many runs as its concurrency allows")
    PREVIOUS_RUN = "previous_run", _("it was waiting for an earlier run of the same job")
    HOLD = "hold", _("the company was on hold")
    PAUSE = "pause", _("the job or its trigger was paused")
    FILE = "file", _("no file matched %(pattern)s")
    STABLE_FILE = (
        "stable_file",
        _("the files that match %(pattern)s had not been unchanged for %(stable_for)s"),
    )
    NO_FOLDER = "no_folder", _("the folder of %(pattern)s could not be read")
    CHECK = "check", _("its check had not passed")
    APPROVAL = "approval", _("nobody had approved it")


class WaitLine(models.TextChoices):
    """The `gate` of a row that is in its `wait_for`."""

    FILE = "wait:file"
    CHECK = "wait:check"
    APPROVAL = "wait:approval"


# The decisions on an approval.
APPROVED, REJECTED = "approved", "rejected"


# The `cause` of other reasons, where their usual wording would be untrue.
OTHER_COMPANY = "other_company"
OWED = "owed"
HELD_AND_OWED = "held_and_owed"
SHARED = "shared"
STILL_WAITING = "still_waiting"
FOLDER_UNREADABLE = "folder_unreadable"
FOLDER_SILENT = "folder_silent"
TRIED = "tried"

# Beside the value `error`, if that is a phrase of Agenda's own.
ERROR_VERSIONS = "error_versions"


class Routing(models.TextChoices):
    """Why an execution went where it did."""

    TAG = "tag", _("The first of its tags that was available.")
    PRIMARY = "primary", _("It has no tags, so it goes to the company's primary.")
    FALLBACK = "fallback", _("None of its tags was available, so it went to the company's primary.")
    SINGLE = "single", _("The only executor.")
    NOWHERE = "nowhere", _("No executor that may run it is available.")


class RetryRequest(NamedTuple):
    """A Celery task's own wish to be tried again."""

    delay: float
    # Its arguments, encrypted, if they are to be other than the job's.
    call: str | None = None


class StepResult(NamedTuple):
    """What a step hands to later ones, as JSON in ASCII."""

    # With secrets masked.
    shown: str
    # Only if that changed it: the result as it was, and the secrets that later steps must mask too.
    whole: str | None = None
    secrets: tuple[str, ...] = ()


class Outcome(NamedTuple):
    """How an execution ends."""

    status: Status
    reason: Reason
    values: Values | None = None
    exit_code: int | None = None
    retry: RetryRequest | None = None
    result: StepResult | None = None

    @property
    def is_failure(self) -> bool:
        """With no further attempt it is a dead letter, and alerts. A stop or a replacement was asked for."""
        return self.status in _FAILURES or self.reason == Reason.TIMEOUT or self.reason in CUT_SHORT


SUCCESS = Outcome(Status.SUCCESS, Reason.COMPLETED)
ISOLATED = Outcome(Status.INTERRUPTED, Reason.ISOLATED)


def error_values(error: str) -> Values:
    versions = versions_of(error)
    return {"error": error, ERROR_VERSIONS: versions} if versions else {"error": error}

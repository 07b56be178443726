"""What a look for files, or a try of a check, makes of the waiting row."""

from datetime import datetime
from typing import NamedTuple

from orchestration.running import matched_files
from orchestration.states import FOLDER_SILENT, FOLDER_UNREADABLE, TRIED, Reason, Status, Values
from orchestration.worker.waits.checks import Try
from orchestration.worker.waits.files import Sighting
from triggers.schedules import format_duration
from triggers.specs import WaitSpec

_LONGEST_LINE = 200


class Finding(NamedTuple):
    """`state` is as `scheduling.waits` describes it. With no `reason` the wait is over."""

    state: Values
    reason: Reason | None = None
    values: Values | None = None


def of_files(seen: Sighting, spec: WaitSpec) -> Finding:
    state, values = {"files": matched_files.encoded(seen.paths)}, {"pattern": spec.file}
    if seen.is_stable:
        return Finding(state)
    if seen.paths:
        stable_for = format_duration(spec.stable_for)
        return Finding(state, Reason.WAITING_FOR_STABLE_FILE, values | {"stable_for": stable_for})
    if seen.is_silent:
        values |= {"cause": FOLDER_SILENT}
    elif seen.error:
        values |= {"cause": FOLDER_UNREADABLE, "error": seen.error}
    return Finding(state, Reason.WAITING_FOR_FILE, values)


def of_check(tried: Try, now: datetime) -> Finding:
    outcome = tried.outcome
    ending = {"outcome": outcome.reason.value, "outcome_values": outcome.values}
    state = {
        "tried_at": now.isoformat(),
        **ending,
        "exit_code": outcome.exit_code,
        "output": tried.output,
    }
    if outcome.status == Status.SUCCESS:
        return Finding(state)
    last_line = tried.output.strip().rpartition("\n")[2][-_LONGEST_LINE:]
    return Finding(state, Reason.WAITING_FOR_CHECK, {"cause": TRIED, **ending, "output": last_line})

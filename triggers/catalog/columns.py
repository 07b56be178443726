"""From a spec to the columns that store it."""

import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Model

from triggers.models import Calendar
from triggers.schedules import zone
from triggers.specs import RetrySpec, TriggerSpec, WorkSpec
from triggers.specs.times import placed

NO_RETRIES = RetrySpec(attempts=1)

# The job-file key of each column that is named otherwise.
KEYS = {
    "max_attempts": "retries",
    "retry_delay": "retries",
    "start_at": "start",
    "end_at": "end",
    "calendar_id": "calendar",
}


def job_columns(spec: WorkSpec, tags: list[str]) -> dict[str, Any]:
    retries = spec.retries or NO_RETRIES
    return {
        "description": spec.description,
        "kind": spec.kind,
        "target": spec.target,
        "options": spec.options,
        "params": spec.params,
        "tags": tags,
        "fallback_to_primary": spec.fallback_to_primary,
        "overlap": spec.overlap,
        "when_full": spec.when_full,
        "wait_for": spec.wait_for.as_data() if spec.wait_for else None,
        "timeout": _seconds(spec.timeout),
        "start_deadline": _seconds(spec.start_deadline),
        "max_attempts": retries.attempts,
        "retry_delay": _seconds(retries.delay),
        "rerun_if_lost": spec.rerun_if_lost,
    }


def schedule_columns(spec: TriggerSpec, usual_zone: str, calendar: Calendar | None) -> dict[str, Any]:
    """The schedule as it was written: without the anchor and the shift, which follow from it."""
    timezone = spec.timezone or usual_zone
    return {
        "cron": spec.cron or "",
        "every": _seconds(spec.every),
        "at": _placed(spec.at, timezone),
        "business_day": spec.business_day,
        "time": spec.time,
        "timezone": timezone,
        "start_at": _placed(spec.start, timezone),
        "end_at": _placed(spec.end, timezone),
        "calendar_id": calendar.id if calendar else None,
        "on_closed_day": spec.on_closed_day,
        "spread": spec.spread,
    }


def differing(row: Model, columns: Mapping[str, Any]) -> list[str]:
    return [name for name, value in columns.items() if not same(getattr(row, name), value)]


def assign(row: Model, columns: Mapping[str, Any]) -> None:
    for name, value in columns.items():
        setattr(row, name, value)


def same(stored: object, wanted: object) -> bool:
    if stored != wanted:
        return False
    if stored and isinstance(stored, dict | list):
        # To Python, 1, 1.0 and True are equal. To a job they are not.
        return json.dumps(stored, sort_keys=True) == json.dumps(wanted, sort_keys=True)
    return True


def _seconds(duration: timedelta | None) -> float | None:
    return None if duration is None else duration.total_seconds()


def _placed(moment: datetime | None, timezone: str) -> datetime | None:
    return moment and placed(moment, zone(timezone))

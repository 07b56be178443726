"""The keywords of `@job`, for type checkers. It is the specs that check them when the code runs."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, Required, TypedDict

from triggers.specs.alert import AlertEvent
from triggers.specs.trigger import Misfire, OnClosedDay
from triggers.specs.wait import Approver
from triggers.specs.work import Overlap, WhenFull

Duration = str | int | float | timedelta
Names = str | Sequence[str]
Destination = str | Mapping[str, str]


class RetryKeys(TypedDict, total=False):
    attempts: Required[int]
    delay: Duration


class WaitKeys(TypedDict, total=False):
    file: str
    stable_for: Duration
    check: str
    every: Duration
    timeout: Duration
    approval: Approver


class AlertKeys(TypedDict, total=False):
    to: Required[Destination | Sequence[Destination]]
    events: AlertEvent | Sequence[AlertEvent]
    running_longer_than: Duration
    no_success_for: Duration
    done_by: Duration | time
    language: str


class _SharedKeys(TypedDict, total=False):
    cron: str
    every: Duration
    at: str | datetime
    business_day: int
    time: str | time
    timezone: str
    start: str | date
    end: str | date
    calendar: str
    on_closed_day: OnClosedDay
    spread: Duration
    misfire: Misfire
    tags: Names
    params: Mapping[str, Any]
    paused: bool


class TriggerKeys(_SharedKeys, total=False):
    name: str


class JobKeys(_SharedKeys, total=False):
    description: str
    args: Sequence[Any]
    triggers: Sequence[TriggerKeys]
    fallback_to_primary: bool
    overlap: Overlap
    semaphores: Names
    when_full: WhenFull
    wait_for: WaitKeys
    timeout: Duration | None
    start_deadline: Duration | None
    retries: RetryKeys
    rerun_if_lost: bool
    after: Names
    alerts: str | AlertKeys | Sequence[str | AlertKeys]

"""Reads django-celery-beat's rows: each becomes a task job with the same fire times and arguments."""

import json
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from celery.schedules import ParseException
from django_celery_beat.models import PeriodicTask, PeriodicTasks

from health.phrases import edited, phrase
from triggers.importers.celery_crontab import expression_of
from triggers.importers.entries import Candidate, Destination, Entry, Reading, check_count, first_fires
from triggers.importers.passwords import Vault
from triggers.references import has_reference_shape
from triggers.specs import CalendarSpec, JobSpec, TriggerSpec

_ROUTING = ("queue", "exchange", "routing_key", "priority")


def locked_rows() -> list[PeriodicTask]:
    rows = PeriodicTask.objects.select_related("crontab", "interval", "clocked")
    return list(rows.select_for_update(of=["self"]).order_by("id"))


def disable(rows: Sequence[PeriodicTask]) -> None:
    for row in rows:
        # Not save(): that would forget last_run_at, which whoever turns back needs.
        PeriodicTask.objects.filter(id=row.id).update(enabled=False)
    if rows:
        PeriodicTasks.update_changed()  # What a running Beat watches.


def read_celery_beat(rows: Sequence[PeriodicTask], destination: Destination) -> Reading:
    check_count(len(rows))
    entries = []
    for row in rows:
        try:
            entries.append(_entry(row, destination))
        except (ValueError, OverflowError, ParseException) as error:
            why = Entry.refused(row.name, error if isinstance(error, ValueError) else f"{error}.").reason
            entries.append(
                Entry.refused(
                    row.name,
                    edited(why, lambda text: text.rstrip(".")) + ". " + phrase("The row stays as it is."),
                )
            )
    return Reading.of(entries)


def _entry(row: PeriodicTask, destination: Destination) -> Entry:
    keys, calendar = _schedule(row, destination)
    calendars = {"only-" + "-".join(calendar.workweek): calendar} if calendar else {}
    if row.expires:
        # Celery's end is exclusive.
        keys["end"] = (row.expires - timedelta(microseconds=1)).replace(microsecond=0)
    trigger = TriggerSpec.parse(keys | {"calendar": next(iter(calendars), None)})
    upcoming = first_fires(trigger, destination.now, calendar)
    if row.one_off:
        if row.total_run_count:
            raise ValueError(phrase("It was to run once, and has."))
        trigger = TriggerSpec.parse({"at": upcoming[0], "timezone": trigger.timezone})
        upcoming, calendars = upcoming[:1], {}
    vault, params = Vault(), _json(row, "kwargs", dict)
    if any(map(has_reference_shape, params.values())):
        raise ValueError(
            phrase('One of its kwargs is {{"secret": ...}}, which Agenda would take for a secret\'s name.')
        )
    job = {
        "name": row.name,
        "description": row.description,
        "task": row.task,
        "args": _json(row, "args", list),
        "params": vault.hide(params),
        "overlap": "allow",
        "start_deadline": row.expire_seconds or None,
        "paused": not row.enabled or None,
        "triggers": [trigger],
    }
    candidate = Candidate(JobSpec.parse(job), row.name, vault.secrets, calendars, retired=not row.enabled)
    return Entry(row.name, tuple(_remarks(row, candidate, destination)), candidate, trigger, upcoming)


def _schedule(row: PeriodicTask, destination: Destination) -> tuple[dict[str, Any], CalendarSpec | None]:
    """In the order that django-celery-beat looks at them."""
    if row.interval:
        every = row.interval.schedule.run_every
        if row.start_time and (row.start_time > destination.now or not row.last_run_at):
            start = row.start_time
        else:
            start = (row.last_run_at or row.date_changed) + every
        return {"every": every, "start": start, "timezone": destination.timezone}, None
    if row.crontab:
        schedule = row.crontab.schedule
        cron, calendar = expression_of(schedule)
        return {"cron": cron, "start": row.start_time, "timezone": str(schedule.tz)}, calendar
    if row.solar_id:
        raise ValueError(phrase("Agenda has no solar schedules."))
    if row.clocked:
        at = max(filter(None, [row.clocked.clocked_time, row.start_time]))
        return {"at": at, "timezone": destination.timezone}, None
    raise ValueError(phrase("It has no schedule."))


def _json(row: PeriodicTask, field: str, kind: type) -> Any:
    try:
        value = json.loads(getattr(row, field) or "null")
    except (ValueError, RecursionError):
        raise ValueError(phrase("Its {field} are not JSON.", field=field)) from None
    if value and not isinstance(value, kind):
        raise ValueError(
            phrase("Its {field} are not a JSON list.", field=field)
            if kind is list
            else phrase("Its {field} are not a JSON object.", field=field)
        )
    return value or kind()


def _remarks(row: PeriodicTask, candidate: Candidate, destination: Destination) -> Iterator[str]:
    if not row.enabled:
        yield phrase("The row is disabled.")
    if candidate.calendars:
        yield phrase(
            "Both day fields must match, so a calendar holds the weekdays. Other dates show as skipped."
        )
    routing = [key for key in _ROUTING if getattr(row, key) not in (None, "")]
    if routing:
        yield phrase(
            "Left out: {keys}. An executor runs the task itself; choose which with tags.",
            keys=", ".join(routing),
        )
    if (row.headers or "").strip() not in ("", "{}", "null"):
        yield phrase("Its message headers are left out.")
    if not destination.knows("task", row.task):
        yield phrase(
            "This process does not know the task {task}: check that an executor does.", task=row.task
        )

"""The wording of alerts. Each is made of phrases, and put into its destination's language afterwards."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings

from executors.labels import code_or_label
from executors.models import Role
from health.phrases import edited, joined, phrase, with_versions
from health.redaction import redact
from orchestration.alerts.destinations import Message
from orchestration.models.alerts import Event, Incident
from orchestration.models.execution import Execution
from triggers.schedules import format_duration, zone
from triggers.schedules.time_phrases import date_and_time

_LONGEST_DETAIL = 1000
_LISTED = 15
_GOOD_NEWS = (Event.RECOVERED, Event.SUCCEEDED)


def alarm(company: str, incident: Incident) -> Message:
    detail = with_versions(incident.detail, incident.detail_versions)
    lines = [
        edited(detail, lambda text: redact(text)[:_LONGEST_DETAIL]),
        phrase("When: {moment}", moment=moment(incident.last_at)),
    ]
    if incident.count > 1:
        lines.append(
            phrase(
                "This has happened {count:,} times since {first}.",
                count=incident.count,
                first=moment(incident.first_at),
            )
        )
    if incident.execution_id:
        lines.append(_output(company, incident.execution_id))
    title, _ = _title_and_ending(incident)
    return _message(company, _event_of(incident), title, lines)


def recovery(company: str, incident: Incident) -> Message:
    if incident.event == Event.EXECUTOR_OFFLINE:
        title = phrase("The executor {subject} is back", subject=incident.subject)
    else:
        title = phrase("{subject} recovered", subject=incident.subject)
    _, ending = _title_and_ending(incident)
    return _message(company, Event.RECOVERED, title, [ending])


def approval_needed(company: str, row: Execution) -> Message:
    role = code_or_label(Role((row.wait_for or {})["approval"]))
    lines = [phrase("Slot {slot}. It waits for the role {role}.", slot=moment(row.scheduled_at), role=role)]
    if row.expires_at:
        lines.append(
            phrase("It is skipped unless it has started by {deadline}.", deadline=moment(row.expires_at))
        )
    command = f"agenda approve {row.pk}{_company_option(company)}"
    lines.append(phrase("Approve or reject it at the link below, or: {command}", command=command))
    title = phrase("{job} #{id} needs an approval", job=row.job_name, id=row.pk)
    link = f"{settings.AGENDA.browser_url.rstrip('/')}/admin/c/{company}/executions/{row.pk}/"
    return _message(company, Event.APPROVAL_NEEDED, title, lines, link)


def success(company: str, row: Execution) -> Message:
    took = format_duration(timedelta(seconds=round(row.duration or 0, 1)))
    lines = [
        attempt(row),
        phrase("It took {duration}.", duration=took),
        phrase("When: {moment}", moment=moment(row.finished_at or row.due_at)),
        _output(company, row.pk),
    ]
    return _message(company, Event.SUCCEEDED, phrase("{subject} succeeded", subject=row.job_name), lines)


def attempt(row: Execution) -> str:
    line = phrase("Slot {moment}", moment=moment(row.scheduled_at))
    if row.attempt > 1:
        line += phrase(", attempt {attempt}", attempt=row.attempt)
    if row.started_at and row.executor_name:
        line += phrase(", on {executor}", executor=row.executor_name)
    return line + "."


def test(company: str, sender: str) -> Message:
    line = phrase("Sent by {sender}. Alerts reach this destination.", sender=sender)
    return _message(company, Event.TEST, phrase("Test alert"), [line])


def digest(company: str, several: Sequence[Message]) -> Message:
    """One message in place of many, oldest first."""
    counts = Counter(message.event for message in several)
    summary = joined(", ", (_counted(event, count) for event, count in counts.items()))
    lines = [message.title for message in several[:_LISTED]]
    if several[_LISTED:]:
        lines.append(phrase("… and {count} more.", count=len(several) - _LISTED))
    command = f"agenda alerts deliveries{_company_option(company)}"
    lines.append(phrase("All of them: {command}", command=command))
    worst = next((event for event in counts if event not in _GOOD_NEWS), several[0].event)
    title = phrase("{count} alerts: {summary}", count=len(several), summary=summary)
    return _message(company, worst, title, lines)


def moment(instant: datetime) -> str:
    return date_and_time(instant.astimezone(zone(settings.AGENDA.timezone)))


def _message(company: str, event: Event, title: str, lines: list[str], link: str = "") -> Message:
    label = f"Agenda, {company}" if settings.AGENDA.multi_tenant_enabled else "Agenda"
    body = joined("\n", filter(None, [*lines, link or settings.AGENDA.public_url]))
    return Message(event, f"[{label}] " + title, body)


def _title_and_ending(incident: Incident) -> tuple[str, str]:
    """The title of its alarm, and what its recovery says of it."""
    values = {
        "subject": incident.subject,
        "threshold": format_duration(timedelta(seconds=incident.threshold)),
        "times": phrase("once") if incident.count == 1 else phrase("{count:,} times", count=incident.count),
        "first": moment(incident.first_at),
    }
    return {
        Event.FAILED: (
            phrase("{subject} failed", **values),
            phrase("It had failed {times}, first at {first}.", **values),
        ),
        Event.MISSED: (
            phrase("{subject} missed a run", **values),
            phrase("It had missed a run {times}, first at {first}.", **values),
        ),
        Event.ABORTED: (
            phrase("{subject} was aborted before it could start", **values),
            phrase("It had been aborted {times}, first at {first}.", **values),
        ),
        Event.RUNNING_LONG: (
            phrase("{subject} has been running for over {threshold}", **values),
            phrase("It had been running for over {threshold} at {first}.", **values),
        ),
        Event.NO_SUCCESS: (
            phrase("{subject} has had no success for {threshold}", **values),
            phrase("By {first} it had had no success for {threshold}.", **values),
        ),
        Event.DEADLINE_AT_RISK: (
            phrase("{subject} is expected to miss its deadline", **values),
            phrase("Its deadline had been at risk since {first}. It has now succeeded.", **values),
        ),
        Event.DEADLINE_MISSED: (
            phrase("{subject} missed its deadline", **values),
            phrase("It had missed its deadline {times}, first at {first}.", **values),
        ),
        Event.EXECUTOR_OFFLINE: (
            phrase("The executor {subject} is offline", **values),
            phrase("It had been offline since {first}.", **values),
        ),
    }[_event_of(incident)]


def _event_of(incident: Incident) -> Event:
    return Event.DEADLINE_AT_RISK if incident.early else Event(incident.event)


def _output(company: str, execution_id: int) -> str:
    return phrase("Output: {command}", command=f"agenda logs {execution_id}{_company_option(company)}")


def _counted(event: Event, count: int) -> str:
    name = edited(code_or_label(event), lambda text: text.replace("_", " "))
    return phrase("{count} {event}", count=count, event=name)


def _company_option(company: str) -> str:
    return f" --company {company}" if settings.AGENDA.multi_tenant_enabled else ""

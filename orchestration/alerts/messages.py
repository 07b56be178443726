"""The wording of alerts."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings

from health.redaction import redact
from orchestration.alerts.destinations import Message
from orchestration.models.alerts import Event, Incident
from triggers.schedules import format_duration, zone

_LONGEST_DETAIL = 1000
_LISTED = 15

_TITLES = {
    Event.FAILED: "{subject} failed",
    Event.MISSED: "{subject} missed a run",
    Event.ABORTED: "{subject} was aborted before it could start",
    Event.RUNNING_LONG: "{subject} has been running for over {threshold}",
    Event.NO_SUCCESS: "{subject} has had no success for {threshold}",
    Event.EXECUTOR_OFFLINE: "The executor {subject} is offline",
}
_ENDED = {
    Event.FAILED: "It had failed {times}, first at {first}.",
    Event.MISSED: "It had missed a run {times}, first at {first}.",
    Event.ABORTED: "It had been aborted {times}, first at {first}.",
    Event.RUNNING_LONG: "It had been running for over {threshold} at {first}.",
    Event.NO_SUCCESS: "By {first} it had had no success for {threshold}.",
    Event.EXECUTOR_OFFLINE: "It had been offline since {first}.",
}


def alarm(company: str, incident: Incident) -> Message:
    event = Event(incident.event)
    lines = [redact(incident.detail)[:_LONGEST_DETAIL], f"When: {moment(incident.last_at)}"]
    if incident.count > 1:
        lines.append(f"This has happened {incident.count:,} times since {moment(incident.first_at)}.")
    if incident.execution_id:
        lines.append(f"Output: agenda logs {incident.execution_id}{_company_option(company)}")
    return _message(company, event, _TITLES[event].format(**_values(incident)), lines)


def recovery(company: str, incident: Incident) -> Message:
    event = Event(incident.event)
    title = "The executor {} is back" if event == Event.EXECUTOR_OFFLINE else "{} recovered"
    lines = [_ENDED[event].format(**_values(incident))]
    return _message(company, Event.RECOVERED, title.format(incident.subject), lines)


def test(company: str, sender: str) -> Message:
    return _message(company, Event.TEST, "Test alert", [f"Sent by {sender}. Alerts reach this destination."])


def digest(company: str, several: Sequence[Message]) -> Message:
    """One message in place of many, oldest first."""
    counts = Counter(message.event for message in several)
    summary = ", ".join(f"{count} {event.value.replace('_', ' ')}" for event, count in counts.items())
    lines = [message.title for message in several[:_LISTED]]
    if several[_LISTED:]:
        lines.append(f"… and {len(several) - _LISTED} more.")
    lines.append(f"All of them: agenda alerts deliveries{_company_option(company)}")
    worst = next((event for event in counts if event != Event.RECOVERED), Event.RECOVERED)
    return _message(company, worst, f"{len(several)} alerts: {summary}", lines)


def moment(instant: datetime) -> str:
    return instant.astimezone(zone(settings.AGENDA.timezone)).isoformat(timespec="seconds")


def _message(company: str, event: Event, title: str, lines: list[str]) -> Message:
    label = f"Agenda, {company}" if settings.AGENDA.multi_tenant_enabled else "Agenda"
    return Message(event, f"[{label}] {title}", "\n".join(filter(None, [*lines, settings.AGENDA.public_url])))


def _values(incident: Incident) -> dict[str, str]:
    return {
        "subject": incident.subject,
        "threshold": format_duration(timedelta(seconds=incident.threshold)),
        "times": "once" if incident.count == 1 else f"{incident.count:,} times",
        "first": moment(incident.first_at),
    }


def _company_option(company: str) -> str:
    return f" --company {company}" if settings.AGENDA.multi_tenant_enabled else ""

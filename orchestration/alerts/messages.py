"""The wording of alerts. Each is made of phrases, and put into its destination's language afterwards.

Where the company is None, the message is for a shared rule.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from urllib.parse import urlencode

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
# Some services refuse a message of over 2,000 characters.
_MOST_COMPANIES_NAMED = 30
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
    if incident.muted:
        title = phrase("Still broken after a silence: {trouble}", trouble=title)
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
    return _message(company, Event.APPROVAL_NEEDED, title, lines, _link(company, row.pk))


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


def test(company: str | None, sender: str) -> Message:
    line = phrase("Sent by {sender}. Alerts reach this destination.", sender=sender)
    return _message(company, Event.TEST, phrase("Test alert"), [line])


def digest(company: str | None, several: Sequence[Message]) -> Message:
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


def headline(message: Message, subject: str) -> str:
    """Its title, without what differs from company to company."""
    if message.event == Event.APPROVAL_NEEDED:
        return phrase("{job} needs an approval", job=subject)
    return edited(message.title, lambda title: title.partition("] ")[2])


def grouped(
    first: Message,
    alerts: Sequence[tuple[str, int | None]],
    still_broken: Collection[str],
    *,
    job: str | None,
) -> Message:
    """One message for the same news of several companies. `alerts` are each one's company and execution.

    `first` is the first alert, with its headline for a title. `still_broken` are the companies that have the
    trouble now, whenever they were told of. With no `job`, it is about an executor.
    """
    companies, example = sorted({company for company, _ in alerts}), alerts[0][0]
    title, lines = first.title, []
    if companies[1:]:
        if job:
            title = phrase("{news} in {count:,} companies", news=title, count=len(companies))
        lines.append(phrase("Companies: {names}.", names=_some_of(companies)))
    if first.event == Event.RECOVERED and still_broken:
        lines.append(phrase("Not recovered yet: {names}.", names=_some_of(sorted(still_broken))))
    elif earlier := sorted(set(still_broken).difference(companies)):
        lines.append(phrase("It also has this trouble in: {names}.", names=_some_of(earlier)))
    if first.event == Event.APPROVAL_NEEDED and alerts[1:]:
        lines += [_link(company, execution_id) for company, execution_id in alerts[:_LISTED]]
        lines.append(phrase("All of them: {command}", command="agenda approvals --all-companies"))
    else:
        if companies[1:] and job:
            lines.append(phrase("In {company}, for example:", company=example))
        elif alerts[1:] and first.event == Event.SUCCEEDED:
            lines.append(phrase("This is the first of {count:,} successes.", count=len(alerts)))
        lines.append(first.body)
        if companies[1:] and job:
            lines.append(phrase("All of them: {command}", command=_grid_link(job)))
    return Message(first.event, _label(None if companies[1:] else example) + title, joined("\n", lines))


def moment(instant: datetime) -> str:
    return date_and_time(instant.astimezone(zone(settings.AGENDA.timezone)))


def _message(company: str | None, event: Event, title: str, lines: list[str], link: str = "") -> Message:
    body = joined("\n", filter(None, [*lines, link or settings.AGENDA.public_url]))
    return Message(event, _label(company) + title, body)


def _label(company: str | None) -> str:
    return f"[Agenda, {company}] " if company and settings.AGENDA.multi_tenant_enabled else "[Agenda] "


def _link(company: str, execution_id: int | None) -> str:
    return _screen(f"c/{company}/executions/{execution_id}/")


def _grid_link(job: str) -> str:
    return _screen(f"all-companies/grid/?{urlencode({'job': job})}")


def _screen(path: str) -> str:
    return f"{settings.AGENDA.browser_url.rstrip('/')}/admin/{path}"


def _some_of(companies: Sequence[str]) -> str:
    named, more = ", ".join(companies[:_MOST_COMPANIES_NAMED]), len(companies) - _MOST_COMPANIES_NAMED
    return phrase("{names} and {count:,} more", names=named, count=more) if more > 0 else named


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


def _company_option(company: str | None) -> str:
    if company is None:
        return " --shared"
    return f" --company {company}" if settings.AGENDA.multi_tenant_enabled else ""

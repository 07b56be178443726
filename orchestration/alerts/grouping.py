"""Alerts for shared rules wait a little, so that the same news of many companies goes as one message.

Whoever calls `release` holds the watchers' turn, and its transaction both makes the deliveries and deletes
the alerts that they stand for. So each is told once, however many Beats there are.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from executors.models import Company
from health.phrases import versions_of, with_versions
from orchestration.alerts import messages
from orchestration.alerts.destinations import Message
from orchestration.alerts.rules import Rules
from orchestration.alerts.silences import Silences
from orchestration.models import Delivery, Incident, UngroupedAlert
from orchestration.models.alerts import Event
from triggers.catalog.batches import batches

# From a group's first alert to its message. With the time to notice and to send, that is under a minute.
WINDOW = timedelta(seconds=40)
# A job with a `spread` fails company by company. After so many messages of one event, its groups wait longer.
MOST_PROMPT, COUNTED_WITHIN, LONG_WINDOW = 5, timedelta(minutes=30), timedelta(minutes=5)
_BATCH = 500


def ungrouped(
    key: tuple[int, int, str, float], subject: str, message: Message, execution_id: int | None, now: datetime
) -> UngroupedAlert:
    """`key` is as an incident's: the company, the subject's id, the event and the threshold."""
    headline = messages.headline(message, subject)
    return UngroupedAlert(
        **dict(zip(("company_id", "subject_id", "trouble", "threshold"), key, strict=True)),
        subject=subject,
        event=message.event,
        execution_id=execution_id,
        headline=headline,
        body=message.body,
        versions={"headline": versions_of(headline), "body": versions_of(message.body)},
        created_at=now,
    )


def hasten_recoveries(now: datetime) -> None:
    """Where a job has recovered in one company, look at once whether it has in the others.

    An old incident is seldom looked at, so their recoveries would otherwise miss the message.
    """
    recovering = UngroupedAlert.objects.filter(event=Event.RECOVERED).values("subject")
    told = Incident.objects.filter(count__gt=0, untold=False)
    told.filter(subject__in=recovering, check_at__gt=now).update(check_at=now)


def release(now: datetime) -> int:
    """Puts a batch of the groups that are due into the outbox. Returns how many alerts they held."""
    due = UngroupedAlert.objects.filter(created_at__lte=now - WINDOW)
    subjects = list(due.values_list("subject", flat=True).distinct()[:_BATCH])
    if not subjects:
        return 0
    waiting = defaultdict(list)
    for alert in UngroupedAlert.objects.filter(subject__in=subjects).order_by("id"):
        waiting[alert.subject].append(alert)
    frequent = _told_often(subjects, now)
    groups = [group for alerts in waiting.values() for group in _due_groups(alerts, frequent, now)]
    if not groups:
        return 0
    groups.sort(key=lambda group: group[0].pk)
    Delivery.objects.bulk_create(_deliveries(groups, subjects, now), _BATCH)
    keys = [alert.pk for group in groups for alert in group]
    for ids in batches(keys):
        UngroupedAlert.objects.filter(pk__in=ids).delete()
    return len(keys)


def _told_often(subjects: Collection[str], now: datetime) -> set[tuple[str, str]]:
    """Each subject and event that has had MOST_PROMPT messages lately, to however many destinations."""
    recent = Delivery.objects.filter(company=None, subject__in=subjects, created_at__gt=now - COUNTED_WITHIN)
    sent = set(recent.values_list("subject", "event", "created_at"))
    counts = Counter((subject, event) for subject, event, _ in sent)
    return {news for news, count in counts.items() if count >= MOST_PROMPT}


def _due_groups(
    alerts: list[UngroupedAlert], frequent: Collection[tuple[str, str]], now: datetime
) -> Iterator[list[UngroupedAlert]]:
    """Of one subject's alerts, oldest first. None overtakes another of its incident, as a recovery might."""

    def is_due(alert: UngroupedAlert) -> bool:
        return alert.created_at <= now - (LONG_WINDOW if (alert.subject, alert.event) in frequent else WINDOW)

    while any(map(is_due, alerts)):
        headline, group, left, behind = alerts[0].headline, [], [], set()
        for alert in alerts:
            incident = (alert.company_id, alert.trouble, alert.threshold)
            if alert.headline == headline and incident not in behind:
                group.append(alert)
            else:
                left.append(alert)
                behind.add(incident)
        yield group
        alerts = left


def _deliveries(
    groups: list[list[UngroupedAlert]], subjects: Collection[str], now: datetime
) -> Iterator[Delivery]:
    slugs = dict(Company.objects.filter(deleted_at=None).values_list("id", "slug"))
    rules, silences = Rules((), ()), Silences({alert.company_id for group in groups for alert in group})
    languages = rules.shared_languages()
    broken = defaultdict(set)
    open_ = Incident.objects.filter(subject__in=subjects, count__gt=0)
    for company_id, *trouble in open_.values_list("company_id", "subject", "event", "threshold"):
        broken[tuple(trouble)].add(company_id)
    for group in groups:
        heard = defaultdict(list)
        for alert in group:
            # A silence may have begun while it waited.
            if alert.company_id in slugs and not silences.mute(
                alert.company_id, alert.subject_id, alert.trouble
            ):
                of_recovery = alert.event == Event.RECOVERED
                for name in rules.shared_audience(alert.trouble, alert.threshold, of_recovery=of_recovery):
                    heard[name].append(alert)
        for destination, alerts in heard.items():
            troubles = {(alert.subject, alert.trouble, alert.threshold) for alert in alerts}
            still = {slugs[key] for trouble in troubles for key in broken[trouble] if key in slugs}
            yield Delivery(
                destination=destination,
                subject=alerts[0].subject,
                companies=sorted({slugs[alert.company_id] for alert in alerts}),
                created_at=now,
                next_attempt_at=now,
                **_message(alerts, slugs, still).in_language(languages[destination])._asdict(),
            )


def _message(alerts: list[UngroupedAlert], slugs: dict[int, str], still_broken: set[str]) -> Message:
    first = alerts[0]
    headline = with_versions(first.headline, first.versions["headline"])
    body = with_versions(first.body, first.versions["body"])
    return messages.grouped(
        Message(Event(first.event), headline, body),
        [(slugs[alert.company_id], alert.execution_id) for alert in alerts],
        still_broken,
        job=None if first.trouble == Event.EXECUTOR_OFFLINE else first.subject,
    )

"""Hands each message to those whose rules ask for it."""

from datetime import datetime

from orchestration.alerts import grouping
from orchestration.alerts.destinations import Message
from orchestration.alerts.rules import Rules
from orchestration.models import Delivery, UngroupedAlert
from orchestration.models.alerts import Event

_BATCH = 500


class Post:
    """Gathers until `save`: deliveries for a company's own rules, and alerts to group for shared ones."""

    def __init__(self, rules: Rules, now: datetime) -> None:
        self._rules, self._now = rules, now
        self._deliveries: list[Delivery] = []
        self._ungrouped: list[UngroupedAlert] = []

    def add(
        self, key: tuple[int, int, str, float], subject: str, message: Message, execution_id: int | None
    ) -> None:
        """`key` is as an incident's: the company, the subject's id, the event and the threshold."""
        of_recovery, languages = message.event == Event.RECOVERED, self._rules.languages(*key[:3])
        self._deliveries += (
            Delivery(
                company_id=key[0],
                destination=destination,
                subject=subject,
                execution_id=execution_id,
                created_at=self._now,
                next_attempt_at=self._now,
                **message.in_language(languages[destination])._asdict(),
            )
            for destination in self._rules.audience(*key, of_recovery=of_recovery)
        )
        if self._rules.shared_audience(*key[2:], of_recovery=of_recovery):
            self._ungrouped.append(grouping.ungrouped(key, subject, message, execution_id, self._now))

    def save(self) -> None:
        Delivery.objects.bulk_create(self._deliveries, _BATCH)
        UngroupedAlert.objects.bulk_create(self._ungrouped, _BATCH)

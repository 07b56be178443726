"""The deliveries that are still to be sent. Each destination's go in order, one message at a time."""

import logging
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db.models import F, QuerySet

from executors.errors import phrase
from executors.locking import locking
from executors.models import Company
from orchestration.alerts import messages
from orchestration.alerts.destinations import Message, languages_of, names_in_rules
from orchestration.models.alerts import Delivery, DeliveryStatus, Event, error_columns

log = logging.getLogger(__name__)

# Longer than any send may take. A Beat that dies in one holds up that destination for this long.
LEASE = timedelta(minutes=2)
GIVE_UP_AFTER = timedelta(hours=24)
MOST_SINGLE = 5
BATCH = 1000
_FIRST_DELAY, _LONGEST_DELAY = 5, 900
REMOVED = phrase("Not sent: no rule names this destination any more.")

# A company's id, or None for the shared rules, and one of its destinations.
Queue = tuple[int | None, str]


class LeasedMessage(NamedTuple):
    """One message, leased to whoever claimed it. It stands for one delivery or, as a digest, for many."""

    company: Company | None
    destination: str
    message: Message
    deliveries: list[int]
    attempt: int
    leased_until: datetime

    @property
    def queue(self) -> Queue:
        return self.company.pk if self.company else None, self.destination


def due_queues(now: datetime, most: int, busy: Collection[Queue] = ()) -> list[Queue]:
    due = Delivery.objects.filter(status=DeliveryStatus.PENDING, next_attempt_at__lte=now)
    rows: Iterable[Queue] = due.values_list("company_id", "destination").distinct()[: most + len(busy)]
    return [queue for queue in rows if queue not in busy][:most]


def claim(queue: Queue, now: datetime) -> LeasedMessage | None:
    with locking():
        # The head is the lock of the whole queue.
        head = _pending(queue).order_by("id").values("id")[:1]
        if not _pending(queue).filter(pk__in=head).select_for_update(skip_locked=True):
            return None
        company = Company.objects.get(pk=queue[0]) if queue[0] else None
        drop_for_removed_destinations(company, now)
        rows = list(_pending(queue).order_by("id")[:BATCH])
        if held_until := max(
            (row.leased_until for row in rows if row.leased_until and row.leased_until > now), default=None
        ):
            _pending(queue).filter(next_attempt_at__lte=now).update(next_attempt_at=held_until)
            return None
        if all(row.next_attempt_at and row.next_attempt_at > now for row in rows):
            return None  # Another Beat has just tried, or the destination is gone.
        rows = rows if len(rows) > MOST_SINGLE else rows[:1]
        keys, until = [row.pk for row in rows], now + LEASE
        _pending(queue).update(next_attempt_at=until)
        Delivery.objects.filter(pk__in=keys).update(leased_until=until, attempts=F("attempts") + 1)
    each = [Message(Event(row.event), row.title, row.body) for row in rows]
    message = each[0]
    if each[1:]:
        slug = company.slug if company else None
        message = messages.digest(slug, each).in_language(languages_of(company)[queue[1]])
    return LeasedMessage(company, queue[1], message, keys, rows[0].attempts + 1, until)


def settle(leased: LeasedMessage, error: str, now: datetime) -> None:
    """Store how a send ended. A failure delays the destination's whole queue."""
    with locking():
        own = _pending(leased.queue).filter(pk__in=leased.deliveries, leased_until=leased.leased_until)
        if error:
            delay = min(_FIRST_DELAY * 2 ** min(leased.attempt - 1, 10), _LONGEST_DELAY)
            settled = own.update(leased_until=None)
        else:
            delay = 0
            settled = own.update(
                status=DeliveryStatus.SENT,
                sent_at=now,
                **error_columns(""),
                leased_until=None,
                next_attempt_at=None,
            )
        if not settled:
            return  # The lease ran out, and another Beat has taken over.
        _pending(leased.queue).update(**error_columns(error), next_attempt_at=now + timedelta(seconds=delay))
        if error:
            stale = _pending(leased.queue).filter(created_at__lte=now - GIVE_UP_AFTER)
            stale.update(status=DeliveryStatus.FAILED, next_attempt_at=None)
    slug = leased.company.slug if leased.company else None
    fields = {"company": slug, "destination": leased.destination, "alerts": settled}
    if error:
        log.warning("alert.not_sent", extra={**fields, "error": error, "retry_in": delay})
    else:
        log.info("alert.sent", extra=fields)


def drop_for_removed_destinations(company: Company | None, now: datetime) -> None:
    """Give up what still waits for a destination that no rule names any more."""
    pending = Delivery.objects.filter(company=company, status=DeliveryStatus.PENDING)
    if waiting := set(pending.values_list("destination", flat=True).distinct()):
        named = {name.lower() for name in names_in_rules(company)}
        removed = pending.filter(destination__in=[name for name in waiting if name.lower() not in named])
        # One that is being sent may yet arrive. If not, it is dropped when it is next due.
        idle = removed.exclude(leased_until__gt=now).select_for_update(skip_locked=True)
        Delivery.objects.filter(pk__in=idle.values("id")).update(
            status=DeliveryStatus.FAILED, **error_columns(REMOVED), next_attempt_at=None, leased_until=None
        )


def prune(now: datetime) -> int:
    """One batch of the settled deliveries that are older than history."""
    if not settings.AGENDA.history_retention:
        return 0
    old = Delivery.objects.filter(created_at__lt=now - timedelta(seconds=settings.AGENDA.history_retention))
    keys = list(old.exclude(status=DeliveryStatus.PENDING).values_list("id", flat=True)[:BATCH])
    return Delivery.objects.filter(pk__in=keys).delete()[0] if keys else 0


def _pending(queue: Queue) -> QuerySet[Delivery]:
    return Delivery.objects.filter(company=queue[0], destination=queue[1], status=DeliveryStatus.PENDING)

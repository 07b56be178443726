"""Finding executions by the time of their slot, which has no index of its own.

Nearly every row is prepared within NEAR after its slot, so the indexes on `prepared_at` find it. The others,
such as backfills and replays, are `FarFromSlot`, and have a partial index that costs the rest nothing.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import BooleanField, DateTimeField, F, Func, Q, QuerySet
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from orchestration.states import Reason

NEAR = timedelta(hours=1)
# SQLite rounds the difference between two times.
_ROUNDING = timedelta(seconds=1)

# An index is defined by this text, and serves only queries that repeat it. So it must never change.
FAR_FROM_SLOT = {
    "postgresql": "({prepared} - {scheduled} NOT BETWEEN interval '0' AND interval '1 hour')",
    "sqlite": "((julianday({prepared}) - julianday({scheduled})) * 24 NOT BETWEEN 0 AND 1)",
}


class FarFromSlot(Func):
    """The row was prepared before its slot, or more than NEAR after it."""

    output_field = BooleanField()

    def __init__(self) -> None:
        super().__init__(F("prepared_at"), F("scheduled_at"))

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> tuple[str, Any]:
        prepared, scheduled = (compiler.compile(column)[0] for column in self.get_source_expressions())
        return FAR_FROM_SLOT[connection.vendor].format(prepared=prepared, scheduled=scheduled), []


def preparation_range(start: datetime, end: datetime) -> tuple[datetime, datetime]:
    """When the rows of the slots from `start` to `end` were prepared, unless they are FarFromSlot."""
    return start - _ROUNDING, end + NEAR + _ROUNDING


def scheduled_within(
    rows: QuerySet[Any], since: datetime | None, until: datetime | None
) -> list[QuerySet[Any]]:
    """In parts that have an index each, and may overlap. Any of a missed span's slots finds its row."""
    if not since and not until:
        return [rows]
    near = Q()
    if since:
        rows = rows.alias(last_slot=Cast(KT("reason_values__last"), DateTimeField())).filter(
            Q(scheduled_at__gte=since) | Q(reason=Reason.MISSED_SPAN, last_slot__gte=since)
        )
        with suppress(OverflowError):  # At the beginning of time, there is nothing to bound.
            near &= Q(prepared_at__gte=since.astimezone(UTC) - _ROUNDING)
    if until:
        rows = rows.filter(scheduled_at__lte=until)
        with suppress(OverflowError):
            near &= Q(prepared_at__lte=until.astimezone(UTC) + NEAR + _ROUNDING)
    return [rows.filter(near), rows.filter(FarFromSlot())]

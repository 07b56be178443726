"""Keeps the one row that stands for many missed slots clear of the slots that a backfill has reached first.

That row has its first slot's key. If a backfill had taken the key, the whole span would go unrecorded.
"""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from django.db.models import Q

from orchestration.models import Execution
from orchestration.states import Reason
from triggers.schedules import Timetable

Draft = dict[str, Any]

_INSTANT = timedelta(microseconds=1)
# SQLite limits how deep an expression may be.
_SPANS_A_QUERY = 500


def without_recorded_slots(rows: list[Draft], timetable_of: Callable[[int], Timetable]) -> list[Draft]:
    """`rows`, with each span counting only the slots that have no row. The caller has locked the triggers."""
    spans = [row for row in rows if row["reason"] == Reason.MISSED_SPAN]
    if not spans or not (recorded := _recorded_slots(spans)):
        return rows
    for span in spans:
        if taken := recorded.get(span["trigger_id"]):
            _narrow(span, timetable_of(span["trigger_id"]), taken)
    return [row for row in rows if row["reason"] != Reason.MISSED_SPAN or row["reason_values"]["count"]]


def _recorded_slots(spans: list[Draft]) -> dict[int, set[datetime]]:
    recorded = defaultdict(set)
    for start in range(0, len(spans), _SPANS_A_QUERY):
        sharing = defaultdict(list)
        for span in spans[start : start + _SPANS_A_QUERY]:
            sharing[span["scheduled_at"], _last(span)].append(span["trigger_id"])
        within = [Q(trigger_id__in=ids, scheduled_at__range=ends) for ends, ids in sharing.items()]
        rows = Execution.objects.filter(Q(*within, _connector=Q.OR))
        for trigger_id, slot in rows.values_list("trigger_id", "scheduled_at"):
            recorded[trigger_id].add(slot)
    return recorded


def _narrow(span: Draft, timetable: Timetable, taken: set[datetime]) -> None:
    values = span["reason_values"]
    slots = islice(timetable.slots(span["due_at"] - _INSTANT), values["count"])
    first = next((slot for slot in slots if slot.scheduled_at not in taken), None)
    # A copy, since the triggers of one schedule share their values.
    span["reason_values"] = {**values, "count": max(values["count"] - len(taken), 1) if first else 0}
    if first:
        span["scheduled_at"], span["due_at"] = first.scheduled_at, first.due_at
        span["reason_values"]["first"] = first.scheduled_at.isoformat()


def _last(span: Draft) -> datetime:
    return datetime.fromisoformat(span["reason_values"]["last"])

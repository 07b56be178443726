"""Hands counts from a process that nobody scrapes to a worker, through the database."""

from django.db import connection
from django.db.models import F

from orchestration.models import Tally

_ADD = """
INSERT INTO orchestration_tally (status, count) VALUES (%s, %s)
ON CONFLICT (status) DO UPDATE SET count = orchestration_tally.count + excluded.count
"""


def leave(status: str, count: int) -> None:
    """Call it outside a transaction, which would keep every Beat waiting for the row."""
    with connection.cursor() as cursor:
        cursor.execute(_ADD, [status, count])


def take() -> dict[str, int]:
    """What has been left. Of workers that ask together, only one gets each count."""
    return {
        status: count
        for status, count in list(Tally.objects.filter(count__gt=0).values_list("status", "count"))
        if Tally.objects.filter(status=status, count__gte=count).update(count=F("count") - count)
    }

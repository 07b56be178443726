"""The triggers that this Beat cannot fire. The fault may be this server's own, such as an older tzdata."""

import logging
import time
from datetime import datetime
from typing import NamedTuple

from django.conf import settings

from health.phrases import edited

log = logging.getLogger(__name__)

RETRY_AFTER = 2.0
# A trigger that has not failed again for this long was fired elsewhere, edited or deleted.
_FORGET_AFTER = 600.0


class _Failure(NamedTuple):
    slot: datetime
    first_at: float
    last_at: float


class FiringFailures:
    def __init__(self) -> None:
        self._failures: dict[int, _Failure] = {}

    def passed_over(self) -> list[int]:
        """The ids of those that it leaves to the other Beats for now."""
        now = time.monotonic()
        self._failures = {
            key: one for key, one in self._failures.items() if now < one.last_at + _FORGET_AFTER
        }
        return [key for key, one in self._failures.items() if now < one.last_at + RETRY_AFTER]

    def record(self, trigger_id: int, job: str, slot: datetime, error: Exception) -> bool:
        """True when the trigger itself is to blame: no server has fired that slot for `offline_after`."""
        config, now = settings.AGENDA, time.monotonic()
        # A ValueError says that the schedule cannot be read, and with HA off there is nobody else to try.
        if isinstance(error, ValueError) and not config.ha_enabled:
            return True
        earlier = self._failures.pop(trigger_id, None)
        if earlier is None:
            fields = {"job": job, "trigger": trigger_id, "error": describe(error), "next": "trying again"}
            log.error("trigger.not_fired_here", extra=fields)
        first_at = earlier.first_at if earlier and earlier.slot == slot else now
        if now >= first_at + config.offline_after:
            return True
        self._failures[trigger_id] = _Failure(slot, first_at, now)
        return False


def describe(error: Exception) -> str:
    return edited(str(error), lambda text: text[:500]) or type(error).__name__

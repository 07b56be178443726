"""Tells the database that this executor lives, and keeps track of how well that has gone."""

import math
import time
from collections.abc import Callable
from datetime import timedelta

from django.conf import settings

from executors import presence
from executors.presence import OwnBoot
from orchestration.worker.lease import Lease


class Pinger:
    """It does nothing else, so that no slow chore can make the executor look dead."""

    def __init__(
        self,
        boot: OwnBoot,
        lease: Lease,
        state: Callable[[], tuple[bool, bool]],
        *,
        on_change: Callable[[], None],
        on_refused: Callable[[bool], None],
    ) -> None:
        """`state` says whether the executor is taking work, and whether it is draining.

        `on_refused` is called when the row is not this boot's, with whether the ping was a finishing one.
        """
        self._boot = boot
        self._lease = lease
        self._state = state
        self._on_change = on_change
        self._on_refused = on_refused
        self._reported: tuple[bool, bool] | None = None
        self._pinged_at = self._in_touch_since = time.monotonic()
        self._was_cut_off = False
        # Once set, it pings for this boot alone, and leaves the executor to a newer one.
        self.finishing = False

    @property
    def watched_for(self) -> timedelta:
        """How long this executor has been in touch with the database without a break."""
        now = time.monotonic()
        silent = now - self._pinged_at >= settings.AGENDA.handover_after
        return timedelta(seconds=0 if silent or self._reported is None else now - self._in_touch_since)

    @property
    def just_back(self) -> bool:
        """Others that look silent now may only be slower to reconnect."""
        return self._was_cut_off and self.watched_for.total_seconds() < settings.AGENDA.handover_after

    def step(self) -> None:
        config, sent_at = settings.AGENDA, time.monotonic()
        report, finishing = self._state(), self.finishing
        try:
            if finishing:
                still_ours = presence.ping_finishing(self._boot)
            else:
                still_ours = presence.ping(self._boot, consuming=report[0], draining=report[1])
        except Exception:
            self._reported, self._was_cut_off = None, True
            raise
        if not still_ours:
            self._on_refused(finishing)
            return
        # Counted from before the ping was sent, so it ends earlier here than in the database.
        self._lease.renew(sent_at + config.offline_after if config.ha_enabled else math.inf)
        now = time.monotonic()
        if now - self._pinged_at >= config.handover_after:
            self._reported, self._was_cut_off = None, True
        if self._reported is None:
            self._in_touch_since = now
        changed, self._reported, self._pinged_at = report != self._reported, report, now
        if changed:
            self._on_change()

"""The Celery Beat scheduler. Its tick only fires triggers; what could be slow has two other threads."""

import gc
import logging
import time
from datetime import datetime
from typing import Any

from django.conf import settings
from django_celery_beat.models import PeriodicTask, PeriodicTasks

from orchestration import wakes
from orchestration.alerts.loops import alert_loops
from orchestration.housekeeping import activity, company_removal, expiry, retention
from orchestration.runtime import live_rows
from orchestration.runtime.beat_internals import EditableScheduler
from orchestration.runtime.loop import Loop, LoopGroup
from orchestration.scheduling.firing import LONGEST_SLEEP, Firer
from triggers.catalog.reviving import revive_readable_triggers

log = logging.getLogger(__name__)

_TIDY_EVERY = 30.0


class AgendaScheduler(EditableScheduler):
    """A project's `PeriodicTask` rows and `beat_schedule` work as they do under django-celery-beat."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._firing = Loop("firing", Firer().step, LONGEST_SLEEP)
        chores = [
            Loop("live-rows", live_rows.tracker.refresh, live_rows.REFRESH_EVERY),
            Loop("housekeeping", self._keep_house, 1),
            Loop("reviving", revive_readable_triggers, _TIDY_EVERY),
            Loop("company-removal", company_removal.carry_on, _TIDY_EVERY),
        ]
        # Each thread keeps a connection. Periodic tasks have their own, since they may wait for the broker.
        self._loops: list[Loop | LoopGroup] = [
            Loop("periodic-tasks", self._tick_periodic_tasks, 1),
            LoopGroup("chores", [*chores, *alert_loops()]),
        ]
        self._started = self._loaded = False
        self._tidy_at = 0.0
        self._changed_at: datetime | None = None
        super().__init__(*args, **kwargs)

    def setup_schedule(self) -> None:
        """Left to the periodic tasks' thread, so that Beat starts while the database is away."""

    def tick(self, *args: Any, **kwargs: Any) -> float:
        if not self._started:
            self._started = True
            log.info("beat.started")
            wakes.warm_up()
            gc.freeze()  # A full collection of all that was imported would hold up a fire.
            for loop in self._loops:
                loop.start()
        return self._firing.turn()

    def close(self) -> None:
        for loop in self._loops:
            loop.stop()

    def sync(self) -> None:
        """There is nothing to save late: `reserve` has saved it before publishing."""

    def schedule_changed(self) -> bool:
        """The library's own misses the first row that a table ever gets, and a change by a slower clock."""
        seen, self._changed_at = self._changed_at, PeriodicTasks.last_change()
        return bool(seen != self._changed_at)

    def reserve(self, entry: Any) -> Any:
        """Compare-and-set on the run count, so that of all the Beats only one sends this run."""
        model, seen = entry.model, entry.model.total_run_count
        following = next(entry)
        row = PeriodicTask.objects.filter(pk=model.pk, enabled=True)
        entry.won = row.filter(total_run_count=seen).update(
            total_run_count=seen + 1, last_run_at=model.last_run_at
        )
        if not entry.won:
            latest = row.first()
            model.enabled = latest is not None
            following = self.Entry(latest or model, app=self.app)
            # If it was an earlier run that this Beat lost, the one that is due now is still to be sent.
            if following.is_due().is_due:
                self.reorder_entries()
        self.replace_entry(following)
        return following

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        if entry.won:
            super().apply_entry(entry, producer)

    def _tick_periodic_tasks(self) -> float:
        try:
            if not self._loaded:
                self.forget_schedule()
                super().setup_schedule()
                self._loaded = True
            return min(float(super().tick()), 1.0)
        except Exception:
            self._loaded = False  # The entry in hand has left the heap.
            raise

    def _keep_house(self) -> float | None:
        now, waiting, _ = activity.look()
        if waiting:
            expiry.excuse_waits(now)
        more = waiting and expiry.skip_overdue()
        if time.monotonic() >= self._tidy_at:
            expiry.trim_backlogs()
            if retention.prune(now) == retention.BATCH:
                return 0.1
            self._tidy_at = time.monotonic() + min(
                _TIDY_EVERY, settings.AGENDA.history_retention or _TIDY_EVERY
            )
        return 0 if more else None

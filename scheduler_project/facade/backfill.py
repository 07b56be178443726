"""Running past slots again, or for the first time."""

from datetime import datetime

from executors.models import Role
from orchestration.scheduling.backfill import USUAL_LIMIT, backfill
from scheduler_project.facade.core import Core, View
from triggers import catalog


class BackfillSlot(View):
    """`last_status` is that of the slot's latest attempt. `execution` is the new one, if any was made."""

    scheduled_at: datetime
    trigger: str
    last_status: str | None
    will_run: bool
    execution: int | None = None


class Backfill(Core):
    def backfill(
        self,
        job: str,
        start: datetime,
        end: datetime,
        *,
        limit: int = USUAL_LIMIT,
        only_missing: bool = False,
        dry_run: bool = False,
    ) -> list[BackfillSlot]:
        """Run the job for each past slot from `start` to `end`, both included, oldest first.

        A slot that is waiting or running is left alone, and with `only_missing` so is one that succeeded.
        More slots than `limit` are refused. A time with no offset is in each trigger's own zone.
        """
        with self._changing(Role.VIEWER if dry_run else Role.OPERATOR) as now:
            found = catalog.find_job(self._company, job)
            slots = backfill(
                found,
                start,
                end,
                now,
                limit=limit,
                only_missing=only_missing,
                dry_run=dry_run,
                caused_by=self.actor.name[:200],
            )
            if started := sum(slot.execution is not None for slot in slots):
                self._audit(
                    "job.backfilled", found.name, start=start.isoformat(), end=end.isoformat(), slots=started
                )
        return [
            BackfillSlot(
                scheduled_at=slot.scheduled_at,
                trigger=slot.trigger.name,
                last_status=slot.latest.status if slot.latest else None,
                will_run=slot.will_run,
                execution=slot.execution.pk if slot.execution else None,
            )
            for slot in slots
        ]

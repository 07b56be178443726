"""Running past slots again, or for the first time."""

from datetime import datetime
from itertools import accumulate

from executors.models import Role
from orchestration.scheduling.backfill import USUAL_LIMIT, backfill, starts_in_time
from scheduler_project.facade.activity import Activity, usual_duration
from scheduler_project.facade.core import Core, View
from triggers import catalog


class BackfillSlot(View):
    """`last_status` is that of the slot's latest attempt. `execution` is the new one, if any was made.

    One that `will_run` is queued, but is skipped if it has not started `start_deadline` seconds later.
    `likely_skipped` says that it will not, at the job's usual duration.
    """

    scheduled_at: datetime
    trigger: str
    last_status: str | None
    will_run: bool
    execution: int | None = None
    start_deadline: float | None = None
    likely_skipped: bool = False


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
            recent = Activity(self.company, actor=self.actor).recent_results([found.pk])
            room = starts_in_time(found, usual_duration(recent[found.pk]))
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
        turns = accumulate(int(slot.will_run) for slot in slots)
        return [
            BackfillSlot(
                scheduled_at=slot.scheduled_at,
                trigger=slot.trigger.name,
                last_status=slot.latest.status if slot.latest else None,
                will_run=slot.will_run,
                execution=slot.execution.pk if slot.execution else None,
                start_deadline=found.start_deadline if slot.will_run else None,
                likely_skipped=slot.will_run and room is not None and turn > room,
            )
            for slot, turn in zip(slots, turns, strict=True)
        ]

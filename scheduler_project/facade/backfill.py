"""Running past slots again, or for the first time."""

from datetime import datetime, timedelta
from itertools import islice, takewhile

from executors.errors import Refused, phrase
from executors.models import Role
from orchestration.models import Execution
from orchestration.scheduling import enqueueing
from orchestration.states import LIVE, Status
from scheduler_project.facade.core import Core, View
from triggers import catalog
from triggers.models import Trigger
from triggers.schedules import Timetable
from triggers.timetables import past_timetable_of

USUAL_LIMIT = 100
HIGHEST_LIMIT = 5000
# A calendar moves a slot by less than this, so a search by due time from here finds every nominal time.
_FURTHEST_MOVE = timedelta(days=62)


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
        if not 1 <= limit <= HIGHEST_LIMIT:
            raise Refused(f"The limit must be from 1 to {HIGHEST_LIMIT:,}.")
        with self._changing(Role.VIEWER if dry_run else Role.OPERATOR) as now:
            found = catalog.find_job(self._company, job)
            triggers = found.triggers.select_related("calendar", "job")
            # Locked, so that neither a tick nor another backfill takes the same attempt's number.
            locked = triggers if dry_run else triggers.select_for_update(of=["self"])
            slots = {trigger: _slots(trigger, start, end, now, limit) for trigger in locked}
            if not slots:
                raise Refused(
                    phrase("{name} has no trigger, and so no slots. Use `run` instead.", name=found.name)
                )
            if sum(map(len, slots.values())) > limit:
                raise Refused(
                    phrase(
                        "That range has more than {limit:,} slots. Narrow it, or raise the limit, up to "
                        "{most:,}.",
                        limit=limit,
                        most=HIGHEST_LIMIT,
                    )
                )
            views = [
                view
                for trigger, own in slots.items()
                for view in self._backfill(trigger, own, now, only_missing=only_missing, dry_run=dry_run)
            ]
            if started := sum(view.execution is not None for view in views):
                self._audit(
                    "job.backfilled", found.name, start=start.isoformat(), end=end.isoformat(), slots=started
                )
        return sorted(views, key=lambda view: view.scheduled_at)

    def _backfill(
        self, trigger: Trigger, slots: list[datetime], now: datetime, *, only_missing: bool, dry_run: bool
    ) -> list[BackfillSlot]:
        attempts = Execution.objects.filter(trigger=trigger, scheduled_at__in=slots).order_by("attempt")
        latest = {row.scheduled_at: row for row in (attempts if dry_run else attempts.select_for_update())}
        # One that got a next attempt while this waited for its lock.
        followed = set(
            Execution.objects.filter(previous__in=latest.values()).values_list("scheduled_at", flat=True)
        )
        left = {*LIVE, Status.SUCCESS} if only_missing else set(LIVE)
        wanted = {
            slot: latest.get(slot)
            for slot in slots
            if slot not in followed and (slot not in latest or latest[slot].status not in left)
        }
        made = {}
        if not dry_run:
            Execution.objects.filter(
                pk__in=[row.pk for row in wanted.values() if row and row.dead_letter]
            ).update(dead_letter=False)
            made = {
                row.scheduled_at: row.pk
                for row in enqueueing.prepare_backfill(trigger, wanted, now, self.actor.name[:200])
            }
        return [
            BackfillSlot(
                scheduled_at=slot,
                trigger=trigger.name,
                last_status=latest[slot].status if slot in latest else None,
                will_run=slot in wanted,
                execution=made.get(slot),
            )
            for slot in slots
        ]


def _slots(trigger: Trigger, start: datetime, end: datetime, now: datetime, limit: int) -> list[datetime]:
    """The nominal times of the open slots that were due by now: at most one more than `limit`."""
    try:
        timetable = past_timetable_of(trigger, start, end)
    except (ValueError, OverflowError) as error:
        raise Refused(phrase("Cannot backfill: {error}", error=str(error))) from None
    return _open_slots(timetable, now, limit + 1)


def _open_slots(timetable: Timetable, now: datetime, most: int) -> list[datetime]:
    assert timetable.start is not None
    if timetable.start > now:
        raise Refused(phrase("Backfill is for past slots, and this range begins in the future."))
    due = takewhile(lambda slot: slot.due_at <= now, timetable.slots(timetable.start - _FURTHEST_MOVE))
    return [slot.scheduled_at for slot in islice((slot for slot in due if not slot.closure), most)]

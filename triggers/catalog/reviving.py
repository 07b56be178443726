"""Takes a trigger out of ERROR when this server can read the schedule that another one could not."""

import logging

from django.utils import timezone

from executors.clock import database_now
from executors.locking import locking
from triggers.catalog.batches import batches
from triggers.catalog.locking import lock_these_jobs
from triggers.catalog.trigger_writes import TriggerWrites
from triggers.models import Trigger, TriggerState
from triggers.timetables import schedule_of, timetable_of

log = logging.getLogger(__name__)

_IN_ERROR = Trigger.objects.filter(state=TriggerState.ERROR).select_related("job", "calendar").order_by()


def revive_readable_triggers() -> None:
    """Each goes on from its next slot, as if it had been saved again."""
    for batch in batches(trigger for trigger in list(_IN_ERROR.all()) if _is_readable(trigger)):
        with locking():
            lock_these_jobs([trigger.job for trigger in batch])
            writes = TriggerWrites(database_now())
            for trigger in _IN_ERROR.filter(id__in=[trigger.id for trigger in batch]):
                writes.replan(trigger, schedule_of(trigger))
                log.info("trigger.revived", extra={"job": trigger.job.name, "trigger": trigger.id})
            writes.save()  # It overtakes no slot, since a trigger in ERROR has none that is due.


def _is_readable(trigger: Trigger) -> bool:
    try:
        next(iter(timetable_of(trigger).slots(timezone.now())), None)
    except Exception:  # Whatever is in its row, one trigger must not stop the others.
        return False
    return True

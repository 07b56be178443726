"""Takes a trigger out of ERROR when this server can read the schedule that another one could not."""

import logging
from collections import defaultdict

from django.utils import timezone

from executors.clock import database_now
from executors.locking import locking
from triggers.catalog.batches import batches
from triggers.catalog.locking import lock
from triggers.catalog.trigger_writes import TriggerWrites
from triggers.models import Trigger, TriggerState
from triggers.timetables import schedule_of, timetable_of

log = logging.getLogger(__name__)

_IN_ERROR = Trigger.objects.filter(state=TriggerState.ERROR).select_related("job", "calendar").order_by()


def revive_readable_triggers() -> None:
    """Each goes on from its next slot, as if it had been saved again."""
    readable = defaultdict(list)
    for trigger in _IN_ERROR.all():
        if _is_readable(trigger):
            readable[trigger.job.company_id].append(trigger.id)
    for company_id, ids in readable.items():
        for batch in batches(ids):
            with locking():
                lock(company_id)
                writes = TriggerWrites(database_now())
                for trigger in _IN_ERROR.filter(id__in=batch):
                    writes.replan(trigger, schedule_of(trigger))
                writes.save()  # It overtakes no slot, since a trigger in ERROR has none that is due.
        log.info("trigger.revived", extra={"triggers": ids[:20], "count": len(ids)})


def _is_readable(trigger: Trigger) -> bool:
    try:
        next(iter(timetable_of(trigger).slots(timezone.now())), None)
    except Exception:  # Whatever is in its row, one trigger must not stop the others.
        return False
    return True

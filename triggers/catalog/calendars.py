"""Saving a document's calendars, and moving the next fires of the triggers that use them."""

from collections.abc import Mapping
from datetime import datetime

from executors import features
from executors.errors import phrase
from triggers.catalog import bulk
from triggers.catalog.batches import batches
from triggers.catalog.outcomes import Applied, Change, Overtaken
from triggers.catalog.stored_companies import StoredCompany
from triggers.catalog.trigger_writes import TriggerWrites
from triggers.models import Calendar, Trigger
from triggers.specs import CalendarSpec
from triggers.timetables import schedule_of


def save_calendars(
    owner: StoredCompany, wanted: Mapping[str, CalendarSpec], now: datetime, applied: Applied
) -> dict[str, Calendar]:
    """Returns all of the company's, by name."""
    company, stored = owner.company, owner.calendars
    new = []
    for name, spec in wanted.items():
        definition = spec.as_data()
        if isinstance(spec.optional, tuple):
            # Version 0.1.0 cannot read such a calendar, and would put its triggers in ERROR.
            features.require(1, phrase("Naming optional holidays"))
        if name not in stored:
            stored[name] = Calendar(company=company, name=name, definition=definition)
            new.append(stored[name])
            applied.changes.append(Change("created", "calendar", name, after=definition))
        elif (old := stored[name].definition) != definition:
            keys = tuple(key for key in old | definition if old.get(key) != definition.get(key))
            applied.changes.append(Change("updated", "calendar", name, keys, before=old, after=definition))
            applied.overtaken.extend(_redefine(stored[name], definition, now))
            owner.jobs = None  # Their triggers were read with the calendar as it was.
    bulk.insert(new)
    return stored


def _redefine(calendar: Calendar, definition: dict[str, object], now: datetime) -> list[Overtaken]:
    former = Calendar(id=calendar.id, definition=calendar.definition)
    calendar.definition = definition
    calendar.save(update_fields=["definition"])
    overtaken = []
    for ids in batches(calendar.triggers.order_by("id").values_list("id", flat=True)):
        writes = TriggerWrites(now)
        for trigger in Trigger.objects.filter(id__in=ids).select_related("job"):
            trigger.calendar = former
            abandoned = schedule_of(trigger)
            trigger.calendar = calendar
            writes.replan(trigger, abandoned)
        overtaken += writes.save()
    return overtaken

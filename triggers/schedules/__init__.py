"""When a trigger is due: plain values and functions, with no database, settings or clock of their own."""

from triggers.schedules.calendars import Blackout, BusinessCalendar, Closure
from triggers.schedules.cron import Cron
from triggers.schedules.durations import format_duration, parse_duration, stable_offset
from triggers.schedules.errors import ScheduleError
from triggers.schedules.rules import At, BusinessDay, Every, Rule
from triggers.schedules.stretches import Slot
from triggers.schedules.timetable import Timetable, next_fires
from triggers.schedules.zones import zone

__all__ = [
    "At",
    "Blackout",
    "BusinessCalendar",
    "BusinessDay",
    "Closure",
    "Cron",
    "Every",
    "Rule",
    "ScheduleError",
    "Slot",
    "Timetable",
    "format_duration",
    "next_fires",
    "parse_duration",
    "stable_offset",
    "zone",
]

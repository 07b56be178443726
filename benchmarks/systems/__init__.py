from benchmarks.systems.agenda import Agenda, AgendaUp
from benchmarks.systems.apscheduler import APScheduler
from benchmarks.systems.celery_peers import DjangoCeleryBeat, RedBeat
from benchmarks.systems.quartz import Quartz

__all__ = ["SYSTEMS", "Agenda", "AgendaUp", "Quartz"]

SYSTEMS = {system.name: system for system in (Agenda, Quartz, APScheduler, RedBeat, DjangoCeleryBeat)}

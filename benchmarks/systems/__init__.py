from benchmarks.systems.agenda import Agenda, AgendaCluster, AgendaUp
from benchmarks.systems.apscheduler import APScheduler
from benchmarks.systems.celery_peers import DjangoCeleryBeat, RedBeat
from benchmarks.systems.cron import Cron
from benchmarks.systems.quartz import Quartz

__all__ = ["SYSTEMS", "Agenda", "AgendaCluster", "AgendaUp", "Cron", "Quartz"]

SYSTEMS = {system.name: system for system in (Agenda, Quartz, APScheduler, RedBeat, DjangoCeleryBeat, Cron)}

from benchmarks.systems.agenda import Agenda
from benchmarks.systems.apscheduler import APScheduler
from benchmarks.systems.celery_peers import DjangoCeleryBeat, RedBeat
from benchmarks.systems.quartz import Quartz

SYSTEMS = {system.name: system for system in (Agenda, Quartz, APScheduler, RedBeat, DjangoCeleryBeat)}

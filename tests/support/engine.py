"""The engine stepped by hand, in the test's own process: a registered executor that runs nothing."""

import time
import uuid
from datetime import timedelta

from django.db import transaction

from executors import presence
from executors.boot_lock import EarlierBoots
from executors.clock import database_now
from executors.limits import Limits
from executors.models import Executor
from orchestration.claiming.backlog import Room
from orchestration.claiming.claimer import Claimer
from orchestration.claiming.gates import GATES
from orchestration.completion import finishing
from orchestration.models import Execution
from orchestration.scheduling import firing
from orchestration.scheduling.firing_failures import FiringFailures
from orchestration.states import Outcome, Reason, Status
from scheduler_project import Scheduler
from triggers import catalog
from triggers.specs import Document

SUCCESS = Outcome(Status.SUCCESS, Reason.COMPLETED)
FAILURE = Outcome(Status.FAIL, Reason.EXIT_CODE, {"code": 3}, 3)
HANDLERS = {"python": ["known"], "task": []}
ONE_PLACE = Room(total=1, pool=1, loop=1)


def job(name, *triggers, **keys):
    kind = {} if keys.keys() & {"python", "task", "http", "steps"} else {"command": "true"}
    return {"name": name, "triggers": list(triggers), **kind, **keys}


def claim_for(boot, room=ONE_PLACE, gates=GATES):
    """As a dispatcher that has just started, until it has filled the room or nothing more can start."""
    claimer, runs = Claimer(boot, gates), []
    claimer.backlog.survey_if_due()
    while room.total:
        claimed = claimer.claim(room)
        if claimed is None:
            break
        runs += claimed
        in_pool = sum(run.needs_a_process for run in claimed)
        total = room.total - len(claimed)
        room = Room(total, min(room.pool - in_pool, total), min(room.loop - len(claimed) + in_pool, total))
        for lane in (claimer.backlog.pool, claimer.backlog.loop):
            lane.pace.rested_at = 0
    return runs


def report(run, outcome=SUCCESS):
    """As the dispatcher stores a result."""
    result = finishing.Result(run, outcome, time.monotonic())
    if not finishing.report_successes([result]):
        finishing.report(result)


class Engine:
    def __init__(self):
        self.scheduler = Scheduler()
        self.boot = presence.register(
            uuid.uuid4(), uuid.uuid4(), earlier=EarlierBoots(), limits=Limits(4, 4), handlers=HANDLERS
        )
        # It never pings, and tests fire at times of their own choosing.
        for_ever = database_now() + timedelta(days=36500)
        Executor.objects.update(consuming=True, responsive_until=for_ever, alive_until=for_ever)

    def apply(self, *jobs, now=None, scheduler=None, **sections):
        company = (scheduler or self.scheduler)._company
        with transaction.atomic():
            catalog.apply(company, Document.parse({"jobs": jobs, **sections}), now or database_now())

    def fire(self, now=None):
        failures = FiringFailures()
        while firing.fire_due(now or database_now(), failures):
            pass

    def run(self, name, **options):
        return self.scheduler.run(name, **options).id

    def claim(self):
        return next(iter(claim_for(self.boot)), None)

    def finish(self, run, outcome=SUCCESS):
        report(run, outcome)

    def work(self, outcome=SUCCESS):
        """Claim and finish until nothing can start. Returns the runs."""
        runs = []
        while run := self.claim():
            self.finish(run, outcome)
            runs.append(run)
        return runs

    def row(self, execution_id):
        return Execution.objects.get(pk=execution_id)

    def state(self, execution_id):
        view = self.scheduler.execution(execution_id)
        return view.status, view.reason_code

    def rows(self, name=None):
        rows = Execution.objects.order_by("scheduled_at", "attempt", "id")
        return list(rows.filter(job_name=name) if name else rows)

    def age(self, execution_id, seconds):
        """As if it had been prepared that much earlier."""
        row = self.row(execution_id)
        fields = ("due_at", "prepared_at", "late_at", "expires_at", "started_at", "finished_at")
        moved = {
            name: getattr(row, name) - timedelta(seconds=seconds) for name in fields if getattr(row, name)
        }
        Execution.objects.filter(pk=execution_id).update(**moved)

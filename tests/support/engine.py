"""The engine stepped by hand, in the test's own process: a registered executor that runs nothing."""

import uuid
from datetime import timedelta

from django.db import connection, transaction

from executors import presence
from executors.clock import database_now
from executors.limits import Limits
from executors.models import Executor
from orchestration.claiming import Claimer
from orchestration.completion import finishing
from orchestration.models import Execution
from orchestration.scheduling import firing
from orchestration.short_way import ShortWay
from orchestration.states import Outcome, Reason, Status
from scheduler_project import Scheduler
from triggers import catalog
from triggers.specs import Document

SUCCESS = Outcome(Status.SUCCESS, Reason.COMPLETED)
FAILURE = Outcome(Status.FAIL, Reason.EXIT_CODE, {"code": 3}, 3)
HANDLERS = {"python": ["known"], "task": []}


def job(name, *triggers, **keys):
    kind = {} if keys.keys() & {"python", "task", "http"} else {"command": "true"}
    return {"name": name, "triggers": list(triggers), **kind, **keys}


def claimer_for(boot, handlers):
    """As a pool process has, but it takes the short way by itself."""
    if connection.vendor != "postgresql":
        return Claimer(boot, handlers, None)
    short_way = ShortWay(boot)
    return Claimer(boot, handlers, lambda ask: short_way.answer([ask])[0])


class Engine:
    def __init__(self):
        self.scheduler = Scheduler()
        self.boot = presence.register(
            uuid.uuid4(), uuid.uuid4(), dead_boot=None, limits=Limits(4, 4), handlers=HANDLERS
        )
        # It never pings, and tests fire at times of their own choosing.
        for_ever = database_now() + timedelta(days=36500)
        Executor.objects.update(consuming=True, responsive_until=for_ever, alive_until=for_ever)

    def apply(self, *jobs, now=None, scheduler=None, **sections):
        company = (scheduler or self.scheduler)._company
        with transaction.atomic():
            catalog.apply(company, Document.parse({"jobs": jobs, **sections}), now or database_now())

    def fire(self, now=None):
        while firing.fire_due(now or database_now()):
            pass

    def run(self, name, **options):
        return self.scheduler.run(name, **options).id

    def claimer(self):
        return claimer_for(self.boot, HANDLERS)

    def claim(self):
        return self.claimer().claim()

    def finish(self, run, outcome=SUCCESS):
        finishing.report(run.id, self.boot.id, outcome)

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

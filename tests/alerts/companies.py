"""A few companies with the same jobs."""

from datetime import timedelta

from executors.clock import database_now
from orchestration.alerts.watching import watch
from orchestration.models import Delivery
from scheduler_project.facade import Scheduler

ONCALL = "oncall@example.com"
SLUGS = ["acme", "globex", "initech"]


def add(engine, *jobs, slugs=SLUGS, **options):
    for slug in slugs:
        Scheduler().add_company(slug)
        engine.apply(*jobs, scheduler=Scheduler(slug), **options)


def play(engine, name, outcome, slugs=SLUGS):
    """With no outcome, the runs are left waiting."""
    for slug in slugs:
        Scheduler(slug).run(name)
        if outcome:
            engine.work(outcome)


def told(**later):
    """The titles of what watching sends, that much later."""
    last = Delivery.objects.order_by("id").last()
    for _ in range(2):  # A silence that is lifted is reported by the next step.
        watch(database_now() + timedelta(**later))
    new = Delivery.objects.filter(pk__gt=last.pk if last else 0)
    return list(new.order_by("id").values_list("title", flat=True))

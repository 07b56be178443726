"""The facade as the person at the terminal, and times in the zone of the settings."""

from datetime import datetime

import click
from django.conf import settings

from executors.access import Actor
from scheduler_project.facade import Scheduler
from triggers.schedules import zone
from triggers.specs.times import placed


def local_scheduler(company: str | None = None) -> Scheduler:
    return Scheduler(company, actor=Actor.local("cli"))


def local_time(moment: datetime | None) -> datetime | None:
    return moment and moment.astimezone(zone(settings.AGENDA.timezone))


def aware(moment: datetime) -> datetime:
    return placed(moment, zone(settings.AGENDA.timezone))


company_option = click.option(
    "--company",
    "scheduler",
    metavar="SLUG",
    callback=lambda ctx, parameter, slug: local_scheduler(slug),
    help="The company to act in. Default: default.",
)

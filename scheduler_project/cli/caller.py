"""The facade as the person at the terminal, and times in the zone of the settings."""

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import Any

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


def names_a_company() -> bool:
    """Whether the running command was given `--company`."""
    return click.get_current_context().get_parameter_source("scheduler") != click.core.ParameterSource.DEFAULT


def shared_option(help_text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """`--shared`, for what belongs to no company. Put it below the options that choose one."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def checked(shared: bool, **arguments: Any) -> None:
            if shared and (names_a_company() or click.get_current_context().params.get("all_companies")):
                raise click.UsageError("What is --shared belongs to no company, so choose none.")
            command(shared=shared, **arguments)

        return click.option("--shared", is_flag=True, help=help_text)(checked)

    return decorate

"""`check` and `schema`. They read no settings, need no database and write nothing."""

import json
import sys
from datetime import UTC, datetime

import click
import django
from django import conf

from scheduler_project.cli.cron import host_zone
from scheduler_project.cli.job_sources import path_argument, refusing_faults, source_at
from scheduler_project.cli.options import json_option
from scheduler_project.cli.output import counted, remark, say
from triggers.jobfile.schema import json_schema
from triggers.schedules import ScheduleError, zone


@click.command()
@path_argument
@click.option("--strict", is_flag=True, help="Exit 1 for a warning too.")
@click.option(
    "--timezone",
    envvar="AGENDA_TIMEZONE",
    help="For triggers that name none. Default: AGENDA_TIMEZONE, or else the host's.",
)
@json_option
def check(path: str, strict: bool, timezone: str | None, as_json: bool) -> None:
    """Say what is wrong with a job file, with no database or settings. Exits 1 if anything is.

    PATH is a YAML or JSON file, a folder of them, or - for standard input. A calendar, semaphore or job that
    it names but does not define is only a warning, since that may be stored already.
    """
    try:
        usual_zone = zone(timezone or host_zone()).key
    except ScheduleError as error:
        raise click.ClickException(str(error)) from None
    _load_models()
    from triggers.catalog import checking

    with refusing_faults(path, "has faults"):
        checked = checking.check(source_at(path), usual_zone, datetime.now(UTC))
    for warning in checked.warnings:
        remark(f"Warning: {warning}")
    if as_json:
        click.echo(json.dumps(checked._asdict(), indent=2))
    else:
        spread = f" in {checked.companies:,} companies" if checked.companies > 1 else ""
        warned = f", with {counted(len(checked.warnings), 'warning')}" if checked.warnings else ""
        say(f"No faults: {counted(checked.jobs, 'job')}{spread}{warned}.")
    if strict and checked.warnings:
        sys.exit(1)


@click.command()
def schema() -> None:
    """Print the job file's JSON Schema, with which editors complete and mark it."""
    click.echo(json.dumps(json_schema(), indent=2))


def _load_models() -> None:
    """Schedules are judged as the rows that `apply` would make. With no DATABASES, none can be saved."""
    if not conf.settings.configured:
        apps = ["django.contrib.contenttypes", "django.contrib.auth", "executors", "triggers"]
        conf.settings.configure(INSTALLED_APPS=apps, USE_I18N=False, LOGGING_CONFIG=None)
        django.setup()

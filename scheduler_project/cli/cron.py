"""`agenda next`: trying out a cron expression, with no database or settings."""

import sys
from datetime import UTC, datetime

import click
import tzlocal

from scheduler_project.cli.options import after_option, count_option, json_option
from scheduler_project.cli.output import print_instants, remark
from triggers.schedules import Cron, ScheduleError, Timetable, zone
from triggers.schedules.surprises import cron_surprises, zone_surprises
from triggers.schedules.zones import zone_label
from triggers.specs.times import placed


@click.command("next")
@click.argument("cron", nargs=-1, required=True, metavar="CRON")
@click.option("--timezone", envvar="AGENDA_TIMEZONE", help="Default: AGENDA_TIMEZONE, or else the host's.")
@after_option
@count_option
@json_option
def next_(
    cron: tuple[str, ...], timezone: str | None, after: datetime | None, count: int, as_json: bool
) -> None:
    """List the next times of a cron expression, such as "0 6 * * MON-FRI"."""
    if len(cron) > 1:
        raise click.UsageError('Put the expression in quotes, as in: agenda next "0 6 * * *"')
    try:
        timetable = Timetable(Cron(cron[0]), zone(timezone or host_zone()))
        since = placed(after, timetable.zone) if after else datetime.now(UTC)
    except ScheduleError as error:
        raise click.ClickException(str(error)) from None
    for warning in (*cron_surprises(cron[0]), *(zone_surprises(timezone) if timezone else ())):
        remark(f"Warning: {warning}")
    if sys.stdout.isatty() and not as_json:
        remark(f"{timetable.describe('en')} ({zone_label(timetable.zone.key)})")
    instants = timetable.upcoming(since, count)
    print_instants(instants, as_json)
    if not instants:
        remark("It is never due after that time.")


def host_zone() -> str:
    try:
        return tzlocal.get_localzone_name() or "UTC"
    except (LookupError, ValueError):
        raise click.ClickException("The host's time zone has no IANA name. Give --timezone.") from None

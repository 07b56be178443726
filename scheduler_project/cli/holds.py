"""`hold`: keeping all of a company's work from starting."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import click

from executors.slugs import DEFAULT
from scheduler_project.cli.caller import aware, local_time
from scheduler_project.cli.options import Instant, duration_with_warnings, json_option
from scheduler_project.cli.output import counted, print_json, say
from scheduler_project.cli.scope import Scope, scope_option
from scheduler_project.facade.all_companies.actions import Done
from scheduler_project.facade.holds import HoldEnded, HoldView


@click.command()
@click.argument(
    "switch", metavar="[on|off]", type=click.Choice(["on", "off"], case_sensitive=False), required=False
)
@click.option(
    "--for",
    "duration",
    metavar="DURATION",
    callback=duration_with_warnings,
    help="With on: end after this long.",
)
@click.option("--skip-until", type=Instant(), help="With off: skip what waits and was due by this time.")
@scope_option
@json_option
def hold(
    scheduler: Scope,
    switch: str | None,
    duration: timedelta | None,
    skip_until: datetime | None,
    as_json: bool,
) -> None:
    """While a hold is on, nothing of the company starts. With neither on nor off, say whether it is."""
    if duration is not None and switch != "on":
        raise click.UsageError("--for goes with `on`.")
    if skip_until and switch != "off":
        raise click.UsageError("--skip-until goes with `off`.")
    views: Sequence[HoldView | HoldEnded] | HoldView | HoldEnded
    if switch is None:
        views = scheduler.hold_state()
    else:
        until = skip_until and aware(skip_until)
        done = scheduler.hold(duration) if switch == "on" else scheduler.end_hold(skip_until=until)
        views = list(done.results.values()) if isinstance(done, Done) else done
    if as_json:
        print_json(views)
        return
    for view in views if isinstance(views, Sequence) else [views]:
        say(_state_in_words(view) if isinstance(view, HoldView) else _end_in_words(view))


def _state_in_words(view: HoldView) -> str:
    if not view.on:
        return f"{view.company} is not on hold."
    option = "" if view.company == DEFAULT else f" --company {view.company}"
    until = f"{local_time(view.until):%Y-%m-%d %H:%M:%S %Z}" if view.until else f"`agenda hold off{option}`"
    return f"{view.company} is on hold, by {view.by}. Nothing starts until {until}."


def _end_in_words(view: HoldEnded) -> str:
    if not view.was_on:
        return f"{view.company} was not on hold."
    skipped = f" Skipped {counted(view.skipped, 'execution')}." if view.skipped else ""
    return f"{view.company} is no longer on hold.{skipped}"

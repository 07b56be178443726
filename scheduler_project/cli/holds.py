"""`hold`: keeping all of a company's work from starting."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import click

from scheduler_project.cli.caller import aware, local_time
from scheduler_project.cli.options import Instant, duration_with_warnings, json_option
from scheduler_project.cli.output import counted, print_json, say
from scheduler_project.cli.scope import Scope, company_words, scope_option, some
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
    each = views if isinstance(views, Sequence) else [views]
    for line in _in_words(each, is_listing=switch is None):
        say(line)


def _in_words(views: Sequence[HoldView | HoldEnded], *, is_listing: bool) -> Iterator[str]:
    """A listing has a line for each company that is on hold. All others are summed up."""
    alike = defaultdict(list)
    for view in views:
        is_on = isinstance(view, HoldView) and view.on
        was_on = isinstance(view, HoldEnded) and view.was_on
        alike[view.company if is_on and is_listing else was_on].append(view)
    for group in alike.values():
        slugs, first = [view.company for view in group], group[0]
        option = " --all-companies" if slugs[1:] else company_words(first.company)
        state = _state_in_words(first, option) if isinstance(first, HoldView) else _end_in_words(first)
        yield f"{some(slugs)} {'are' if slugs[1:] else 'is'} {state}"
    if skipped := sum(view.skipped for view in views if isinstance(view, HoldEnded)):
        yield f"Skipped {counted(skipped, 'execution')}."


def _state_in_words(view: HoldView, option: str) -> str:
    if not view.on:
        return "not on hold."
    until = f"{local_time(view.until):%Y-%m-%d %H:%M:%S %Z}" if view.until else f"`agenda hold off{option}`"
    return f"on hold, by {view.by}. Nothing starts until {until}."


def _end_in_words(view: HoldEnded) -> str:
    return "no longer on hold." if view.was_on else "not on hold."

"""`silence`: muting alerts for a time."""

from collections.abc import Sequence
from datetime import timedelta

import click

from scheduler_project.cli.caller import local_time
from scheduler_project.cli.options import duration_with_warnings, json_option
from scheduler_project.cli.output import print_json, remark, say
from scheduler_project.cli.scope import (
    Scope,
    counted_companies,
    print_listing,
    scope_option,
    scope_words,
    some,
    tell_passed_over,
)
from scheduler_project.facade.all_companies.actions import Done
from scheduler_project.facade.silences import SilenceEnded, SilenceView


@click.command()
@click.argument("job", required=False)
@click.option("--for", "duration", metavar="DURATION", callback=duration_with_warnings, help="Such as 2h.")
@click.option("--reason", metavar="TEXT", help="Why. The screens show it.")
@click.option("--end", is_flag=True, help="End the silence now.")
@scope_option
@json_option
def silence(
    scheduler: Scope,
    job: str | None,
    duration: timedelta | None,
    reason: str | None,
    end: bool,
    as_json: bool,
) -> None:
    """Mute the alerts of JOB, or all the company's. Afterwards, what is still broken is told.

    With no JOB, --for or --end, list the silences that are on.
    """
    if end:
        if duration is not None or reason is not None:
            raise click.UsageError("--end takes neither --for nor --reason.")
        _end(scheduler, job, as_json)
    elif duration is not None and reason is not None:
        _begin(scheduler, job, duration, reason, as_json)
    elif (job, duration, reason) == (None, None, None):
        print_listing(
            scheduler,
            scheduler.silences(),
            as_json,
            ("job", "until", "by", "reason"),
            lambda view: (view.job or "(all)", local_time(view.until), view.by, view.reason),
            "Nothing is silenced.",
        )
    else:
        raise click.UsageError("Give both --for and --reason to begin a silence, or --end to end one.")


def _begin(scope: Scope, job: str | None, duration: timedelta, reason: str, as_json: bool) -> None:
    done = scope.silence(job, duration=duration, reason=reason)
    views = list(done.results.values()) if isinstance(done, Done) else [done]
    if as_json:
        print_json(views if isinstance(done, Done) else done)
    else:
        say(f"Silenced {_what(views)} until {_until(views[0])}. Afterwards, what is still broken is told.")
    if longer := [view.cut_short for view in views if view.cut_short]:
        where, first = some([one.company for one in longer]), longer[0]
        remark(
            f"Warning: It has replaced a longer silence in {where}. In {first.company}, that was by "
            f"{first.by} until {_until(first)}: {first.reason}"
        )
    if isinstance(done, Done):
        tell_passed_over(done)


def _end(scope: Scope, job: str | None, as_json: bool) -> None:
    done = scope.end_silence(job)
    views = list(done.results.values()) if isinstance(done, Done) else [done]
    if as_json:
        print_json(views if isinstance(done, Done) else done)
    elif ended := [view for view in views if view.was_on]:
        say(f"Ended the silence of {_what(ended)}.")
    else:
        say(f"There was no silence of {_what(views)}.")
    if scope.silences(job):
        remark(f"Another silence is still on. `agenda silence{scope_words(scope)}` lists it.")


def _until(view: SilenceView) -> str:
    return f"{local_time(view.until):%Y-%m-%d %H:%M:%S %Z}"


def _what(views: Sequence[SilenceView | SilenceEnded]) -> str:
    where = counted_companies([view.company for view in views]) if views[1:] else views[0].company
    return f"{views[0].job or 'all alerts'} in {where}"

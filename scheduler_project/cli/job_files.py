"""Jobs as code: `apply` and `export`."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from pydantic_core import to_json

from scheduler_project.cli.caller import company_option
from scheduler_project.cli.diffs import diff_lines, in_companies
from scheduler_project.cli.job_sources import path_argument, refusing_faults, source_at
from scheduler_project.cli.options import json_option
from scheduler_project.cli.output import print_json, remark, say
from scheduler_project.cli.scope import Scope, scope_option
from scheduler_project.facade import Scheduler
from scheduler_project.facade.job_views import ApplyResult
from triggers import jobfile
from triggers.specs.faults import some_of

_SIGNS = {"created": "+", "updated": "~", "deleted": "-"}


@click.command()
@path_argument
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--diff", is_flag=True, help="Show the values before and after, and each job's next fires.")
@click.option(
    "--prune",
    is_flag=True,
    help="Delete the jobs, semaphores, calendars, alert rules and groups' roles that PATH leaves out.",
)
@company_option
@json_option
def apply(scheduler: Scheduler, path: str, dry_run: bool, diff: bool, prune: bool, as_json: bool) -> None:
    """Make the jobs what PATH says: all of it, or nothing.

    PATH is a YAML or JSON file, a folder of them, or - for standard input.
    """
    with refusing_faults(path, "was not applied, and nothing has changed"), _progress_bar() as on_progress:
        result = scheduler.apply(
            source_at(path), dry_run=dry_run, diff=diff, prune=prune, on_progress=on_progress
        )
    for warning in result.warnings:
        remark(f"Warning: {warning}")
    if as_json:
        print_json(result.changes)
    else:
        _print_changes(result)


@click.command()
@scope_option
@json_option
def export(scheduler: Scope, as_json: bool) -> None:
    """Print the jobs as a file that `apply` reads. Secrets appear by name only.

    With --all-companies, it has the templates and every company.
    """
    document = scheduler.export()
    text = to_json(document.as_data()).decode() + "\n" if as_json else jobfile.dump(document)
    click.echo(text.encode(), nl=False)  # As bytes: a job file is UTF-8 whatever the locale.


def _print_changes(result: ApplyResult) -> None:
    for group in result.grouped():
        change, slugs = group.change, group.slugs
        keys = f" ({', '.join(change.keys)})" if change.keys else ""
        where = f" {in_companies(slugs)}" if slugs else ""
        what = f"{change.kind} {change.name}".rstrip()
        if change.kind == "company":
            say(f"{_SIGNS[change.action]} company {some_of(slugs)}{keys}")
        else:
            say(f"{_SIGNS[change.action]} {what}{keys}{where}")
        for line in diff_lines(group):
            say(f"    {line}")
    counts = Counter[str](change.action for change in result.changes)
    summary = ", ".join(f"{counts[action]:,} {action}" for action in _SIGNS if counts[action])
    if not summary:
        say("No changes.")
    else:
        say(f"Dry run, nothing saved. Would be: {summary}." if result.dry_run else f"Applied: {summary}.")


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda done, total: bar.update(task, description="Applying", completed=done, total=total)

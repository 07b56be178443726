"""Jobs as code: `apply` and `export`."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import click

from scheduler_project.cli.caller import company_option
from scheduler_project.cli.options import json_option
from scheduler_project.cli.output import inert, print_json, remark, say
from scheduler_project.facade import Scheduler
from scheduler_project.facade.job_views import ApplyResult
from triggers import jobfile
from triggers.jobfile.reading import LARGEST_FILE
from triggers.specs import Invalid

_SIGNS = {"created": "+", "updated": "~", "deleted": "-"}


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--prune", is_flag=True, help="Delete the jobs, semaphores and calendars that FILE leaves out.")
@company_option
@json_option
def apply(scheduler: Scheduler, file: BinaryIO, dry_run: bool, prune: bool, as_json: bool) -> None:
    """Make the jobs what FILE says: all of it, or nothing. FILE is YAML or JSON; - is standard input."""
    content = file.read(LARGEST_FILE + 1)
    try:
        with _progress_bar() as on_progress:
            result = scheduler.apply(content, dry_run=dry_run, prune=prune, on_progress=on_progress)
    except Invalid as invalid:
        faults = "".join(f"\n  {inert(str(fault))}" for fault in invalid.faults)
        name = inert(str(getattr(file, "name", "<stdin>")))
        raise click.ClickException(f"{name} was not applied, and nothing has changed:{faults}") from None
    for warning in result.warnings:
        remark(f"Warning: {warning}")
    if as_json:
        print_json(result.changes)
    else:
        _print_changes(result)


@click.command()
@company_option
@json_option
def export(scheduler: Scheduler, as_json: bool) -> None:
    """Print the jobs as a file that `apply` reads. Secrets appear by name only."""
    document = scheduler.export()
    text = document.model_dump_json(exclude_defaults=True) + "\n" if as_json else jobfile.dump(document)
    click.echo(text.encode(), nl=False)  # As bytes: a job file is UTF-8 whatever the locale.


def _print_changes(result: ApplyResult) -> None:
    for change in result.changes:
        keys = f" ({', '.join(change.keys)})" if change.keys else ""
        say(f"{_SIGNS[change.action]} {change.kind} {change.name}{keys}")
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

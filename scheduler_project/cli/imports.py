"""Moving in: `import`."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

import click

from scheduler_project.cli.caller import company_option
from scheduler_project.cli.options import json_option
from scheduler_project.cli.output import inert, print_json, remark, say
from scheduler_project.facade import Scheduler
from scheduler_project.facade.imports import IMPORT_KINDS, ImportedEntry, ImportReport
from triggers.importers.decoding import LARGEST_FILE

_DETAILS = ("schedule", "zone", "user", "command", "handler", "task")
_COLOURS = {"imported": "green", "paused": "yellow", "refused": "red"}


@click.command("import")
@click.argument("kind", type=click.Choice(IMPORT_KINDS, case_sensitive=False))
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--dry-run", is_flag=True, help="Show how each entry is read, and save nothing.")
@click.option("--paused", is_flag=True, help="Import everything paused, while the old scheduler still runs.")
@click.option("--timezone", metavar="ZONE", help="The old server's time zone. Default: the setting timezone.")
@click.option("--system", is_flag=True, help="The crontab has a user column, as /etc/crontab does.")
@click.option("--encoding", metavar="NAME", help="The file's encoding, such as cp1252. Default: UTF-8.")
@company_option
@json_option
def import_(scheduler: Scheduler, kind: str, file: BinaryIO | None, as_json: bool, **options: Any) -> None:
    """Make jobs of a crontab, of quartz_jobs.xml, or of django-celery-beat's rows.

    Without FILE, a crontab or Quartz file is read from a pipe: crontab -l | agenda import crontab.
    Importing again makes no duplicates.
    """
    data = file.read(LARGEST_FILE + 1) if file else None
    if file is None and kind != "celery-beat" and not sys.stdin.isatty():
        data = sys.stdin.buffer.read(LARGEST_FILE + 1)
        if not data:
            raise click.ClickException(f"Standard input is empty. Give the {kind} file to import.")
    # A pipe's name, such as /dev/fd/63, does not tell one source from another.
    path = Path(str(getattr(file, "name", "")))
    filename = str(path.resolve()) if path.is_file() else ""
    report = scheduler.import_jobs(kind, data, filename=filename, **options)
    if as_json:
        print_json(report.entries)
    else:
        for entry in report.entries:
            _print_entry(entry, in_detail=report.dry_run)
    for line in _summary(report):
        (remark if as_json else say)(line)


def _print_entry(entry: ImportedEntry, *, in_detail: bool) -> None:
    source = f"line {entry.source}" if isinstance(entry.source, int) else entry.source
    verdict = click.style(f"{entry.verdict:<8}", fg=_COLOURS[entry.verdict])
    click.echo(f"{verdict}  " + inert(f"{source} -> {entry.job['name']}" if entry.job else source))
    details = entry.details if in_detail else {}
    for key in _DETAILS:
        if value := details.get(key, "the worker's" if key == "user" and "command" in details else ""):
            say(f"{'':<10}{key.capitalize()}: {value}")
    fires = ", ".join(moment.isoformat(timespec="seconds") for moment in entry.next_fires)
    for detail in filter(None, [fires and f"Next: {fires}", entry.text, entry.reason]):
        say(f"{'':<10}{detail}")


def _summary(report: ImportReport) -> list[str]:
    lines = [f"Note: {note}" for note in report.notes]
    if report.secrets:
        lines.append(f"Note: New secrets: {', '.join(report.secrets)}.")
    counts = Counter[str](entry.verdict for entry in report.entries)
    totals = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in _COLOURS)
    if not report.entries:
        return [*lines, "There is no entry to import."]
    return [*lines, f"Dry run, nothing saved. Would be: {totals}." if report.dry_run else f"{totals}."]

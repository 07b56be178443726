"""One-off runs that have not begun: `one-offs` and `cancel`. They are asked for with `run --at`."""

import click

from scheduler_project.cli.caller import local_time
from scheduler_project.cli.options import json_option
from scheduler_project.cli.output import say
from scheduler_project.cli.scope import Scope, counted_companies, print_of_each, scope_option
from scheduler_project.facade.all_companies.actions import Done


@click.command("one-offs")
@click.argument("job", required=False)
@click.option("--key", default="", help="Only that key or, if there is none, the keys that contain it.")
@click.option("--limit", default=50, show_default=True, help="How many to list, of each company.")
@scope_option
@json_option
def one_offs(scheduler: Scope, job: str | None, key: str, limit: int, as_json: bool) -> None:
    """List the one-off runs that are not yet due, by job and then soonest first."""
    print_of_each(
        scheduler,
        lambda one: one.one_offs(job, key=key, limit=limit),
        as_json,
        ("id", "job", "due", "key", "by"),
        lambda one: (one.id, one.job, local_time(one.due_at), one.key, one.caused_by),
        "No such one-off runs are to come.",
    )


@click.command()
@click.argument("job")
@click.option("--key", required=True, help="The key that it was given.")
@scope_option
def cancel(scheduler: Scope, job: str, key: str) -> None:
    """Skip the one-off run of JOB that has that key. Exit 1 if none was waiting."""
    cancelled, where = scheduler.cancel(job, key=key), ""
    if isinstance(cancelled, Done):
        slugs = [slug for slug, was_waiting in cancelled.results.items() if was_waiting]
        cancelled, where = bool(slugs), f" in {counted_companies(slugs)}"
    if not cancelled:
        raise click.ClickException(f"No one-off run of {job!r} with the key {key!r} is waiting.")
    say(f"Cancelled the one-off run of {job} with the key {key}{where}.")

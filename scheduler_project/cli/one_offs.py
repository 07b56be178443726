"""One-off runs that have not begun: `one-offs` and `cancel`. They are asked for with `run --at`."""

import click

from scheduler_project.cli.caller import company_option, local_time
from scheduler_project.cli.options import json_option
from scheduler_project.cli.output import print_json, print_table, say
from scheduler_project.facade import Scheduler


@click.command("one-offs")
@click.argument("job", required=False)
@click.option("--key", default="", help="Only that key or, if there is none, the keys that contain it.")
@click.option("--limit", default=50, show_default=True, help="How many to list.")
@company_option
@json_option
def one_offs(scheduler: Scheduler, job: str | None, key: str, limit: int, as_json: bool) -> None:
    """List the one-off runs that are not yet due, by job and then soonest first."""
    found = scheduler.one_offs(job, key=key, limit=limit)
    if as_json:
        print_json(found)
        return
    print_table(
        ("id", "job", "due", "key", "by"),
        ((one.id, one.job, local_time(one.due_at), one.key, one.caused_by) for one in found),
        "No such one-off runs are to come.",
    )


@click.command()
@click.argument("job")
@click.option("--key", required=True, help="The key that it was given.")
@company_option
def cancel(scheduler: Scheduler, job: str, key: str) -> None:
    """Skip the one-off run of JOB that has that key. Exit 1 if none was waiting."""
    if not scheduler.cancel(job, key=key):
        raise click.ClickException(f"No one-off run of {job!r} with the key {key!r} is waiting.")
    say(f"Cancelled the one-off run of {job} with the key {key}.")

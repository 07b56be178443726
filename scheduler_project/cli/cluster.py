"""The servers: `executors`, `explain`, `maintenance` and `primary`."""

from collections.abc import Sequence

import click

from scheduler_project.cli.caller import company_option
from scheduler_project.cli.options import json_option
from scheduler_project.cli.output import print_json, print_table, say
from scheduler_project.facade import Scheduler
from scheduler_project.facade.cluster import ExecutorView
from scheduler_project.facade.explaining import Explanation


@click.command()
@company_option
@json_option
def executors(scheduler: Scheduler, as_json: bool) -> None:
    """List the executors, with their tags and the companies whose primary they are.

    RUNNING counts all runs against `concurrency`, and PROCESSES the Python jobs and tasks among them.
    """
    views = scheduler.executors()
    if as_json:
        print_json(views)
        return
    print_table(
        ("name", "status", "running", "processes", "waiting", "last ping", "tags", "primary of", "uuid"),
        map(_row, views),
        "No executor has started yet. Run `agenda up`.",
    )


@click.command()
@click.argument("job")
@click.option("--without", metavar="EXECUTOR", help="As if this executor were gone.")
@company_option
@json_option
def explain(scheduler: Scheduler, job: str, without: str | None, as_json: bool) -> None:
    """Say where JOB would run now, and why, tag by tag."""
    explanations = scheduler.explain(job, without=without)
    if as_json:
        print_json(explanations)
        return
    for explanation in explanations:
        _print_explanation(explanation)


@click.command()
@click.argument("executor")
@click.argument("switch", metavar="on|off", type=click.Choice(["on", "off"], case_sensitive=False))
@click.option("--dry-run", is_flag=True, help="With on: list where its jobs would go, and change nothing.")
@company_option
def maintenance(scheduler: Scheduler, executor: str, switch: str, dry_run: bool) -> None:
    """Have EXECUTOR, a name or a UUID, finish its runs and take no more; or end that."""
    if not dry_run:
        scheduler.maintenance(executor, switch == "on")
        say(f"{executor} finishes its runs and takes no more." if switch == "on" else f"{executor} is back.")
    elif switch == "on":
        moves = scheduler.moves_without(executor)
        print_table(
            ("company", "job", "goes to", "tag"),
            ((move.company, move.job, move.to or "nowhere: it waits", move.tag) for move in moves),
            f"No job runs on {executor} now.",
        )
    else:
        raise click.UsageError("--dry-run goes with `on`.")


@click.command()
@click.argument("executor")
@company_option
def primary(scheduler: Scheduler, executor: str) -> None:
    """Make EXECUTOR the company's primary. It takes the role back whenever it returns."""
    scheduler.make_primary(executor)
    say(f"{executor} is the primary of {scheduler.company} whenever it is available.")


def _row(one: ExecutorView) -> Sequence[object]:
    running, ping = f"{one.running}/{one.concurrency}", f"{one.ping_age:,.0f}s ago"
    processes = f"{one.processes_in_use}/{one.processes}"
    return one.name, one.status, running, processes, one.waiting, ping, one.tags, one.primary_of, one.uuid


def _print_explanation(one: Explanation) -> None:
    subject = f"The trigger {one.trigger} of {one.job}" if one.trigger else one.job
    say(f"{subject} would {f'run on {one.executor}' if one.executor else 'wait'}. {one.why}")
    for step in one.steps:
        place = f"tag {step.tag}" if step.tag else "primary"
        where = f" ({step.executor})" if step.executor else ""
        say(f"  {'>' if step.chosen else ' '} {place}{where}: {step.why}")

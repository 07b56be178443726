"""The servers: `executors`, `explain`, `maintenance`, `retire` and `primary`."""

from collections.abc import Sequence

import click

from scheduler_project.cli.caller import company_option
from scheduler_project.cli.options import json_option
from scheduler_project.cli.output import counted, print_json, print_table, say
from scheduler_project.cli.scope import counted_companies
from scheduler_project.cli.waiting import failing_on_timeout, tell_runs_left, timeout_option
from scheduler_project.facade import Scheduler
from scheduler_project.facade.cluster import ExecutorView
from scheduler_project.facade.explaining import Explanation

_MOST_LISTED = 4


@click.command()
@company_option
@click.option("--all-companies", is_flag=True, expose_value=False, help="Changes nothing: it lists them all.")
@json_option
def executors(scheduler: Scheduler, as_json: bool) -> None:
    """List the executors, with their tags and the companies whose primary they are.

    RUNNING counts all runs against `concurrency`, and PROCESSES the Python jobs and tasks among them.
    Another company's tag is shown as COMPANY/TAG. Long lists are summed up, and --json has them in full.
    """
    views = scheduler.executors()
    if as_json:
        print_json(views)
        return
    print_table(
        ("name", "status", "running", "processes", "waiting", "last ping", "tags", "primary of", "uuid"),
        (_row(one, scheduler.company) for one in views),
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
@click.option("--wait", is_flag=True, help="With on: return only when its last run has ended.")
@timeout_option
@company_option
def maintenance(
    scheduler: Scheduler, executor: str, switch: str, dry_run: bool, wait: bool, timeout: float | None
) -> None:
    """Have EXECUTOR, a name or a UUID, finish its runs and take no more; or end that.

    When it ends, the executor takes back the primary roles that it held.
    """
    if wait and (dry_run or switch == "off"):
        raise click.UsageError("--wait goes with `on`, and without --dry-run.")
    if timeout is not None and not wait:
        raise click.UsageError("--timeout goes with --wait.")
    if wait:
        with failing_on_timeout():
            scheduler.maintenance(executor, wait=True, timeout=timeout, on_wait=tell_runs_left)
        say(f"{executor} has no run left, and takes no more.")
    elif not dry_run:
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
@click.option("--to", "heir", metavar="EXECUTOR", required=True, help="The executor that takes over.")
@timeout_option
@company_option
def retire(scheduler: Scheduler, executor: str, heir: str, timeout: float | None) -> None:
    """Move EXECUTOR's tags and primary roles in every company, wait for its runs, and remove it.

    Its worker then stops. If the waiting is cut short it stays in maintenance: run this again.
    """
    with failing_on_timeout():
        done = scheduler.retire(executor, to=heir, timeout=timeout, on_wait=tell_runs_left)
    tags, roles = sum(map(len, done.tags.values())), len(done.primary_of)
    say(f"Moved {counted(tags, 'tag')} and {counted(roles, 'primary role')} to {heir}. Removed {executor}.")


@click.command()
@click.argument("executor")
@company_option
def primary(scheduler: Scheduler, executor: str) -> None:
    """Make EXECUTOR the company's primary. It takes the role back whenever it returns."""
    scheduler.make_primary(executor)
    say(f"{executor} is the primary of {scheduler.company} whenever it is available.")


def _row(one: ExecutorView, company: str) -> Sequence[object]:
    running, ping = f"{one.running}/{one.concurrency}", f"{one.ping_age:,.0f}s ago"
    processes = f"{one.processes_in_use}/{one.processes}"
    tags, roles = _tags(one, company), _roles(one)
    return one.name, one.status, running, processes, one.waiting, ping, tags, roles, one.uuid


def _tags(one: ExecutorView, company: str) -> list[str]:
    """All of this company's, and a sum of the others'."""
    own = [tag.name for tag in one.bound_tags if tag.company == company]
    others = [
        f"{slugs[0]}/{name}" if len(slugs) == 1 else f"{name} in {counted_companies(slugs)}"
        for name, slugs in one.others_tags(company)
    ]
    return [*own, *(others if len(others) <= _MOST_LISTED else [f"{len(others):,} more of other companies"])]


def _roles(one: ExecutorView) -> list[str]:
    held, chosen = set(one.primary_of), set(one.chosen_primary_of)
    roles = {slug: f"{slug} (chosen)" if slug in chosen else slug for slug in one.primary_of}
    roles |= {slug: f"{slug} (chosen, away)" for slug in one.chosen_primary_of if slug not in held}
    if len(roles) <= _MOST_LISTED:
        return list(roles.values())
    notes = {"chosen": len(chosen & held), "away": len(chosen - held)}
    return [
        counted_companies(one.primary_of),
        *(f"{count:,} {note}" for note, count in notes.items() if count),
    ]


def _print_explanation(one: Explanation) -> None:
    subject = f"The trigger {one.trigger} of {one.job}" if one.trigger else one.job
    verb = "begin" if one.has_steps else "run"
    say(f"{subject} would {f'{verb} on {one.executor}' if one.executor else 'wait'}. {one.why}")
    for step in one.steps:
        place = f"tag {step.tag}" if step.tag else "primary"
        where = f" ({step.executor})" if step.executor else ""
        say(f"  {'>' if step.chosen else ' '} {place}{where}: {step.why}")

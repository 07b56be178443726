"""Listing, pausing and deleting jobs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

import click

from scheduler_project.cli.caller import aware, company_option, local_time
from scheduler_project.cli.options import after_option, count_option, json_option
from scheduler_project.cli.output import print_instants, remark, say
from scheduler_project.cli.scope import (
    Scope,
    counted_companies,
    print_listing,
    print_of_each,
    scope_option,
    tell_passed_over,
)
from scheduler_project.facade import Scheduler
from scheduler_project.facade.all_companies.actions import Done
from scheduler_project.facade.job_views import JobView

_LONGEST_SCHEDULE = 70

names_argument = click.argument("names", metavar="JOB...", nargs=-1, required=True)
trigger_option = click.option("--trigger", metavar="NAME", help="Only this trigger, by its name or id.")


@click.command()
@click.argument("search", default="")
@scope_option
@json_option
def jobs(scheduler: Scope, search: str, as_json: bool) -> None:
    """List the jobs, or those with SEARCH in their name or description."""
    print_listing(
        scheduler,
        scheduler.jobs(search=search),
        as_json,
        ("name", "kind", "state", "next run", "last", "tags", "schedule"),
        lambda j: (j.name, j.kind, j.state, local_time(j.next_run), j.last_status, j.tags, _schedule(j)),
        "No job matches." if search else "There are no jobs yet. Add some with `agenda apply FILE`.",
    )


@click.command()
@click.argument("job")
@after_option
@count_option
@company_option
@json_option
def upcoming(scheduler: Scheduler, job: str, after: datetime | None, count: int, as_json: bool) -> None:
    """List the next times at which JOB will run."""
    instants = scheduler.upcoming(job, after=after and aware(after), count=count)
    print_instants(instants, as_json)
    if not instants:
        view = scheduler.job(job)
        remark(
            f"{view.name} has no runs ahead: " + ("it is paused." if view.paused else "no trigger is due.")
        )


@click.command()
@names_argument
@trigger_option
@scope_option
def pause(scheduler: Scope, names: Sequence[str], trigger: str | None) -> None:
    """Stop JOB from firing. A run that has started goes on."""
    _report("Paused", scheduler.pause(names, trigger=trigger), trigger, "Already paused.")


@click.command()
@names_argument
@trigger_option
@scope_option
def resume(scheduler: Scope, names: Sequence[str], trigger: str | None) -> None:
    """Let JOB fire again, from its next slot on."""
    _report("Resumed", scheduler.resume(names, trigger=trigger), trigger, "Not paused.")


@click.command()
@names_argument
@company_option
def delete(scheduler: Scheduler, names: Sequence[str]) -> None:
    """Delete JOB and its triggers. Its history stays."""
    for name in scheduler.delete(names):
        say(f"Deleted {name}.")


@click.command()
@scope_option
@json_option
def semaphores(scheduler: Scope, as_json: bool) -> None:
    """List the semaphores, and the company's executions that hold them."""
    print_of_each(
        scheduler,
        Scheduler.semaphores,
        as_json,
        ("name", "limit", "in use", "jobs", "held by", "shared"),
        lambda view: (
            view.name,
            view.limit,
            view.in_use,
            view.jobs,
            view.holders,
            "yes" if view.shared else "",
        ),
        "There are no semaphores. Define them in the job file.",
    )


def _report(verb: str, done: list[str] | Done[list[str]], trigger: str | None, otherwise: str) -> None:
    if isinstance(done, Done):
        tell_passed_over(done)
        companies = defaultdict(list)
        for slug, names in done.results.items():
            for name in names:
                companies[name].append(slug)
        changed = [f"{name} in {counted_companies(slugs)}" for name, slugs in companies.items()]
    else:
        changed = done
    for what in changed:
        say(f"{verb} the trigger {trigger} of {what}." if trigger else f"{verb} {what}.")
    if not changed:
        say(otherwise)


def _schedule(job: JobView) -> str:
    text = " | ".join(_causes(job)) or "On request"
    return text if len(text) <= _LONGEST_SCHEDULE else text[: _LONGEST_SCHEDULE - 3] + "..."


def _causes(job: JobView) -> Iterator[str]:
    yield from (trigger.error or trigger.schedule for trigger in job.triggers)
    if job.spec.after:
        yield f"After {', '.join(job.spec.after)} (waits for {', '.join(job.waiting_for) or 'none'})"

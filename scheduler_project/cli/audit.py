"""Who changed what: `audit` and `versions`."""

import json
from collections.abc import Sequence
from datetime import datetime, time

import click

from scheduler_project.cli.caller import aware, company_option, local_time
from scheduler_project.cli.history import job_argument, limit_option
from scheduler_project.cli.options import Instant, json_option
from scheduler_project.cli.output import print_json, print_table, remark, say
from scheduler_project.cli.scope import Scope, print_listing, scope_option
from scheduler_project.facade import Scheduler
from scheduler_project.facade.audit import DifferenceView


@click.command()
@job_argument
@limit_option
@click.option("--actor", metavar="NAME", help="Only by those whose name has this in it.")
@click.option("--since", type=Instant(), help="Only from this time on.")
@click.option("--until", type=Instant(time.max), help="Only up to this time.")
@scope_option
@json_option
def audit(
    scheduler: Scope,
    job: str | None,
    limit: int,
    actor: str | None,
    since: datetime | None,
    until: datetime | None,
    as_json: bool,
) -> None:
    """List what was done, newest first: to JOB under any of its names, or to anything."""
    entries = scheduler.audit(
        job=job,
        actor=actor,
        since=since and aware(since),
        until=until and aware(until),
        limit=min(limit, 2**31),
    )
    print_listing(
        scheduler,
        entries,
        as_json,
        ("when", "who", "through", "action", "subject", "changes"),
        lambda e: (local_time(e.at), e.actor, e.via, e.action, e.subject, _in_a_line(e.differences)),
        "No entry matches.",
    )


@click.command()
@click.argument("job")
@click.option("--restore", type=int, metavar="NUMBER", help="Save that version as the newest.")
@company_option
@json_option
def versions(scheduler: Scheduler, job: str, restore: int | None, as_json: bool) -> None:
    """List the versions of JOB, newest first. It may have been renamed or deleted."""
    if restore is not None:
        result = scheduler.restore_version(job, restore)
        for warning in result.warnings:
            remark(f"Warning: {warning}")
        if as_json:
            print_json(result)
        else:
            say(f"Restored version {restore}." if result.changes else "It is that version already.")
    elif as_json:
        print_json(scheduler.versions(job))
    else:
        print_table(
            ("version", "when", "who", "through", "changes"),
            (
                (v.number, local_time(v.at), v.actor, v.via, _in_a_line(v.differences))
                for v in scheduler.versions(job)
            ),
            "There are no versions.",
        )


def _in_a_line(differences: Sequence[DifferenceView]) -> str:
    def written(value: object) -> str:
        return "-" if value is None else json.dumps(value, ensure_ascii=False)

    return "; ".join(f"{one.key}: {written(one.before)} -> {written(one.after)}" for one in differences)

"""`alerts`: the rules, what they have sent, and a test."""

import click

from scheduler_project.cli.caller import company_option, local_time
from scheduler_project.cli.options import Listing, json_option
from scheduler_project.cli.output import print_json, print_table, remark
from scheduler_project.facade import Scheduler
from scheduler_project.facade.alerts import LONGEST_PAGE
from triggers.schedules import format_duration
from triggers.specs import AlertSpec
from triggers.specs.times import time_or_duration_text


@click.group(cls=Listing)
def alerts() -> None:
    """Who is told when something goes wrong. The rules are set in the job file."""


@alerts.command("list")
@click.argument("job", required=False)
@company_option
@json_option
def list_alerts(scheduler: Scheduler, job: str | None, as_json: bool) -> None:
    """List every rule, or those of JOB alone."""
    views = scheduler.alerts(job)
    if as_json:
        print_json(views)
    else:
        rows = (
            (
                view.job or "(all)",
                _events(view.spec),
                [_to(*one) for one in view.described],
                view.spec.language or "",
            )
            for view in views
        )
        print_table(
            ("job", "events", "to", "language"),
            rows,
            "There are no alert rules. Add `alerts:` to the job file.",
        )
    for problem in dict.fromkeys(problem for view in views for problem in view.problems):
        remark(f"Warning: {problem}")


@alerts.command()
@click.option("--status", help="Only those that are PENDING, SENT or FAILED.")
@click.option("--limit", type=click.IntRange(1, LONGEST_PAGE), default=50, show_default=True)
@company_option
@json_option
def deliveries(scheduler: Scheduler, status: str | None, limit: int, as_json: bool) -> None:
    """List the alerts, newest first, and what became of each."""
    views = scheduler.deliveries(status=status, limit=limit)
    if as_json:
        print_json(views)
        return
    print_table(
        ("when", "event", "subject", "to", "status", "attempts", "error"),
        (
            (
                local_time(v.created_at),
                v.event,
                v.subject,
                _to(v.destination, v.service),
                v.status,
                v.attempts,
                v.error,
            )
            for v in views
        ),
        "There are no deliveries.",
    )


@alerts.command()
@click.argument("destination", required=False)
@company_option
@json_option
def test(scheduler: Scheduler, destination: str | None, as_json: bool) -> None:
    """Send a test to DESTINATION, as the list names it, or to them all. Exits 0 only if all were sent."""
    views = scheduler.test_alert(destination)
    if as_json:
        print_json(views)
    else:
        print_table(("to", "status", "error"), ((v.destination, v.status, v.error) for v in views), "")
    if failed := sum(bool(view.error) for view in views):
        raise click.ClickException(f"{failed} of {len(views)} could not be sent.")


def _to(destination: str, service: str | None) -> str:
    return f"{destination} ({service})" if service else destination


def _events(spec: AlertSpec) -> list[str]:
    limits = {"running longer than": spec.running_longer_than, "no success for": spec.no_success_for}
    return [
        *spec.events,
        *(f"{words} {format_duration(limit)}" for words, limit in limits.items() if limit),
        *([f"done by {time_or_duration_text(spec.done_by)}"] if spec.done_by else []),
    ]

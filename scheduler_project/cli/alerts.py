"""`alerts`: the rules, what they have sent, and a test."""

import click

from scheduler_project.cli.caller import company_option, local_time, shared_option
from scheduler_project.cli.options import Listing, json_option
from scheduler_project.cli.output import print_json, print_table, remark
from scheduler_project.facade import Scheduler
from scheduler_project.facade.alerts import LONGEST_PAGE
from triggers.schedules import format_duration
from triggers.specs import AlertSpec
from triggers.specs.times import time_or_duration_text

_shared_option = shared_option("The shared rules, which cover every company.")


@click.group(cls=Listing)
def alerts() -> None:
    """Who is told when something goes wrong. The rules are set in the job file."""


@alerts.command("list")
@click.argument("job", required=False)
@company_option
@_shared_option
@json_option
def list_alerts(scheduler: Scheduler, job: str | None, shared: bool, as_json: bool) -> None:
    """List every rule, or those of JOB alone."""
    if shared and job:
        raise click.UsageError("Shared rules cover every job, so name none.")
    views = scheduler.shared_alerts() if shared else scheduler.alerts(job)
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
            f"There are no alert rules. Add `{'shared: alerts' if shared else 'alerts'}:` to the job file.",
        )
        if not shared and scheduler.shared_alerts():
            remark("Shared rules also apply: `agenda alerts --shared` lists them.")
        if not shared and scheduler.silences(job):
            remark("A silence is on: `agenda silence` lists it.")
    for problem in dict.fromkeys(problem for view in views for problem in view.problems):
        remark(f"Warning: {problem}")


@alerts.command()
@click.option("--status", help="Only those that are PENDING, SENT or FAILED.")
@click.option("--limit", type=click.IntRange(1, LONGEST_PAGE), default=50, show_default=True)
@company_option
@_shared_option
@json_option
def deliveries(scheduler: Scheduler, status: str | None, limit: int, shared: bool, as_json: bool) -> None:
    """List the alerts, newest first, and what became of each."""
    views = (scheduler.shared_deliveries if shared else scheduler.deliveries)(status=status, limit=limit)
    if as_json:
        print_json(views)
        return
    print_table(
        ("when", "event", "subject", "to", "status", "attempts", "error"),
        (
            (
                local_time(v.created_at),
                v.event,
                f"{v.subject} in {_where(v.companies)}" if v.companies else v.subject,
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
@_shared_option
@json_option
def test(scheduler: Scheduler, destination: str | None, shared: bool, as_json: bool) -> None:
    """Send a test to DESTINATION, as the list names it, or to them all. Exits 0 only if all were sent."""
    views = (scheduler.test_shared_alert if shared else scheduler.test_alert)(destination)
    if as_json:
        print_json(views)
    else:
        print_table(("to", "status", "error"), ((v.destination, v.status, v.error) for v in views), "")
    if failed := sum(bool(view.error) for view in views):
        raise click.ClickException(f"{failed} of {len(views)} could not be sent.")


def _where(companies: list[str]) -> str:
    return f"{len(companies):,} companies" if companies[1:] else companies[0]


def _to(destination: str, service: str | None) -> str:
    return f"{destination} ({service})" if service else destination


def _events(spec: AlertSpec) -> list[str]:
    limits = {"running longer than": spec.running_longer_than, "no success for": spec.no_success_for}
    return [
        *spec.events,
        *(f"{words} {format_duration(limit)}" for words, limit in limits.items() if limit),
        *([f"done by {time_or_duration_text(spec.done_by)}"] if spec.done_by else []),
    ]

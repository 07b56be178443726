"""`alerts`: the rules, what they have sent, and a test."""

import click

from scheduler_project.cli.caller import company_option, local_scheduler, local_time, shared_option
from scheduler_project.cli.options import Listing, json_option
from scheduler_project.cli.output import print_json, print_table, remark
from scheduler_project.cli.scope import Scope, counted_companies, print_of_each, scope_option, scope_words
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
@scope_option
@_shared_option
@json_option
def list_alerts(scheduler: Scope, job: str | None, shared: bool, as_json: bool) -> None:
    """List every rule, or those of JOB alone."""
    if shared and job:
        raise click.UsageError("Shared rules cover every job, so name none.")
    views = print_of_each(
        scheduler,
        lambda one: one.shared_alerts() if shared else one.alerts(job),
        as_json,
        ("job", "events", "to", "language"),
        lambda v: (
            v.job or "(all)",
            _events(v.spec),
            [_to(*one) for one in v.described],
            v.spec.language or "",
        ),
        f"There are no alert rules. Add `{'shared: alerts' if shared else 'alerts'}:` to the job file.",
    )
    if not as_json and not shared:
        if local_scheduler().shared_alerts():
            remark("Shared rules also apply: `agenda alerts --shared` lists them.")
        if scheduler.silences(job):
            remark(f"A silence is on: `agenda silence{scope_words(scheduler)}` lists it.")
    for problem in dict.fromkeys(problem for view in views for problem in view.problems):
        remark(f"Warning: {problem}")


@alerts.command()
@click.option("--status", help="Only those that are PENDING, SENT or FAILED.")
@click.option("--limit", type=click.IntRange(1, LONGEST_PAGE), default=50, show_default=True)
@scope_option
@_shared_option
@json_option
def deliveries(scheduler: Scope, status: str | None, limit: int, shared: bool, as_json: bool) -> None:
    """List the alerts, newest first, and what became of each. Across companies, --limit is for each."""
    print_of_each(
        scheduler,
        lambda one: (one.shared_deliveries if shared else one.deliveries)(status=status, limit=limit),
        as_json,
        ("when", "event", "subject", "to", "status", "attempts", "error"),
        lambda v: (
            local_time(v.created_at),
            v.event,
            f"{v.subject} in {_where(v.companies)}" if v.companies else v.subject,
            _to(v.destination, v.service),
            v.status,
            v.attempts,
            v.error,
        ),
        "There are no deliveries.",
    )
    if not as_json and not shared and local_scheduler().shared_deliveries(limit=1):
        remark("The shared rules have their own: `agenda alerts deliveries --shared` lists them.")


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
    return counted_companies(companies) if companies[1:] else companies[0]


def _to(destination: str, service: str | None) -> str:
    return f"{destination} ({service})" if service else destination


def _events(spec: AlertSpec) -> list[str]:
    limits = {"running longer than": spec.running_longer_than, "no success for": spec.no_success_for}
    return [
        *spec.events,
        *(f"{words} {format_duration(limit)}" for words, limit in limits.items() if limit),
        *([f"done by {time_or_duration_text(spec.done_by)}"] if spec.done_by else []),
    ]

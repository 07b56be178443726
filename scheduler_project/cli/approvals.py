"""Executions that wait for a person: `approvals`, `approve` and `reject`."""

import click

from scheduler_project.cli.caller import local_time
from scheduler_project.cli.options import ExecutionId, json_option
from scheduler_project.cli.output import print_json, say
from scheduler_project.cli.scope import Scope, print_listing, scope_option
from scheduler_project.facade.execution_views import ExecutionView

_comment_option = click.option(
    "--comment", default="", help="Kept with the execution and in the audit trail."
)


@click.command()
@click.option("--limit", default=50, show_default=True, help="The most to list.")
@scope_option
@json_option
def approvals(scheduler: Scope, limit: int, as_json: bool) -> None:
    """List the executions that wait for an approval, newest first."""
    print_listing(
        scheduler,
        scheduler.approvals(limit=limit),
        as_json,
        ("id", "job", "scheduled", "role"),
        lambda one: (
            one.id,
            one.job,
            local_time(one.scheduled_at),
            one.wait and one.wait.wait_for["approval"],
        ),
        "Nothing waits for an approval.",
    )


@click.command()
@click.argument("execution", metavar="ID", type=ExecutionId("approvals"))
@_comment_option
@scope_option
@json_option
def approve(scheduler: Scope, execution: int, comment: str, as_json: bool) -> None:
    """Let an execution that waits for an approval go on."""
    _report(scheduler.approve(execution, comment), as_json)


@click.command()
@click.argument("execution", metavar="ID", type=ExecutionId("approvals"))
@_comment_option
@scope_option
@json_option
def reject(scheduler: Scope, execution: int, comment: str, as_json: bool) -> None:
    """Skip an execution that waits for an approval."""
    _report(scheduler.reject(execution, comment), as_json)


def _report(execution: ExecutionView, as_json: bool) -> None:
    if as_json:
        print_json(execution)
    elif given := execution.wait and execution.wait.approval:
        when = f"{local_time(given.at):%Y-%m-%d %H:%M:%S %Z}"
        say(f"Execution {execution.id} of {execution.job} was {given.decision} by {given.by} at {when}.")

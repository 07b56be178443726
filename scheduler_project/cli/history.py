"""What happened: `history`, `logs`, `steps` and `dead-letters`."""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime, time, timedelta

import click

from scheduler_project import terminal
from scheduler_project.cli.caller import aware, local_time
from scheduler_project.cli.options import ExecutionId, Instant, Listing, json_option
from scheduler_project.cli.output import counted, inert, print_json, print_table, remark, say
from scheduler_project.cli.scope import Scope, print_listing, scope_option
from scheduler_project.facade.execution_views import ExecutionView, StepView
from scheduler_project.facade.history import statuses_named
from triggers.schedules import format_duration

job_argument = click.argument("job", required=False)
ids_argument = click.argument(
    "ids", metavar="ID...", type=ExecutionId("dead-letters"), nargs=-1, required=True
)
limit_option = click.option(
    "--limit", type=click.IntRange(min=1), default=50, show_default=True, help="How many to list."
)


@click.command()
@job_argument
@limit_option
@click.option("--status", multiple=True, help="Only this status, such as FAIL. May be repeated.")
@click.option("--executor", metavar="NAME", help="Only what went to this executor.")
@click.option("--since", type=Instant(), help="Only what was prepared from this time on.")
@click.option("--until", type=Instant(time.max), help="Only what was prepared up to this time.")
@click.option(
    "--scheduled-since", type=Instant(), help="Only slots from this time on, as the list shows them."
)
@click.option("--scheduled-until", type=Instant(time.max), help="Only slots up to this time.")
@scope_option
@json_option
def history(
    scheduler: Scope,
    job: str | None,
    limit: int,
    status: Sequence[str],
    executor: str | None,
    since: datetime | None,
    until: datetime | None,
    scheduled_since: datetime | None,
    scheduled_until: datetime | None,
    as_json: bool,
) -> None:
    """List the executions of JOB, of JOB/STEP, or of every job, newest first."""
    executions = scheduler.history(
        job,
        limit=limit,
        status=statuses_named(",".join(status).split(",")),
        executor=executor,
        since=since and aware(since),
        until=until and aware(until),
        scheduled_since=scheduled_since and aware(scheduled_since),
        scheduled_until=scheduled_until and aware(scheduled_until),
    )
    _print_executions(scheduler, executions, as_json, "There are no such executions.")


@click.command()
@click.argument("execution", metavar="ID", type=ExecutionId())
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the execution ends.")
@scope_option
def logs(scheduler: Scope, execution: int, follow: bool) -> None:
    """Print the output of an execution."""
    if follow:
        print_output(scheduler.follow(execution))
    elif sys.stdout.isatty():
        _print_as_it_ended_up(scheduler.logs(execution))
    else:
        print_output([scheduler.logs(execution)])


@click.command()
@click.argument("execution", metavar="ID", type=ExecutionId())
@scope_option
@json_option
def steps(scheduler: Scope, execution: int, as_json: bool) -> None:
    """List the steps of a run, each with its last attempt."""
    found = scheduler.steps(execution)
    if as_json:
        print_json(found)
    else:
        columns = ("step", "after", "id", "status", "duration", "executor", "attempt", "reason")
        print_table(columns, map(_step_row, found), "That execution has begun no steps.")


@click.group("dead-letters", cls=Listing)
def dead_letters() -> None:
    """Work that failed for good, until someone replays or dismisses it."""


@dead_letters.command("list")
@job_argument
@limit_option
@scope_option
@json_option
def list_dead_letters(scheduler: Scope, job: str | None, limit: int, as_json: bool) -> None:
    """List the dead letters of JOB, or of every job."""
    letters = scheduler.dead_letters(job, limit=limit)
    _print_executions(scheduler, letters, as_json, "There are no dead letters.")


@dead_letters.command()
@click.argument("ids", metavar="[ID]...", type=ExecutionId("dead-letters"), nargs=-1)
@click.option("--status", multiple=True, help="All with this status, such as NO_JOBINFO. May be repeated.")
@click.option("--job", metavar="JOB", help="All of this job.")
@click.option("--all", "everything", is_flag=True, help="All that the company has.")
@scope_option
def replay(
    scheduler: Scope, ids: Sequence[int], status: Sequence[str], job: str | None, everything: bool
) -> None:
    """Run each one's slot again, as a further attempt. Name them by ID, or by the options."""
    statuses = statuses_named(",".join(status).split(","))
    if bool(ids) == bool(statuses or job or everything):
        raise click.UsageError("Give either IDs, or --status, --job or --all.")
    if not ids:
        done = scheduler.replay_dead_letters(job, status=statuses)
        say(f"Replayed {counted(done.replayed, 'dead letter')}.")
        if done.passed_over:
            remark(f"Passed over {done.passed_over:,} that cannot run again, as when the job was deleted.")
        return
    for one in scheduler.replay(*ids):
        say(f"Execution {one.id} of {one.job} replays {one.previous}, as attempt {one.attempt}.")


@dead_letters.command()
@ids_argument
@scope_option
def dismiss(scheduler: Scope, ids: Sequence[int]) -> None:
    """Take them off the list. They stay in history."""
    say(f"Dismissed {counted(scheduler.dismiss(*ids), 'dead letter')}.")


def print_output(pieces: Iterable[str]) -> None:
    """Live output. A pipe gets it as it is, and a terminal only what colours it or moves within it."""
    if not sys.stdout.isatty():
        for piece in pieces:
            click.echo(piece.encode(), nl=False)
        return
    live = terminal.LiveFilter()
    try:
        for piece in pieces:
            parts = (one if isinstance(one, str) else inert(one.text, lines=True) for one in live.feed(piece))
            click.echo("".join(parts).encode(), nl=False)
    finally:
        click.echo(live.end().encode(), nl=False)


def _step_row(step: StepView) -> Sequence[object]:
    if (one := step.execution) is None:
        return step.name, step.after, None, None, None, None, None, "Its turn has not come."
    reason = f"Kept from execution {one.parent}." if step.kept else one.reason
    return (
        step.name,
        step.after,
        one.id,
        one.status,
        _duration(one.duration),
        one.executor,
        one.attempt,
        reason,
    )


def _print_as_it_ended_up(output: str) -> None:
    spans = terminal.rendered(output)
    click.echo("".join(style.render(inert(text, lines=True)) for text, style in spans).encode(), nl=False)


def _print_executions(scope: Scope, views: Sequence[ExecutionView], as_json: bool, when_empty: str) -> None:
    columns = ("id", "job", "status", "scheduled", "duration", "executor", "tag", "attempt", "reason")
    print_listing(scope, views, as_json, columns, _row, when_empty)


def _row(one: ExecutionView) -> Sequence[object]:
    scheduled, duration = local_time(one.scheduled_at), _duration(one.duration)
    return one.id, one.job, one.status, scheduled, duration, one.executor, one.tag, one.attempt, one.reason


def _duration(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return f"{seconds:.2f}s" if seconds < 60 else format_duration(timedelta(seconds=round(seconds)))

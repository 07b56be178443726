"""Starting and stopping executions: `run`, `stop` and `backfill`."""

import json
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from typing import NoReturn

import click

from executors.clock import database_now
from orchestration.scheduling.backfill import USUAL_LIMIT
from orchestration.states import Cause, Status
from scheduler_project.cli.caller import aware, company_option, local_scheduler, local_time
from scheduler_project.cli.history import print_output
from scheduler_project.cli.options import ExecutionId, Instant, json_option
from scheduler_project.cli.output import counted, inert, print_json, print_table, remark, say
from scheduler_project.cli.scope import Scope, counted_companies, scope_option, some, tell_passed_over
from scheduler_project.facade import Scheduler
from scheduler_project.facade.all_companies.actions import Done
from scheduler_project.facade.backfill import BackfillSlot
from scheduler_project.facade.execution_views import ExecutionView
from triggers.schedules import format_duration
from triggers.specs.surprises import number_surprise


def _params(ctx: click.Context, option: click.Parameter, pairs: Sequence[str]) -> dict[str, object]:
    params = {}
    for pair in pairs:
        key, equals, typed = pair.partition("=")
        if not equals or not key.strip():
            raise click.BadParameter("Write it as KEY=VALUE, as in region=south.")
        try:
            params[key.strip()] = json.loads(typed, parse_constant=_not_json)
        except (ValueError, RecursionError):
            params[key.strip()] = typed
        number = params[key.strip()]
        if isinstance(number, float) and (why := number_surprise(typed.strip(), number)):
            remark(f"Warning: {why} In a shell: --param '{key.strip()}=\"{typed.strip()}\"'")
    return params


def _not_json(word: str) -> NoReturn:
    raise ValueError(word)


def _with_offset(ctx: click.Context, option: click.Parameter, at: datetime | None) -> datetime | None:
    if at and at.utcoffset() is None:
        raise click.BadParameter(f"Add an offset, as in {(local_time(aware(at)) or at).isoformat()}.")
    return at


@click.command()
@click.argument("job")
@click.option(
    "--at",
    type=Instant(suggest_offset=True),
    callback=_with_offset,
    help="Run it once at this time, given with an offset.",
)
@click.option("--key", help="Replace the one-off run of this key that has not begun. See `cancel`.")
@click.option("--wait", is_flag=True, help="Show its output until it ends. Exit 0 only on SUCCESS.")
@click.option(
    "--param",
    "params",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_params,
    help="A parameter for this run. VALUE is JSON if it reads as JSON, or else text. May be repeated.",
)
@click.option(
    "--data",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_params,
    help="As --param, but never read as a reference to a secret.",
)
@scope_option
@json_option
def run(
    scheduler: Scope,
    job: str,
    at: datetime | None,
    key: str | None,
    wait: bool,
    params: dict[str, object],
    data: dict[str, object],
    as_json: bool,
) -> None:
    """Run JOB now, through its gates, even if it is paused.

    With --at or --key, or if JOB is a handler with no saved job, it is a one-off run, which a pause holds.
    """
    has_passed = at and at < database_now()
    execution = scheduler.run(job, params, at=at, key=key, data=data)
    if at and has_passed:
        remark(f"Warning: {at.isoformat()} has passed, so it is due now.")
    if isinstance(execution, Done):
        for slug in execution.results:
            _warn_about(params, slug, f"{slug}: ")
        _report_runs(scheduler, execution, wait, as_json)
        return
    _warn_about(params, execution.company)
    if not as_json:
        (remark if wait else say)(_standing(execution))
    if wait:
        execution = scheduler.wait(execution.id) if as_json else _follow(scheduler, execution)
    if as_json:
        print_json(execution)
    elif wait and execution.has_steps:
        for step in scheduler.steps(execution.id):
            if one := step.execution:
                remark(f"  {step.name}: {one.status}. {'Kept.' if step.kept else one.reason}")
    if wait and execution.status != Status.SUCCESS:
        raise click.ClickException(inert(_standing(execution)))
    if wait and not as_json:
        remark(_standing(execution))


@click.command()
@click.argument("execution", metavar="ID", type=ExecutionId())
@scope_option
def stop(scheduler: Scope, execution: int) -> None:
    """Interrupt a running execution, or skip one that is waiting."""
    stopped = scheduler.stop(execution)
    say(f"Stopping execution {stopped.id} of {stopped.job}." if stopped.live else _standing(stopped))


@click.command()
@click.argument("job")
@click.option("--from", "start", type=Instant(), required=True, help="The first time, included.")
@click.option("--to", "end", type=Instant(time(23, 59, 59)), required=True, help="The last time, included.")
@click.option("--dry-run", is_flag=True, help="List the slots, and run nothing.")
@click.option("--limit", default=USUAL_LIMIT, show_default=True, help="Refuse a range with more slots.")
@click.option("--only-missing", is_flag=True, help="Leave out the slots that succeeded.")
@company_option
@json_option
def backfill(
    scheduler: Scheduler,
    job: str,
    start: datetime,
    end: datetime,
    dry_run: bool,
    limit: int,
    only_missing: bool,
    as_json: bool,
) -> None:
    """Run JOB for each past slot in a range, oldest first. A time with no offset is in the trigger's zone."""
    slots = scheduler.backfill(job, start, end, limit=limit, only_missing=only_missing, dry_run=dry_run)
    if as_json:
        print_json(slots)
        return
    print_table(
        ("slot", "trigger", "last", "runs", "execution"),
        ((local_time(s.scheduled_at), s.trigger, s.last_status, _runs(s), s.execution) for s in slots),
        "That range has no slots.",
    )
    if slots:
        count = counted(sum(slot.will_run for slot in slots), "slot")
        deadline = next((slot.start_deadline for slot in slots if slot.start_deadline), None)
        verb = "be queued" if deadline else "run"
        remark(f"Dry run: {count} would {verb}." if dry_run else f"{count} will {verb}.")
        if deadline:
            doomed = sum(slot.likely_skipped for slot in slots)
            remark(
                f"Warning: those that have not started within {format_duration(timedelta(seconds=deadline))},"
                " the job's start deadline, are skipped"
                + (f": about {doomed:,}, at its usual duration." if doomed else ".")
                + " Backfill again with --only-missing, or raise the deadline first."
            )


def _warn_about(params: dict[str, object], company: str, label: str = "") -> None:
    for warning in local_scheduler(company).param_warnings(params) if params else ():
        remark(f"Warning: {label}{warning}")


def _runs(slot: BackfillSlot) -> str:
    if slot.start_deadline:
        return "unlikely" if slot.likely_skipped else "if in time"
    return "yes" if slot.will_run else "no"


def _report_runs(scheduler: Scope, done: Done[ExecutionView], wait: bool, as_json: bool) -> None:
    """A line for each company. Their output would be mixed up, so it is not shown."""
    tell_passed_over(done)
    executions = []
    for started in done.results.values():
        executions.append(one := scheduler.wait(started.id) if wait else started)
        if not as_json:
            say(f"{one.company}: {_standing(one)}")
    if as_json:
        print_json(executions)
    if wait and (failed := [one.company for one in executions if one.status != Status.SUCCESS]):
        raise click.ClickException(f"It did not succeed in {counted_companies(failed)}: {some(failed)}.")


def _follow(scheduler: Scope, execution: ExecutionView) -> ExecutionView:
    """Prints the output of this attempt and of its retries, and returns the last."""
    while True:
        print_output(scheduler.follow(execution.id, on_wait=lambda one: remark(_standing(one))))
        attempts = scheduler.attempts(execution.id)
        retry = next((one for one in attempts if one.previous == execution.id), None)
        ended = next(one for one in attempts if one.id == execution.id)
        if retry is None or retry.cause not in (Cause.RETRY, Cause.RERUN):
            return ended
        remark(f"{_standing(ended)} Attempt {retry.attempt} follows, as execution {retry.id}.")
        execution = retry


def _standing(execution: ExecutionView) -> str:
    return f"Execution {execution.id} of {execution.job}: {execution.status}. {execution.reason}"

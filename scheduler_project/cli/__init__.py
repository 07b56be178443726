"""The `agenda` command. A command's module is imported only when that command is asked for."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import click

from scheduler_project.processes.garbage_collection import without_collecting
from scheduler_project.processes.supervision import reporting_failure


class Entry(NamedTuple):
    """Where a command lives: a module of this package that holds a click command of the same name."""

    module: str
    summary: str
    # Django is set up before the module is imported, so the module may import models.
    needs_django: bool = True
    # It starts executions, so a trace begins in it.
    traced: bool = False
    # It never imports `job_modules`, which may use any app, so it starts without those that it does not need.
    lean: bool = False


COMMANDS = {
    "up": Entry("roles", "Migrate, then run the web server, the worker and Beat.", needs_django=False),
    "reload": Entry("roles", "Take up new code and settings, and lose no run.", needs_django=False),
    "web": Entry("roles", "Run the web server alone.", needs_django=False),
    "worker": Entry("roles", "Run this server's executor alone.", needs_django=False),
    "beat": Entry("roles", "Run Beat alone: it fires the triggers.", needs_django=False),
    "migrate": Entry("roles", "Bring the database up to date, and make the first admin.", needs_django=False),
    "manage": Entry("roles", "Run one of Django's management commands.", needs_django=False),
    "apply": Entry("job_files", "Make the jobs what a file says."),
    "check": Entry("review", "Say what is wrong with a job file, with no database.", needs_django=False),
    "schema": Entry("review", "Print the job file's JSON Schema, for editors.", needs_django=False),
    "export": Entry("job_files", "Print the jobs as a file."),
    "import": Entry("imports", "Make jobs of a crontab, a Quartz file or django-celery-beat's rows."),
    "jobs": Entry("jobs", "List the jobs.", lean=True),
    "history": Entry("history", "List what ran, newest first.", lean=True),
    "run": Entry("runs", "Run a job now, or once at a given time.", traced=True),
    "one-offs": Entry("one_offs", "List the one-off runs that are to come."),
    "cancel": Entry("one_offs", "Skip a one-off run, by its key."),
    "stop": Entry("runs", "Stop an execution.", lean=True),
    "approvals": Entry("approvals", "List what waits for an approval.", lean=True),
    "approve": Entry("approvals", "Let an execution that waits for an approval go on."),
    "reject": Entry("approvals", "Skip an execution that waits for an approval."),
    "logs": Entry("history", "Print an execution's output.", lean=True),
    "steps": Entry("history", "List the steps of a run.", lean=True),
    "pause": Entry("jobs", "Stop a job from firing, and hold what it has waiting.", lean=True),
    "resume": Entry("jobs", "Let a job fire again.", lean=True),
    "hold": Entry("holds", "Keep all of a company's work from starting, or end that.", lean=True),
    "delete": Entry("jobs", "Delete a job."),
    "versions": Entry("audit", "List a job's versions, or restore one."),
    "audit": Entry("audit", "List who changed what.", lean=True),
    "next": Entry("cron", "List the next times of a cron expression.", needs_django=False),
    "upcoming": Entry("jobs", "List the next runs of a job.", lean=True),
    "semaphores": Entry("jobs", "List the semaphores and their holders.", lean=True),
    "backfill": Entry("runs", "Run a job for its past slots.", traced=True),
    "dead-letters": Entry("history", "List, replay or dismiss what failed for good.", traced=True),
    "executors": Entry("cluster", "List the executors.", lean=True),
    "explain": Entry("cluster", "Say where a job would run, and why."),
    "maintenance": Entry("cluster", "Take an executor out of service, or put it back."),
    "retire": Entry("cluster", "Hand an executor's tags and roles to another, and remove it."),
    "primary": Entry("cluster", "Choose a company's primary."),
    "forecast": Entry("forecast", "Show the load to come on each executor and semaphore."),
    "alerts": Entry("alerts", "List the alert rules and their deliveries, or send a test."),
    "members": Entry("members", "List, give or take the roles of accounts and groups."),
    "sign-in-link": Entry("members", "Print a link that signs an account in, without a password."),
    "silence": Entry("silences", "Mute alerts for a time, or end that."),
    "tokens": Entry("tokens", "List, make or revoke tokens for the REST API.", lean=True),
    "secrets": Entry("tenancy", "List, set or delete secrets, or end a change of key.", lean=True),
    "companies": Entry("tenancy", "List, add or delete companies.", lean=True),
}

# The parts of the engine that a command can reach, and that log what they do.
_ENGINE_LOGS = (
    "executors.primaries",
    "orchestration.housekeeping.company_removal",
    "orchestration.runtime.instrumentation",
)


class Agenda(click.Group):
    _has_loaded = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _config_first(args))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.summary) for name, entry in COMMANDS.items()])

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[str, click.Command, list[str]]:
        name, *rest = args
        if name not in COMMANDS:
            nearest = get_close_matches(name.lower(), COMMANDS, n=1)
            ctx.fail(f"No such command {name!r}." + (f" Did you mean {nearest[0]!r}?" if nearest else ""))
        entry = COMMANDS[name]
        # Only once: a process that runs many commands would keep the garbage of each.
        with nullcontext() if self._has_loaded else without_collecting():
            self._has_loaded = True
            return name, self._load(ctx, name, entry, rest), rest

    def _load(self, ctx: click.Context, name: str, entry: Entry, rest: list[str]) -> click.Command:
        if entry.needs_django:
            from scheduler_project.processes import startup

            ctx.with_resource(
                startup.throwaway_settings() if "--help" in rest else startup.existing_installation()
            )
            startup.start_django(lean=entry.lean)
            ctx.with_resource(_without_the_engines_log())
        if entry.traced:
            from scheduler_project.monitoring import telemetry

            telemetry.start("agenda")
        members = vars(import_module(f"{__name__}.{entry.module}")).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == name)

    @reporting_failure()
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            # Imported late: it loads Django's and Celery's exceptions, which most runs never need.
            from scheduler_project.cli.failures import failure_for

            if failure := failure_for(error):
                raise failure from None
            raise


@contextmanager
def _without_the_engines_log() -> Iterator[None]:
    """A command says what it did in its own words."""
    logs = list(map(logging.getLogger, _ENGINE_LOGS))
    for log in logs:
        log.disabled = True
    try:
        yield
    finally:
        for log in logs:
            log.disabled = False


def _config_first(args: list[str]) -> list[str]:
    """Moves `--config` before the command, since the command's module may need the settings to load."""
    for index, word in enumerate(args[: args.index("--") if "--" in args else None]):
        if word.partition("=")[0] == "--config":
            end = index + (1 if "=" in word else 2)
            return [word] if end > len(args) else [*args[index:end], *args[:index], *args[end:]]
    return args


def _use_config(ctx: click.Context, parameter: click.Parameter, path: str | None) -> None:
    if path:
        # Child processes find it there too. Links stay in it, since a deploy may turn one before a reload.
        os.environ["AGENDA_CONFIG"] = str(Path(path).absolute())


@click.group("agenda", cls=Agenda, context_settings={"max_content_width": 110})
@click.option(
    "--config",
    type=click.Path(),
    metavar="FILE",
    expose_value=False,
    callback=_use_config,
    help="The settings file. Default: AGENDA_CONFIG, or config.ini in this folder.",
)
@click.version_option(package_name="agenda-scheduler", message="agenda %(version)s")
def main() -> None:
    """Agenda, a highly available job scheduler. Start with `agenda up`."""

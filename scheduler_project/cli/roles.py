"""The commands that run Agenda's processes.

Each imports what it runs only once the settings are checked: those modules need Django, and
prometheus_client must not be imported before the role has its metrics folder. `up` never loads them.
"""

import signal
import sys
from importlib import import_module
from typing import TYPE_CHECKING

import click

from scheduler_project.processes.garbage_collection import without_collecting
from scheduler_project.processes.listening import WEB_SETTING, listen
from scheduler_project.processes.log_relay import relay_output
from scheduler_project.processes.supervision import supervision

if TYPE_CHECKING:
    from scheduler_project.processes.migration import Admin


@click.command()
@click.option("--no-web", is_flag=True, help="Only the worker and Beat, when the web server runs elsewhere.")
def up(no_web: bool) -> None:
    """Migrate, then run the web server, the worker and Beat, and restart one that dies.

    Ctrl-C or SIGTERM drains: running jobs get time to finish. A second one stops at once.
    SIGHUP reloads, as `agenda reload` does. In a terminal it drains.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # A container's first process has no default.
    relay_output()
    from scheduler_project.processes.supervisor import Supervisor

    Supervisor(["worker", "beat"] if no_web else ["worker", "beat", "web"]).run()


@click.command()
def reload() -> None:
    """Have the `agenda up` of this home take up new code and settings.

    A new worker takes the new work, while the old one finishes its runs. If the new code does not start,
    the old goes on, and this fails with the cause. The server reads the settings file that it was started
    with, so --config only says which home is meant.
    """
    from scheduler_project.config import ConfigError
    from scheduler_project.processes.control import ask_for_reloads
    from scheduler_project.processes.startup import find_home

    try:
        home = find_home()
    except ConfigError as error:
        raise click.ClickException(f"{error}\nNothing was reloaded.") from None
    if not (answers := ask_for_reloads(home)):
        raise click.ClickException(
            f"No `agenda up` is running with the home {home}, or it is still migrating. "
            "Give this command the same settings as that one."
        )
    if failures := [failure for failure in answers if failure]:
        raise click.ClickException("\n".join(failures))
    click.echo("Reloaded. Runs that had begun finish on the earlier code.")


@click.command()
def web() -> None:
    """Run the web server: the screens, the API and the health routes."""
    from health.metrics_folder import share_metrics
    from scheduler_project.processes.startup import load_settings, start_django

    config = load_settings()
    relay_output()
    listener = listen(config.host, config.port, WEB_SETTING)
    share_metrics(config.home / "metrics" / supervision().own_name(f"web-{config.port}"))
    with without_collecting():
        start_django(screens=True)
        from scheduler_project.processes.preparation import check_secret_key
        from scheduler_project.processes.web import serve

    check_secret_key()
    serve(listener, config)


@click.command()
def worker() -> None:
    """Run this server's executor: a Celery worker that runs the jobs."""
    with without_collecting():
        from scheduler_project.processes.startup import load_settings

        load_settings()
        from celery.bin.celery import celery

        import scheduler_project.celery  # noqa: F401  Celery would import it with the working folder first.

    # Not `app.worker_main`, which drops the exit status.
    options = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    options += ["--hostname", f"{supervision().own_name('celery')}@%h"]
    celery.main(["--app", "scheduler_project.celery:app", "--quiet", "worker", *options])


@click.command()
def beat() -> None:
    """Run Celery Beat, which fires the triggers. Any number may run at once."""
    with without_collecting():
        from scheduler_project.processes.startup import load_settings, start_django

        load_settings()
        from scheduler_project.celery import app
        from scheduler_project.processes.preparation import check_secret_key

        start_django()
    check_secret_key()
    # Celery imports the scheduler under a SIGTERM handler that needs it, so a stop just then would crash.
    import_module(app.conf.beat_scheduler.partition(":")[0])
    app.Beat(quiet=True).run()  # Celery's command line would load an interactive shell's libraries, 7 MB.


@click.command()
def migrate() -> None:
    """Bring the database up to date, and make the first admin. Servers may run this at the same time."""
    with without_collecting():
        from scheduler_project.processes.startup import start_django

        start_django(screens=True)
        from scheduler_project.processes.migration import migrate_database

    applied = migrate_database(show_admin)
    click.echo(f"Migrations applied: {applied}." if applied else "The database is up to date.")


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(arguments: tuple[str, ...]) -> None:
    """Run one of Django's management commands, as manage.py does in a checkout."""
    from scheduler_project.processes.startup import load_settings

    load_settings()
    from django.core.management import execute_from_command_line

    execute_from_command_line(["agenda manage", *arguments])


def show_admin(admin: "Admin") -> None:
    from scheduler_project.processes.startup import load_settings

    click.echo(
        "\nThe first admin, shown this once:\n"
        f"  User:     {admin.username}\n"
        f"  Password: {admin.password}\n"
        f"To set another: agenda manage changepassword {admin.username}\n"
    )
    if not load_settings().password_login:
        click.echo(f"While password_login is off, sign in with: agenda sign-in-link {admin.username}\n")

"""What `agenda up` does before it starts the roles: checks the ports and the job modules, and migrates.

This needs all of Django, so it has a process of its own, which ends. The supervisor stays small.
"""

import json
import os
import signal
import sys

import click

from scheduler_project.cli.failures import failure_for
from scheduler_project.cli.roles import show_admin
from scheduler_project.config.hosts import browser_url
from scheduler_project.processes.listening import listen
from scheduler_project.processes.startup import start_django
from scheduler_project.processes.supervisor import SupervisorSettings, longest_stop


def prepare(*, web: bool) -> SupervisorSettings:
    config = start_django(screens=True)
    from scheduler_project.processes.migration import migrate_when_reachable
    from scheduler_project.processes.preparation import check_secret_key, refusing_cleanly
    from triggers.handlers import import_job_modules

    # Better now than after the other roles have started, and have to drain.
    with listen(config.host, config.health_port, "health_port (HEALTH_PORT)"):
        if web:
            listen(config.host, config.port, "server_address (SERVER_ADDRESS)").close()
    migrate_when_reachable(show_admin)
    check_secret_key()
    with refusing_cleanly():  # Or each role would give the same message.
        import_job_modules()
    return SupervisorSettings(
        browser_url(config), config.log_level, config.log_format, longest_stop(config), config.stop_grace
    )


@click.command()
@click.argument("descriptor", type=int)
@click.option("--no-web", is_flag=True)
def main(descriptor: int, no_web: bool) -> None:
    """Writes the supervisor's settings to that file descriptor, as JSON."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    os.set_inheritable(descriptor, False)
    try:
        settings = prepare(web=not no_web)
    except Exception as error:
        if failure := failure_for(error):
            raise failure from None
        raise
    os.write(descriptor, json.dumps(settings).encode())
    # Not a normal exit, which would wait for any thread that a job module has started.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    main()

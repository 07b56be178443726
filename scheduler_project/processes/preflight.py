"""What `agenda up` does before a start or a reload: checks the ports and the job modules, and migrates.

This needs all of Django, so it has a process of its own, which ends. The supervisor stays small.
"""

import os
import signal
import sys
from hashlib import sha256
from typing import Any

import click

from scheduler_project.cli.failures import failure_for
from scheduler_project.cli.roles import show_admin
from scheduler_project.config import Config, ConfigError
from scheduler_project.processes import link
from scheduler_project.processes.garbage_collection import without_collecting
from scheduler_project.processes.listening import HEALTH_SETTING, WEB_SETTING, check_ports
from scheduler_project.processes.startup import start_django
from scheduler_project.processes.supervision import reporting_failure, supervision
from scheduler_project.processes.supervisor import SupervisorSettings, longest_stop


def prepare(*, web: bool) -> None:
    with without_collecting():
        config, own = start_django(screens=True), supervision()
        from scheduler_project.processes.migration import migrate_database, migrate_when_reachable
        from scheduler_project.processes.preparation import check_secret_key, refusing_cleanly
        from triggers.handlers import import_job_modules

    settings = _for_the_supervisor(config)
    if own.settings_in_use:
        _refuse_another_identity(own.settings_in_use, settings)
        # An outage of the broker in use is no reason to hold up a deploy.
        if own.settings_in_use.get("broker_digest", "") not in ("", settings["broker_digest"]):
            _check_new_broker(config)
    # Better now than after the other roles have started, and have to drain.
    check_ports(
        config.host, {HEALTH_SETTING: config.health_port, **({WEB_SETTING: config.port} if web else {})}
    )
    own.report(link.MIGRATING)
    if own.settings_in_use:  # Somebody is waiting for the answer.
        migrate_database(show_admin)
    else:
        migrate_when_reachable(show_admin)
    own.report(link.MIGRATED)
    check_secret_key()
    with refusing_cleanly():  # Or each role would give the same message.
        import_job_modules()
    own.report(link.CHECKED, **settings)


def _for_the_supervisor(config: Config) -> dict[str, Any]:
    return SupervisorSettings(
        config.browser_url,
        config.log_level,
        config.log_format,
        longest_stop(config),
        config.stop_grace,
        str(config.home.resolve()),
        str(config.executor_uuid),
        sha256(config.broker_url.encode()).hexdigest(),  # It may hold a password.
    )._asdict()


def _refuse_another_identity(in_use: dict[str, Any], new: dict[str, Any]) -> None:
    for name in ("home", "executor_uuid"):
        if new[name] != in_use[name]:
            raise ConfigError(
                f"A reload cannot change {name} from {in_use[name]} to {new[name]}. "
                "Set it back, or restart Agenda."
            )


def _check_new_broker(config: Config) -> None:
    from health.checking import run_probes
    from scheduler_project.attachment import sending_app
    from scheduler_project.monitoring.broker import broker_probe

    [outcome] = run_probes([broker_probe(config.broker_url, sending_app())]).values()
    if outcome.check.failing:
        raise ConfigError(f"The new broker_url does not work: {outcome.check.error}")


@click.command()
@click.option("--no-web", is_flag=True)
@reporting_failure()
def main(no_web: bool) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        prepare(web=not no_web)
    except Exception as error:
        if failure := failure_for(error):
            raise failure from None
        raise
    # Not a normal exit, which would wait for any thread that a job module has started.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    main()

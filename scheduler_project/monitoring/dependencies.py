"""The probes of the database, the broker, and whatever the deployment adds."""

from collections.abc import Callable, Set
from dataclasses import replace

from django.db import connections

from health.dependencies import dependency_name, probe_for_url
from health.probes import Check, Probe, registered_probes
from orchestration.metrics.reading import PROBES
from orchestration.runtime.forks import no_fork
from scheduler_project.attachment import sending_app
from scheduler_project.config import Config, ConfigError
from scheduler_project.config.database import url_to_probe
from scheduler_project.monitoring.broker import broker_probe


def own_probes(config: Config) -> list[Probe]:
    """The database's, then the broker's."""
    url = url_to_probe(config)
    database = probe_for_url(dependency_name(url), url)
    broker = broker_probe(config.broker_url, sending_app())
    guard = no_fork() if database.name == "sqlite" else PROBES.held()
    return [replace(database, run=guard(database.run)), broker]


def added_probes(config: Config, *, taken: Set[str]) -> Callable[[], list[Probe]]:
    """Those of `[probes]`, and those that code has registered by the time of each call."""
    names = {*config.probes, *(probe.name for probe in registered_probes())}
    if clash := names & {*taken, "draining", "executor"}:
        raise ConfigError(f"The probe {min(clash)} has the name of one of Agenda's own. Choose another.")
    by_url = [_configured_probe(name, url) for name, url in config.probes.items()]
    return lambda: [*by_url, *map(_closing_connections, registered_probes())]


def _configured_probe(name: str, url: str) -> Probe:
    try:
        return probe_for_url(name, url)
    except ValueError as error:
        raise ConfigError(f"The probe {name} is wrong: {error}.") from None


def _closing_connections(probe: Probe) -> Probe:
    """Each call has a new thread, so one that uses Django's ORM would leave a connection behind."""

    def run() -> Check | None:
        try:
            return probe.run()
        finally:
            connections.close_all()

    return replace(probe, run=run)

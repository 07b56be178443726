"""What Agenda's processes probe, and how they report it."""

from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version

from django.conf import settings

from health.dependencies import dependency_name, probe_for_url
from health.endpoints import Health
from health.probes import Check, Probe, registered_probes
from orchestration.forks import no_fork
from scheduler_project.config import Config, ConfigError


def web_health(draining: Callable[[], bool]) -> Health:
    config = settings.AGENDA
    configured = configured_probes(config)
    return Health(
        lambda: [*configured, *registered_probes()],
        version=version("agenda-scheduler"),
        deployment_mode=config.deployment_mode,
        draining=draining,
        serves_version=True,
    )


def worker_health(*, ready: Callable[[], bool], draining: Callable[[], bool]) -> Health:
    config = settings.AGENDA
    configured = [
        _outside_forks(probe) if probe.name == "sqlite" else probe for probe in configured_probes(config)
    ]
    starting = Probe(
        "executor", lambda: Check("down", reason="not yet registered, synced and in the election")
    )
    return Health(
        lambda: [*configured, *registered_probes(), *([] if ready() else [starting])],
        version=version("agenda-scheduler"),
        deployment_mode=config.deployment_mode,
        draining=draining,
    )


def _outside_forks(probe: Probe) -> Probe:
    return replace(probe, run=no_fork()(probe.run))


def configured_probes(config: Config) -> list[Probe]:
    """The database, the broker, and what `[probes]` adds."""
    own = {dependency_name(url): url for url in (config.database_url, config.broker_url)}
    if clash := own.keys() & config.probes.keys():
        raise ConfigError(f"The probe {min(clash)} has the name of one of Agenda's own. Choose another.")
    return [probe_for_url(name, url) for name, url in (own | config.probes).items()]

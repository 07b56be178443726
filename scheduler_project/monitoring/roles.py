"""The health routes of the web server and of a worker, and their telemetry."""

from collections.abc import Callable, Sequence
from importlib.metadata import version

from django.conf import settings
from prometheus_client.registry import Collector

from health.endpoints import Health
from orchestration.metrics.gauges import BacklogGauges, ClusterGauges
from orchestration.metrics.last_success import LastSuccessGauges
from scheduler_project.monitoring import telemetry
from scheduler_project.monitoring.dependencies import added_probes, own_probes
from scheduler_project.monitoring.tenants import BreakerGauge, Tenants
from triggers.handlers import import_job_modules


def monitor_web(draining: Callable[[], bool]) -> Health:
    """Call it before Django builds its WSGI application, and before any fork."""
    import_job_modules()  # They may register probes.
    return _monitor("agenda", draining=draining, serves_version=True)


def monitor_worker(
    meter: Collector,
    *,
    started: Callable[[], bool],
    draining: Callable[[], bool],
    stall: Callable[[], str | None],
) -> Health:
    return _monitor("agenda-worker", [meter], started=started, draining=draining, stall=stall)


def _monitor(
    service: str,
    own_collectors: Sequence[Collector] = (),
    *,
    draining: Callable[[], bool],
    started: Callable[[], bool] = lambda: True,
    stall: Callable[[], str | None] = lambda: None,
    serves_version: bool = False,
) -> Health:
    config = settings.AGENDA
    own, tenancy = own_probes(config), None
    if config.multi_tenant_enabled:
        tenants = Tenants(*own)
        own, tenancy = tenants.global_probes(), tenants.tenancy()
    added = added_probes(config, taken={probe.name for probe in own})
    collectors: list[Collector] = [ClusterGauges(), BacklogGauges(), BreakerGauge(), *own_collectors]
    if config.last_success_series:
        collectors.append(LastSuccessGauges(config.last_success_series))
    telemetry.start(service, collectors)
    return Health(
        lambda: [*own, *added()],
        version=version("agenda-scheduler"),
        deployment_mode=config.deployment_mode,
        draining=draining,
        started=started,
        stall=stall,
        tenancy=tenancy,
        serves_version=serves_version,
        collectors=collectors,
    )

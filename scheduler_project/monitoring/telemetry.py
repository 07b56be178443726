"""Starts the export by OTLP if the settings ask for it. If not, OpenTelemetry is never imported."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

from django.conf import settings

from scheduler_project.config import ConfigError

if TYPE_CHECKING:
    from prometheus_client.registry import Collector


def start(service: str, collectors: "Sequence[Collector]" = ()) -> None:
    """A process without collectors sends only its traces: Beat and the command line have no metrics."""
    config = settings.AGENDA
    if not config.enable_telemetry:
        return
    from health.telemetry import start_telemetry

    try:
        start_telemetry(
            service,
            version("agenda-scheduler"),
            endpoint=config.otel_exporter_otlp_endpoint,
            service_name=config.otel_resource_service_name,
            service_version=config.otel_resource_service_version,
            environment=config.otel_resource_deployment_environment,
            library_name=config.otel_library_name,
            collectors=collectors,
            with_metrics=bool(collectors),
        )
    except ValueError as error:
        raise ConfigError(f"Cannot start telemetry: {error}.") from None


def flush() -> None:
    """Before a process ends without running its exit handlers. Waits a second at most."""
    if settings.AGENDA.enable_telemetry:
        from health import telemetry

        telemetry.flush()

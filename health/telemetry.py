"""Turns on the export of traces and metrics by OTLP over HTTP.

OpenTelemetry is slow to import, so load this module only when telemetry is enabled.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from django.conf import ENVIRONMENT_VARIABLE, settings
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.instrumentation.celery import CeleryInstrumentor
from opentelemetry.instrumentation.django import DjangoInstrumentor
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from prometheus_client.registry import Collector

from health import tracing
from health.otlp_metrics import MetricsBridge
from health.otlp_spans import OpenTelemetryTracer, RedactingExporter

FLUSH_TIMEOUT = 1.0


@dataclass(frozen=True)
class _Export:
    provider: TracerProvider
    spans: RedactingExporter
    metrics: MetricsBridge | None


_export: _Export | None = None


def start_telemetry(
    default_service_name: str,
    version: str,
    *,
    endpoint: str | None = None,
    service_name: str | None = None,
    service_version: str | None = None,
    environment: str | None = None,
    library_name: str | None = None,
    collectors: Sequence[Collector] = (),
    with_metrics: bool = True,
) -> None:
    """Start exporting; a setting that is left out is read from its `OTEL_` variable.

    Call it before Django builds its WSGI application. Forked children export their own spans, and a
    second call, there or here, does nothing.
    """
    global _export
    if _export:
        return
    endpoint = endpoint or _variable("OTEL_EXPORTER_OTLP_ENDPOINT")
    library_name = library_name or _variable("OTEL_LIBRARY_NAME") or "agenda"
    interval = _metrics_interval()
    # OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES come before our defaults, and after our own settings.
    attributes = {
        "service.name": default_service_name,
        "service.version": version,
        **OTELResourceDetector().detect().attributes,
    }
    if service_name := service_name or _variable("OTEL_RESOURCE_SERVICE_NAME"):
        attributes["service.name"] = service_name
    if service_version := service_version or _variable("OTEL_RESOURCE_SERVICE_VERSION"):
        attributes["service.version"] = service_version
    if environment := environment or _variable("OTEL_RESOURCE_DEPLOYMENT_ENVIRONMENT"):
        # The convention renamed this attribute, and back ends read one name or the other.
        attributes |= {"deployment.environment.name": environment, "deployment.environment": environment}
    resource = Resource.create(attributes)

    spans = RedactingExporter(_signal_url(endpoint, "traces"))
    # The SDK's own exit hook would wait for a dead collector.
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(spans))
    trace.set_tracer_provider(provider)  # So that spans opened by a job's own code join its trace.
    tracing.use_tracer(OpenTelemetryTracer(provider.get_tracer(library_name, version)))

    CeleryInstrumentor().instrument(tracer_provider=provider)  # type: ignore[no-untyped-call]
    # Without settings, the instrumentation would configure Django with empty ones.
    if settings.configured or ENVIRONMENT_VARIABLE in os.environ:
        DjangoInstrumentor().instrument(tracer_provider=provider)

    bridge = None
    if with_metrics:
        exporter = OTLPMetricExporter(_signal_url(endpoint, "metrics"))
        bridge = MetricsBridge(exporter, resource, library_name, collectors)
        bridge.start(interval)
    _export = _Export(provider, spans, bridge)
    atexit.register(flush)


def flush(timeout: float = FLUSH_TIMEOUT) -> None:
    """Send what is buffered, waiting `timeout` seconds at most, and hardly at all for a collector known dead.

    It runs at a normal exit. Call it in a process that ends by `os._exit`, as Celery's children do.
    """
    if _export is None:
        return
    give_up_at = time.monotonic() + (timeout / 10 if _export.spans.collector_is_down else timeout)
    # On threads, because the SDK ignores the timeout that it is given.
    sends: list[Callable[[], object]] = [_export.provider.force_flush]
    if _export.metrics:
        sends.append(partial(_export.metrics.export, with_collectors=False))
    senders = [threading.Thread(target=send, name="otlp-flush", daemon=True) for send in sends]
    try:
        for sender in senders:
            sender.start()
    except RuntimeError:  # Python 3.12 starts no thread once the interpreter is exiting.
        return
    for sender in senders:
        sender.join(give_up_at - time.monotonic())


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _metrics_interval() -> float:
    milliseconds = _variable("OTEL_METRIC_EXPORT_INTERVAL") or "15000"
    if not milliseconds.isdecimal() or int(milliseconds) == 0:
        raise ValueError(f"OTEL_METRIC_EXPORT_INTERVAL is a number of milliseconds, not {milliseconds!r}")
    return int(milliseconds) / 1000


def _signal_url(endpoint: str, signal: str) -> str | None:
    """None leaves it to the SDK, which reads the signal's own variable and has a default."""
    if not endpoint or _variable(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT"):
        return None
    return f"{'' if '://' in endpoint else 'http://'}{endpoint.rstrip('/')}/v1/{signal}"

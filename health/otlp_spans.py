"""The engine's tracer on OpenTelemetry, and the way out for every span, ours or a library's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util import types

from health.forking import in_forked_child
from health.redaction import redact
from health.tracing import Attributes, OpenSpan, Span

_W3C = TraceContextTextMapPropagator()


class OpenTelemetryTracer:
    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    @contextmanager
    def span(self, name: str, *, parent: str = "", attributes: Attributes | None = None) -> Iterator[Span]:
        under = _W3C.extract({"traceparent": parent}, context.get_current()) if parent else None
        with self._tracer.start_as_current_span(name, under, attributes=attributes) as span:
            yield _Span(span)

    def open_span(self, name: str, *, parent: str, attributes: Attributes) -> OpenSpan:
        under = _W3C.extract({"traceparent": parent}, context.Context())
        return _Span(self._tracer.start_span(name, under, attributes=attributes))


class _Span:
    def __init__(self, span: trace.Span) -> None:
        self._span = span

    @property
    def traceparent(self) -> str:
        headers: dict[str, str] = {}
        _W3C.inject(headers, trace.set_span_in_context(self._span))
        return headers.get("traceparent", "")

    def fail(self, message: str) -> None:
        self._span.set_status(trace.StatusCode.ERROR, message)

    def end(self, failure: str | None) -> None:
        if failure:
            self.fail(failure)
        self._span.end()


class RedactingExporter(SpanExporter):
    """Redacts on the exporting thread, where it costs a job nothing and no instrumentation can skip it."""

    def __init__(self, endpoint: str | None) -> None:
        self.collector_is_down = False
        self._endpoint = endpoint
        self._connect()
        in_forked_child(self._connect)  # Two processes must not write to one kept-alive connection.

    def _connect(self) -> None:
        self._exporter = OTLPSpanExporter(self._endpoint)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = self._exporter.export([_redacted(span) for span in spans])
        self.collector_is_down = result is not SpanExportResult.SUCCESS
        return result


def _redacted(span: ReadableSpan) -> ReadableSpan:
    return ReadableSpan(
        name=redact(span.name),
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=_redacted_attributes(span.attributes),
        events=[Event(redact(e.name), _redacted_attributes(e.attributes), e.timestamp) for e in span.events],
        links=[trace.Link(link.context, _redacted_attributes(link.attributes)) for link in span.links],
        kind=span.kind,
        status=trace.Status(span.status.status_code, _redacted_value(span.status.description)),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def _redacted_attributes(attributes: types.Attributes) -> types.Attributes:
    return {key: _redacted_value(value) for key, value in (attributes or {}).items()}


def _redacted_value(value: Any) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, tuple | list):
        return [_redacted_value(item) for item in value]
    if isinstance(value, Mapping):
        return _redacted_attributes(value)
    return value

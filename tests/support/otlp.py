"""A loopback OTLP/HTTP collector that decodes what it is sent."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status


@dataclass
class ReceivedSpan:
    name: str
    trace_id: str
    span_id: str
    parent_id: str
    attributes: dict
    failed: bool
    message: str
    scope: str
    resource: dict


@dataclass
class ReceivedMetric:
    name: str
    kind: str  # sum, gauge or histogram
    points: list  # (attributes, OTLP data point)
    resource: dict

    def point(self, **attributes):
        return next(point for its_attributes, point in self.points if its_attributes == attributes)


class OtlpReceiver:
    """`with OtlpReceiver() as receiver:`, and give `receiver.endpoint` as OTEL_EXPORTER_OTLP_ENDPOINT."""

    def __init__(self):
        self.spans = []
        self.metrics = []
        self.bodies = []  # As they came, to search for what must not be in them.
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.decoders = {"/v1/traces": self._take_spans, "/v1/metrics": self._take_metrics}
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def span(self, name):
        """The newest span of this name, or None."""
        return next((span for span in reversed(self.spans) if span.name == name), None)

    def metric(self, name):
        """The newest export of this metric, or None."""
        return next((metric for metric in reversed(self.metrics) if metric.name == name), None)

    def _take_spans(self, body):
        self.bodies.append(body)
        self.spans += [
            ReceivedSpan(
                name=span.name,
                trace_id=span.trace_id.hex(),
                span_id=span.span_id.hex(),
                parent_id=span.parent_span_id.hex(),
                attributes=_attributes(span),
                failed=span.status.code == Status.STATUS_CODE_ERROR,
                message=span.status.message,
                scope=scoped.scope.name,
                resource=_attributes(batch.resource),
            )
            for batch in ExportTraceServiceRequest.FromString(body).resource_spans
            for scoped in batch.scope_spans
            for span in scoped.spans
        ]

    def _take_metrics(self, body):
        self.bodies.append(body)
        self.metrics += [
            ReceivedMetric(
                name=metric.name,
                kind=kind,
                points=[(_attributes(point), point) for point in getattr(metric, kind).data_points],
                resource=_attributes(batch.resource),
            )
            for batch in ExportMetricsServiceRequest.FromString(body).resource_metrics
            for scoped in batch.scope_metrics
            for metric in scoped.metrics
            if (kind := metric.WhichOneof("data"))
        ]


def _attributes(message):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in message.attributes}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # Keeps connections open, as a real collector does.

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        decode = self.server.decoders.get(self.path)
        if decode:
            decode(body)
        self.send_response(200 if decode else 404)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass

"""Sends the Prometheus metrics by OTLP, so that both ways show the same names and numbers."""

import fcntl
import logging
import math
import os
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import psutil
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import export as otlp
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from health import metrics
from health.metrics_folder import main_pid, shared_folder

log = logging.getLogger(__name__)

_CUMULATIVE = otlp.AggregationTemporality.CUMULATIVE


class MetricsBridge:
    """Exports the whole role's metrics from one of its processes. A forked child does not export."""

    def __init__(
        self, exporter: OTLPMetricExporter, resource: Resource, scope: str, collectors: Sequence[Collector]
    ) -> None:
        self._exporter = exporter
        # The series belong to the role, whichever of its processes sends them.
        instance = Resource({"service.instance.id": f"{socket.gethostname()}:{main_pid()}"})
        self._resource = resource.merge(instance)
        self._scope = InstrumentationScope(scope)
        self._collectors = collectors
        self._pid = os.getpid()
        self._started_at = int(psutil.Process(main_pid()).create_time() * 1e9)
        self._turn: int | None = None
        if folder := shared_folder():
            with suppress(OSError):  # The disk is full. Several processes may then send the same totals.
                self._turn = os.open(folder / "otlp.lock", os.O_CREAT | os.O_WRONLY, 0o600)

    def start(self, interval: float) -> None:
        threading.Thread(target=self._repeat, args=(interval,), name="otlp-metrics", daemon=True).start()

    def export(self, *, with_collectors: bool = True) -> None:
        if not self._is_sender():
            return
        families = metrics.gather(self._collectors if with_collectors else ())
        converted = list(_convert(families, self._started_at, time.time_ns()))
        scope = otlp.ScopeMetrics(self._scope, converted, "")
        self._exporter.export(otlp.MetricsData([otlp.ResourceMetrics(self._resource, [scope], "")]))

    def _repeat(self, interval: float) -> None:
        while True:
            time.sleep(interval)
            try:
                self.export()
            except Exception:
                log.exception("telemetry.export_failed")

    def _is_sender(self) -> bool:
        if os.getpid() != self._pid:
            return False
        if self._turn is not None:
            try:  # Held until the process ends, and then the next one to ask takes over.
                fcntl.lockf(self._turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return False
        return True


def _convert(families: Iterable[Metric], start: int, now: int) -> Iterator[otlp.Metric]:
    for family in families:
        by_name: dict[str, list[Sample]] = defaultdict(list)
        for sample in family.samples:
            if sample.name != f"{family.name}_created":
                by_name[sample.name].append(sample)
        if family.type == "histogram" and by_name:
            histogram = otlp.Histogram(list(_histogram_points(family, start, now)), _CUMULATIVE)
            yield otlp.Metric(family.name, family.documentation, "", histogram)
            continue
        for name, samples in by_name.items():
            points = [
                otlp.NumberDataPoint(sample.labels, start, now, float(sample.value)) for sample in samples
            ]
            if family.type == "counter":  # OTLP names a counter without `_total`.
                yield otlp.Metric(family.name, family.documentation, "", otlp.Sum(points, _CUMULATIVE, True))
            else:
                yield otlp.Metric(name, family.documentation, "", otlp.Gauge(points))


def _histogram_points(family: Metric, start: int, now: int) -> Iterator[otlp.HistogramDataPoint]:
    buckets: dict[frozenset[tuple[str, str]], dict[float, int]] = defaultdict(dict)
    sums: dict[frozenset[tuple[str, str]], float] = defaultdict(float)
    for sample in family.samples:
        labels = frozenset(pair for pair in sample.labels.items() if pair[0] != "le")
        if sample.name == f"{family.name}_bucket":
            buckets[labels][float(sample.labels["le"])] = int(sample.value)
        elif sample.name == f"{family.name}_sum":
            sums[labels] = sample.value
    for labels, up_to in buckets.items():
        bounds = sorted(up_to)
        # Prometheus counts everything up to a bound, and OTLP only what is above the bound before.
        counts = [high - low for low, high in pairwise([0, *(up_to[bound] for bound in bounds)])]
        yield otlp.HistogramDataPoint(
            attributes=dict(labels),
            start_time_unix_nano=start,
            time_unix_nano=now,
            count=up_to[math.inf],
            sum=sums[labels],
            bucket_counts=counts,
            explicit_bounds=bounds[:-1],
            min=None,  # type: ignore[arg-type]  # Optional on the wire, and Prometheus keeps neither.
            max=None,  # type: ignore[arg-type]
        )

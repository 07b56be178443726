"""The readiness metrics, and everything that `/metrics` and the OTLP export show."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from prometheus_client import PLATFORM_COLLECTOR, REGISTRY, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from health.metrics_folder import shared_folder
from health.process_metrics import ProcessFamilyCollector, SharedGarbageCounts
from health.redaction import redact
from health.runner import Runner

log = logging.getLogger(__name__)

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
COLLECTOR_DEADLINE = 2.0
MOST_COMPANY_LABELS = 32
CHECK_STATUS = "readyz_check_status"

_check_duration = Histogram(
    "readyz_check_duration_ms",
    "Wall time that a probe cost the readiness handler, in milliseconds.",
    ["dep", "status"],
    buckets=(1, 5, 10, 25, 50, 100, 250, 500, 1000, 2000, 5000),
)
_check_status = Counter(CHECK_STATUS, "Readiness checks by dependency and result.", ["dep", "status"])
# Not the minimum: a forked child starts every gauge that it inherits at 0, without ever having probed.
_self_probe = Gauge(
    "selfprobe_result", "The boot self-probe: 1 up, 0 down.", ["dep"], multiprocess_mode="mostrecent"
)
_garbage_counts = SharedGarbageCounts()
_runner = Runner()

_SHARED_NAMES = {"postgres", "sqlite", "redis", "rabbitmq", "filesystem", "multi_tenant_redis", "executor"}
_company_labels: set[str] = set()

# prometheus_client guards all values with one lock. A child that was forked while a probing thread held it
# would hang at its first metric, so a fork waits for that thread to finish writing.
writing = threading.RLock()
os.register_at_fork(before=writing.acquire, after_in_parent=writing.release, after_in_child=writing.release)


def record_check(dep: str, status: str, milliseconds: float) -> None:
    with writing:
        _check_duration.labels(dep, status).observe(milliseconds)
        _check_status.labels(dep, status).inc()


def record_self_probe(dep: str, *, up: bool) -> None:
    with writing:
        _self_probe.labels(dep).set(up)


def company_label(name: str) -> str:
    """The `dep` label for a name that a company chose: itself for the first few names, then `other`."""
    if name in _SHARED_NAMES or name == "tenant_manager":
        return name
    with writing:
        if len(_company_labels) < MOST_COMPANY_LABELS:
            _company_labels.add(name)
        return name if name in _company_labels else "other"


def gather(collectors: Sequence[Collector] = ()) -> list[Metric]:
    """Every metric of this role. A collector that fails or is late is left out, and reported as down."""
    attempts = [_runner.start(id(each), partial(_collect, each), COLLECTOR_DEADLINE) for each in collectors]
    families: list[Metric] = []
    answered: dict[str, bool] = {}
    for collector, attempt in zip(collectors, attempts, strict=True):
        name = type(collector).__name__
        try:
            families += attempt.result()
            answered.setdefault(name, True)
        except Exception as error:
            answered[name] = False
            log.warning("metrics.collector_failed", extra={"collector": name, "error": redact(str(error))})
    families += _recorded()  # Last, since a collector may add to a counter.
    if answered:
        up = GaugeMetricFamily("agenda_collector_up", "Whether a collector answered.", labels=["collector"])
        for name, value in answered.items():
            up.add_metric([name], value)
        families.append(up)
    return families


def exposition(collectors: Sequence[Collector] = ()) -> bytes:
    """The body of `/metrics`, in Prometheus's text format."""
    return b"".join(_render(family) for family in gather(collectors))


def _collect(collector: Collector) -> list[Metric]:
    families = list(collector.collect())
    generate_latest(_Families(families))  # A value that cannot be written is this collector's failure.
    return families


def _recorded() -> Iterator[Metric]:
    folder = shared_folder()
    if folder is None:
        yield from REGISTRY.collect()
        return
    with writing:
        _garbage_counts.publish()
    if folder.is_dir():
        yield from MultiProcessCollector(None, str(folder)).collect()  # type: ignore[no-untyped-call]
    yield from ProcessFamilyCollector().collect()
    yield from PLATFORM_COLLECTOR.collect()


@dataclass
class _Families:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def _render(family: Metric) -> bytes:
    if family.name != CHECK_STATUS:
        return generate_latest(_Families([family]))
    # prometheus_client cannot write a counter without `_total`, and the contract's name has none.
    totals = Metric(CHECK_STATUS, family.documentation, "counter")
    totals.samples = [sample for sample in family.samples if sample.name.endswith("_total")]
    return generate_latest(_Families([totals])).replace(
        f"{CHECK_STATUS}_total".encode(), CHECK_STATUS.encode()
    )

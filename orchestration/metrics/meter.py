"""What one worker has done, added up over its processes. Only a worker imports this."""

from collections.abc import Iterable, Sequence

from prometheus_client import Counter, Histogram
from prometheus_client.core import Metric

from health.metrics import writing
from health.prometheus_internals import observe_all
from orchestration.metrics.reading import brief_connection
from orchestration.runtime import tallies
from orchestration.states import LIVE, Status

_executions = Counter("agenda_executions", "Executions that ended, by their final status.", ["status"])
_lateness = Histogram(
    "agenda_execution_lateness_seconds",
    "From when an execution was due to when it started, by the database's clock.",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600),
)
_duration = Histogram(
    "agenda_execution_duration_seconds",
    "How long the job's code ran.",
    buckets=(0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 14400),
)
_failovers = Counter("agenda_failovers", "Times that a company's primary role moved to another executor.")
_rerouted = Counter("agenda_rerouted_executions", "Waiting executions that were routed again.")
# Each starts at 0, or `increase` would miss the first failure.
_by_status = {status.value: _executions.labels(status.value) for status in Status if status not in LIVE}


class WorkerMeter:
    def started(self, latenesses: Sequence[float]) -> None:
        with writing:
            observe_all(_lateness, latenesses)

    def ran_for(self, durations: Sequence[float]) -> None:
        with writing:
            observe_all(_duration, durations)

    def closed(self, status: str, count: int) -> None:
        with writing:
            _executions.labels(status).inc(count)

    def failed_over(self, companies: int) -> None:
        with writing:
            _failovers.inc(companies)

    def rerouted(self, count: int) -> None:
        with writing:
            _rerouted.inc(count)

    def collect(self) -> Iterable[Metric]:
        """At a scrape, count what ended in Beat, the web server or the command line."""
        with brief_connection():
            left = tallies.take()
        for status, count in left.items():
            self.closed(status, count)
        return ()

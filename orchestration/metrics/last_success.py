"""When each job last succeeded. It is the only metric with a series for each job, so it is off by default."""

from django.db.models import OuterRef, Subquery
from prometheus_client.core import GaugeMetricFamily, Metric

from health.sharing import SharedTurns
from orchestration.metrics.reading import brief_connection, time_limit, turn_among
from orchestration.models import Execution
from orchestration.models.one_offs import PREPARED
from orchestration.states import Status
from triggers.models import Job


class LastSuccessGauges:
    """Of the `most` oldest jobs, so that a new job never pushes out a series that an alert watches."""

    def __init__(self, most: int) -> None:
        self._most = most
        # Only one at a time queues for the connection, as for `BacklogGauges`.
        self._reads = SharedTurns()

    def collect(self) -> list[Metric]:
        successes = Execution.objects.filter(PREPARED, job=OuterRef("pk"), status=Status.SUCCESS)
        last = Subquery(successes.order_by("-prepared_at", "-id").values("finished_at")[:1])
        with turn_among(self._reads), brief_connection(), time_limit():
            rows = list(Job.objects.order_by("id").values_list("company__slug", "name", last)[: self._most])
            total = Job.objects.count() if len(rows) == self._most else len(rows)
        # Prometheus keeps the label `job` for the scrape's own job.
        times = GaugeMetricFamily(
            "agenda_job_last_success_timestamp_seconds",
            "When a job last succeeded, or 0 if history has no success of it.",
            labels=["company", "job_name"],
        )
        for company, name, moment in rows:
            times.add_metric([company, name], moment.timestamp() if moment else 0)
        omitted = GaugeMetricFamily(
            "agenda_job_last_success_omitted",
            "Jobs that have no such series, because last_success_series is reached.",
            max(total - len(rows), 0),
        )
        return [times, omitted]

"""The cluster as the database has it at a scrape. Every server reports the same values."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime

from django.db.models import Count, Min, Q
from prometheus_client.core import GaugeMetricFamily, Metric

from executors.clock import database_now
from executors.models import Company, ExecutorStatus, Tag
from executors.roster import load_executors
from health.sharing import SharedTurns
from orchestration.metrics.reading import brief_connection, time_limit, turn_among
from orchestration.models import Execution
from orchestration.runtime import live_rows, snapshots, sql
from orchestration.scheduling import held_rows, holds, waits
from orchestration.states import Status, WaitLine
from triggers.models import KINDS_IN_A_PROCESS, Semaphore, Trigger, TriggerState

MOST_SEMAPHORES = 200
MOST_EXECUTORS = 200


class ClusterGauges:
    """Apart from `BacklogGauges`, so that a backlog too large to count cannot hide stalled firing."""

    def collect(self) -> list[Metric]:
        with brief_connection(), time_limit():
            now = database_now()
            return [*_firing(now), *_executors(now), *_oldest_snapshot()]


class BacklogGauges:
    def __init__(self) -> None:
        # Only one at a time queues for the connection, so that the other gauges wait for one count at most.
        self._counts = SharedTurns()

    def collect(self) -> list[Metric]:
        with turn_among(self._counts), brief_connection(), time_limit():
            now = database_now()
            return [*_waiting(now), *_running(now), _dead_letters()]


def _firing(now: datetime) -> Iterator[Metric]:
    earliest = Trigger.objects.aggregate(at=Min("next_fire_at"))["at"]
    yield GaugeMetricFamily(
        "agenda_firing_behind_seconds",
        "How long the most overdue trigger has waited for a Beat.",
        _age(earliest, now),
    )
    faulty = Trigger.objects.filter(state=TriggerState.ERROR)
    yield GaugeMetricFamily("agenda_triggers_in_error", "Triggers that a fault has stopped.", faulty.count())
    on_hold = holds.in_force(now)
    yield GaugeMetricFamily("agenda_companies_on_hold", "Companies that are on hold.", on_hold.count())


def _executors(now: datetime) -> Iterator[Metric]:
    executors = load_executors(now).values()
    states = Counter(executor.status for executor in executors)
    by_state = GaugeMetricFamily("agenda_executors", "Executors by state.", labels=["state"])
    for state in ExecutorStatus:
        by_state.add_metric([state.value], states[state])
    yield by_state

    available = [executor for executor in executors if executor.available]
    served = {slug for executor in available for slug in executor.companies}
    everyone = any(not executor.companies for executor in available)
    yield GaugeMetricFamily(
        "agenda_companies_without_executor",
        "Companies that no available executor serves.",
        0 if everyone else Company.objects.exclude(slug__in=served).count(),
    )
    yield GaugeMetricFamily(
        "agenda_tags_unavailable",
        "Tags whose executor is not available, so that their jobs fail over or wait.",
        Tag.objects.exclude(executor_id__in=[executor.id for executor in available]).count(),
    )


def _oldest_snapshot() -> Iterator[Metric]:
    if sql.POSTGRES:
        age = snapshots.oldest()
        yield GaugeMetricFamily(
            "agenda_oldest_snapshot_seconds",
            "Age of the oldest transaction that keeps PostgreSQL from removing dead rows.",
            age.seconds,
        )
        yield GaugeMetricFamily(
            "agenda_oldest_snapshot_transactions",
            "The same in transactions begun since, counting other roles' sessions and standbys too.",
            age.transactions,
        )


def _waiting(now: datetime) -> Iterator[Metric]:
    due = live_rows.with_status(Status.PREPARING).filter(due_at__lte=now)
    # By their line, which is cheaper to count than asking again what holds each row.
    held = Q(*(Q(gate__startswith=f"{holder.name}:") for holder in held_rows.HOLDERS), _connector=Q.OR)
    free = ~held & ~waits.IN_A_WAIT
    found = due.aggregate(
        count=Count("id", filter=free),
        oldest=Min(waits.READY_AT, filter=free),
        held=Count("id", filter=held),
        **{line.name: Count("id", filter=Q(gate=line)) for line in WaitLine},
    )
    in_waits = GaugeMetricFamily(
        "agenda_wait_for_executions", "Executions in their wait_for, by what they wait for.", labels=["kind"]
    )
    for line in WaitLine:
        in_waits.add_metric([line.name.lower()], found[line.name])
    yield in_waits
    yield GaugeMetricFamily(
        "agenda_held_executions", "Executions that are due, and that a pause or a hold keeps.", found["held"]
    )
    yield GaugeMetricFamily(
        "agenda_waiting_executions",
        "Executions that are due, not held or in their wait_for, and have not started.",
        found["count"],
    )
    yield GaugeMetricFamily(
        "agenda_oldest_waiting_seconds",
        "How long the oldest of them has been due.",
        _age(found["oldest"], now),
    )


def _running(now: datetime) -> Iterator[Metric]:
    runs = live_rows.with_status(Status.RUNNING).values_list("held", "executor_id", "job__kind")
    yield GaugeMetricFamily("agenda_running_executions", "Executions that are running.", len(runs))
    yield from _semaphores(Counter(key for held, _, _ in runs for key in held or ()))
    yield from _executor_use(
        now,
        running=Counter(executor for _, executor, _ in runs),
        in_processes=Counter(executor for _, executor, kind in runs if kind in KINDS_IN_A_PROCESS),
    )


def _executor_use(now: datetime, running: Counter[int], in_processes: Counter[int]) -> Iterator[Metric]:
    """Of those that are not offline, the busiest first. Names may repeat, so the UUID is a label too."""
    labels = ["executor", "uuid"]
    families = [
        GaugeMetricFamily(f"agenda_executor_{name}", meaning, labels=labels)
        for name, meaning in (
            ("runs", "Runs of all kinds on an executor."),
            ("run_limit", "Runs that an executor takes at once: its concurrency."),
            ("processes", "Python jobs and tasks running on an executor."),
            ("process_limit", "Python jobs and tasks that an executor takes at once: its processes."),
        )
    ]
    alive = [one for one in load_executors(now).values() if one.status != ExecutorStatus.OFFLINE]
    for one in sorted(alive, key=lambda one: -running[one.id])[:MOST_EXECUTORS]:
        values = (running[one.id], one.concurrency, in_processes[one.id], one.process_limit)
        for family, value in zip(families, values, strict=True):
            family.add_metric([one.name, str(one.uuid)], value)
    yield from families


def _semaphores(holders: Mapping[int, int]) -> Iterator[Metric]:
    """Those in use come first. Idle ones fill what room is left. A shared one has no company."""
    rows = Semaphore.objects.order_by("id").values_list("id", "company__slug", "name", "capacity")
    busy = list(rows.filter(pk__in=holders)[:MOST_SEMAPHORES])
    idle = rows.exclude(pk__in=holders)[: MOST_SEMAPHORES - len(busy)]
    labels = ["company", "semaphore"]
    taken = GaugeMetricFamily("agenda_semaphore_holders", "Runs that hold a semaphore.", labels=labels)
    limit = GaugeMetricFamily("agenda_semaphore_limit", "Runs that a semaphore admits.", labels=labels)
    for key, company, name, capacity in [*busy, *idle]:
        taken.add_metric([company or "", name], holders.get(key, 0))
        limit.add_metric([company or "", name], capacity)
    yield taken
    yield limit


def _dead_letters() -> Metric:
    return GaugeMetricFamily(
        "agenda_dead_letters",
        "Executions that failed for good and wait to be replayed or dismissed.",
        Execution.objects.filter(dead_letter=True).count(),
    )


def _age(since: datetime | None, now: datetime) -> float:
    return max((now - since).total_seconds(), 0) if since else 0

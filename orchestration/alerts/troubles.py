"""Finds what is wrong. Each search is a query that is cheap while nothing is, and a function of its rows."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, Subquery

from executors.models import Company, Executor
from health.phrases import phrase
from orchestration.alerts.incidents import BATCH, Trouble
from orchestration.alerts.messages import attempt, moment
from orchestration.alerts.rules import Rules
from orchestration.models.alerts import Event, Incident
from orchestration.models.execution import FOR_ALERTING, Execution
from orchestration.models.one_offs import PREPARED
from orchestration.reason_wording import as_phrase
from orchestration.runtime import live_rows
from orchestration.states import CALLED_OFF, Reason, Status
from triggers.models import AlertRule

_EVENTS: dict[str, Event] = {
    Status.SKIPPED: Event.MISSED,
    Status.ABORTED_RED_SEMAPHORE: Event.ABORTED,
    Status.PARALLEL_ABORTED: Event.ABORTED,
}
_WHILE_PAUSED = timedelta(minutes=1)
# Often enough to see each success before history's retention deletes it.
_LONGEST_BETWEEN_CHECKS = timedelta(hours=1)


def take_flagged() -> list[Execution]:
    """One batch of what the engine has flagged. The flags are cleared."""
    # The order keeps it on its own index, whatever the statistics say.
    flagged = Execution.objects.filter(FOR_ALERTING).order_by("id")
    rows = list(flagged.select_for_update(skip_locked=True)[:BATCH])
    Execution.objects.filter(pk__in=[row.pk for row in rows]).update(unreported=False)
    return rows


def bad_endings(flagged: Iterable[Execution], now: datetime) -> list[Trouble]:
    return [_of_ending(row, row.job_id, now) for row in flagged if row.job_id and _ended_badly(row)]


def running_long(now: datetime) -> Iterator[Trouble]:
    """Each job's oldest run that has passed a limit, unless that has been noted."""
    limited = AlertRule.objects.filter(definition__has_key="running_longer_than")
    rows = list(
        live_rows.with_status(Status.RUNNING)
        .filter(started_at__lt=now - timedelta(seconds=1), parent=None)
        .filter(
            Exists(limited.filter(company=None))
            | Exists(limited.filter(job=OuterRef("job")))
            | Exists(limited.filter(company=OuterRef("company"), job=None))
        )
        .only("company", "job", "job_name", "executor_name", "prepared_at", "started_at")
    )
    if not rows:
        return
    oldest = {row.job_id: row for row in sorted(rows, key=lambda row: row.started_at or now, reverse=True)}
    companies, jobs = {row.company_id for row in rows}, {key for key in oldest if key}
    rules = Rules(companies, jobs)
    incidents = Incident.objects.filter(
        company_id__in=companies, subject_id__in=jobs, event=Event.RUNNING_LONG
    )
    noted = set(incidents.values_list("execution_id", "threshold"))
    for job_id in jobs:
        row = oldest[job_id]
        began = row.started_at or now
        for limit in {spec.running_longer_than for spec in rules.of(row.company_id, job_id)}:
            if limit and now - began > limit and (row.pk, limit.total_seconds()) not in noted:
                key = (row.company_id, job_id, Event.RUNNING_LONG, limit.total_seconds())
                detail = phrase("It started at {moment}", moment=moment(began))
                detail += phrase(" on {executor}.", executor=row.executor_name) if row.executor_name else "."
                yield Trouble(*key, row.job_name, began + limit, row.prepared_at, detail, row.pk)


def without_success(now: datetime) -> tuple[list[Trouble], int]:
    """Looks at a batch of the rules that are due, and sets the next look. A paused job owes nothing."""
    due = AlertRule.objects.filter(check_at__lte=now).order_by("check_at")
    rules = list(due.select_for_update(skip_locked=True, of=["self"]).select_related("job")[:BATCH])
    open_ = Incident.objects.filter(
        company_id__in={rule.company_id for rule in rules},
        subject_id__in={rule.job_id for rule in rules},
        event=Event.NO_SUCCESS,
        count__gt=0,
    )
    noted = set(open_.values_list("subject_id", "threshold"))
    limits = {rule.pk: rule.spec.no_success_for or _LONGEST_BETWEEN_CHECKS for rule in rules}
    unsettled = [rule for rule in rules if (rule.job_id, limits[rule.pk].total_seconds()) not in noted]
    successes = Execution.objects.filter(PREPARED, job=OuterRef("job"), status=Status.SUCCESS)
    successes = successes.order_by("-prepared_at")
    last = dict(
        AlertRule.objects.filter(pk__in=[rule.pk for rule in unsettled]).values_list(
            "id", Subquery(successes.values("finished_at")[:1])
        )
    )
    troubles = {}
    for rule in rules:
        job, limit = rule.job, limits[rule.pk]
        assert job is not None
        since = now if job.paused else rule.quiet_since or now
        rule.quiet_since = since = max(since, last.get(rule.pk) or since)
        overdue = since + limit <= now
        latest = now + (_WHILE_PAUSED if job.paused else _LONGEST_BETWEEN_CHECKS)
        rule.check_at = min((now if overdue else since) + limit, latest)
        if overdue and rule.pk in last:
            key = (job.company_id, job.pk, Event.NO_SUCCESS, limit.total_seconds())
            detail = phrase("It has not succeeded since {moment}.", moment=moment(last[rule.pk] or since))
            troubles[key] = Trouble(*key, job.name, now, job.created_at, detail)
    AlertRule.objects.bulk_update(rules, ["quiet_since", "check_at"], 100)
    return list(troubles.values()), len(rules)


def executors_offline(now: datetime) -> Iterator[Trouble]:
    """For the companies that ask, and have not been told. A restart is no outage, nor is maintenance."""
    executors = Executor.objects.all()
    if not settings.AGENDA.ha_enabled:
        # A database that once had HA may hold others.
        executors = executors.filter(pk=Subquery(Executor.objects.order_by("-booted_at").values("id")[:1]))
    silent_since = now - timedelta(seconds=settings.AGENDA.offline_after)
    for executor in executors.filter(alive_until__lte=now, pinged_at__lte=silent_since, maintenance=False):
        told = Incident.objects.filter(
            company=OuterRef("pk"), subject_id=executor.pk, event=Event.EXECUTOR_OFFLINE, count__gt=0
        )
        served = Q(slug__in=executor.companies) if executor.companies else Q()
        rules = AlertRule.objects.filter(watches_executors=True)
        asks = Q(Exists(rules.filter(company=None))) | Q(pk__in=rules.values("company"))
        companies = Company.objects.filter(served, asks, ~Exists(told), deleted_at=None).order_by()
        detail = phrase("Its last ping was at {moment}.", moment=moment(executor.pinged_at))
        for company_id in companies.values_list("id", flat=True)[:BATCH]:
            key = (company_id, executor.pk, Event.EXECUTOR_OFFLINE, 0)
            yield Trouble(*key, executor.name, executor.pinged_at, now, detail)


def _ended_badly(row: Execution) -> bool:
    """A stop or a replacement is flagged only for the sake of its slot's deadline."""
    return row.finished_at is not None and row.status != Status.SUCCESS and row.reason not in CALLED_OFF


def _of_ending(row: Execution, job_id: int, now: datetime) -> Trouble:
    event = _EVENTS.get(row.status, Event.FAILED)
    detail = attempt(row) + "\n" + as_phrase(row.reason, row.reason_values, moment)
    key = (row.company_id, job_id, event, 0)
    last = (row.reason_values or {}).get("last") if row.reason == Reason.MISSED_SPAN else None
    slot = datetime.fromisoformat(last) if last else row.scheduled_at
    return Trouble(*key, row.job_name, row.finished_at or now, row.prepared_at, detail, row.pk, slot)

"""One alert when a trouble begins and one when it ends, however often it recurs in between.

Whoever calls these holds the watchers' turn, so incidents need no locks of their own.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce

from executors.models import Company, Executor
from health.phrases import versions_of
from orchestration.alerts import messages
from orchestration.alerts.destinations import Message
from orchestration.alerts.posting import Post
from orchestration.alerts.rules import Rules
from orchestration.alerts.silences import Silences
from orchestration.models.alerts import Event, Incident
from orchestration.models.execution import Execution
from orchestration.states import SCHEDULED, Cause, Status
from triggers.models import Job

BATCH = 500
# The least time between two alerts of one trouble, for a job that fails and recovers by turns.
QUIET_PERIOD = timedelta(minutes=5)
REMIND_AFTER = timedelta(hours=12)
# Seconds between two looks for a recovery. That of a shared rule then waits for its group too.
_LONGEST_WAIT, _LONGEST_WAIT_IF_SHARED = 60, 12
# An execution may be committed this long after the time at which it says it was prepared.
_COMMIT_LAG = timedelta(minutes=2)
# Never for a slot of long ago, although a calendar may have moved it past a later one.
_OF_THE_PRESENT = (Cause.SCHEDULE, Cause.CATCH_UP, Cause.MANUAL, Cause.ONE_OFF)
_KEY = ("company_id", "subject_id", "event", "threshold")
_STATE = (
    *("subject", "count", "first_at", "last_at", "execution_id"),
    *("detail", "detail_versions", "slot", "early", "untold", "muted", "told_at"),
)


class Trouble(NamedTuple):
    """One occurrence. Only an execution prepared at `search_from` or later can end it."""

    company_id: int
    subject_id: int
    event: Event
    threshold: float
    subject: str
    at: datetime
    search_from: datetime
    detail: str
    execution_id: int | None = None
    slot: datetime | None = None
    # It is only expected.
    early: bool = False


def record(troubles: Sequence[Trouble], now: datetime) -> None:
    """Those that no rule asks about leave no trace."""
    if not troubles:
        return
    companies, subjects = {one.company_id for one in troubles}, {one.subject_id for one in troubles}
    rules = Rules(companies, subjects)
    wanted = [one for one in troubles if rules.ask_about(*one[:4])]
    if not wanted:
        return
    stored = Incident.objects.filter(company_id__in=companies, subject_id__in=subjects)
    incidents = {tuple(getattr(row, name) for name in _KEY): row for row in stored}
    touched = {}
    for trouble in sorted(wanted, key=lambda one: one.at):
        key = trouble[:4]
        touched[key] = incidents.setdefault(key, Incident(**dict(zip(_KEY, key, strict=True))))
        _count(touched[key], trouble, now)
    _save(list(touched.values()))


def review(now: datetime) -> int:
    """Tell of the incidents that are new and of those that have ended. Returns how many it looked at."""
    of_job = Execution.objects.filter(job_id=OuterRef("subject_id"))
    successes = of_job.filter(
        Q(cause__in=_OF_THE_PRESENT) | Q(scheduled_at__gte=Coalesce(OuterRef("slot"), "scheduled_at")),
        status=Status.SUCCESS,
        prepared_at__gte=OuterRef("search_from"),
        finished_at__gte=OuterRef("last_at"),
    )
    # Where runs may overlap, the others' successes say nothing of the one that hangs.
    hanging = Execution.objects.filter(pk=OuterRef("execution_id"), finished_at__isnull=True)
    # A success may be stored just after a warning that is dated later than it.
    made_it = Execution.objects.filter(pk=OuterRef("execution_id"), status=Status.SUCCESS)
    begun_or_due = of_job.filter(finished_at__isnull=True, due_at__lte=now).exclude(status=SCHEDULED)
    live = begun_or_due.order_by("due_at").values("prepared_at")[:1]
    due = Incident.objects.filter(check_at__lte=now).order_by("check_at")
    keys = list(due.values_list("id", flat=True)[:BATCH])
    incidents = list(
        Incident.objects.filter(pk__in=keys)
        .annotate(
            succeeded=Q(Exists(successes), ~Exists(hanging)) | Q(Exists(made_it)), oldest_live=Subquery(live)
        )
        .order_by("last_at")
    )
    companies, subjects = {row.company_id for row in incidents}, {row.subject_id for row in incidents}
    rules = Rules(companies, subjects)
    slugs = dict(Company.objects.filter(pk__in=companies, deleted_at=None).values_list("id", "slug"))
    jobs = set(Job.with_steps.filter(pk__in=subjects, parent=None).values_list("id", flat=True))
    alive_until = dict(Executor.objects.filter(pk__in=subjects).values_list("id", "alive_until"))
    kept: list[Incident] = []
    silences, post = Silences(companies), Post(rules, now)
    for row in incidents:
        of_executor = row.event == Event.EXECUTOR_OFFLINE
        exists = row.company_id in slugs and row.subject_id in (alive_until if of_executor else jobs)
        key = (row.company_id, row.subject_id, row.event, row.threshold)
        # With a count of zero, its quiet period is over.
        if row.count and exists and rules.ask_about(*key):
            ended = alive_until[row.subject_id] > now if of_executor else row.succeeded
            if not silences.mute(*key[:3]):
                for message in _news(row, ended, slugs[row.company_id], now):
                    execution_id = None if message.event == Event.RECOVERED else row.execution_id
                    post.add(key, row.subject, message, execution_id)
            is_shared = rules.shared_audience(*key[2:], of_recovery=True)
            _advance(row, ended, _LONGEST_WAIT_IF_SHARED if is_shared else _LONGEST_WAIT, now)
            if not ended:
                # Or each look would walk all the failures since the first.
                row.search_from = max(row.search_from, min(row.oldest_live or now, now - _COMMIT_LAG))
            kept.append(row)
    Incident.objects.filter(pk__in=set(keys) - {row.pk for row in kept}).delete()
    _save(kept)
    post.save()
    return len(keys)


def _count(incident: Incident, trouble: Trouble, now: datetime) -> None:
    is_forgotten = bool(incident.told_at and now - incident.told_at >= REMIND_AFTER)
    if incident.count and trouble.early != incident.early:
        if trouble.early and (incident.untold or not is_forgotten):
            return  # They know of worse.
        # A warning has come true, or is the reminder: that is news at once, and is counted afresh.
        incident.check_at = incident.check_at if incident.untold else now
        incident.count, incident.first_at, incident.untold = 0, trouble.at, True
    elif not incident.count:
        incident.first_at = incident.last_at = trouble.at
        incident.search_from, incident.untold, incident.slot = trouble.search_from, True, None
        incident.check_at = max(now, incident.told_at + QUIET_PERIOD) if incident.told_at else now
    elif not incident.untold:
        incident.untold = is_forgotten
        incident.check_at = min(incident.check_at, now + timedelta(seconds=1))
    incident.count += 1
    incident.last_at = max(incident.last_at, trouble.at)
    incident.subject, incident.detail = trouble.subject, trouble.detail
    incident.detail_versions = versions_of(trouble.detail)
    incident.execution_id, incident.early = trouble.execution_id, trouble.early
    incident.slot = max(filter(None, (incident.slot, trouble.slot)), default=None)


def _news(incident: Incident, ended: bool, company: str, now: datetime) -> list[Message]:
    """What to tell of one that no silence covers. What has mended during a silence is no news."""
    news = []
    is_due = not ended if incident.muted else incident.untold
    if is_due:
        news.append(messages.alarm(company, incident))
        incident.told_at = now
    if ended and not incident.muted:
        news.append(messages.recovery(company, incident))
    incident.untold = incident.muted = False
    return news


def _advance(incident: Incident, ended: bool, longest_wait: float, now: datetime) -> None:
    if ended:
        incident.count, incident.untold, incident.muted = 0, False, False
        incident.check_at = (incident.told_at or now) + QUIET_PERIOD
    else:
        # A fresh trouble is looked at every second, and an old one seldom.
        age = (now - incident.last_at).total_seconds()
        incident.check_at = now + timedelta(seconds=min(max(age / 10, 1), longest_wait))


def _save(incidents: list[Incident]) -> None:
    Incident.objects.bulk_create(
        incidents,
        BATCH,
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=[*_STATE, "search_from", "check_at"],
    )

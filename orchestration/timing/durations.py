"""How long a job or a step usually takes: the median of those of its last few runs that ran their course."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import timedelta
from statistics import median

from django.db.models import Case, F, OuterRef, Q, Subquery, When
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce
from django.utils import timezone

from orchestration.models import Execution
from orchestration.models.one_offs import PREPARED
from orchestration.states import Reason, Status
from triggers.catalog.batches import batches
from triggers.models import Job

RECENT_RUNS = 5
# How far back a success is looked for, if a job's recent runs have all failed.
_FURTHEST_SUCCESS = 100
# A failure or a stop may come at any point of the work, and so says nothing of how long that takes.
_RAN_ITS_COURSE = Q(status=Status.SUCCESS) | Q(status=Status.INTERRUPTED, reason=Reason.TIMEOUT)
_TOOK = F("finished_at") - F("started_at")
_SHORTEST = 0.001
_LATELY = timedelta(days=2)


def of_jobs(job_ids: Collection[int]) -> dict[int, float]:
    """In seconds. A job with no such run is left out."""
    recent = {key: usual(took) for key, took in _recent(job_ids, RECENT_RUNS).items()}
    found = {key: seconds for key, seconds in recent.items() if seconds}
    return found | before_the_failures(recent.keys() - found.keys())


def of_steps(job_ids: Collection[int], recent: int = RECENT_RUNS) -> dict[tuple[int, str], float]:
    """By job and step's name. An edit gives a step a new row of `Job`, so its older rows count too."""
    unread: dict[tuple[int, str], list[int]] = defaultdict(list)
    for ids in batches(job_ids):
        rows = Job.with_steps.filter(parent_id__in=ids).order_by("id")
        for job_id, step, key in rows.values_list("parent_id", "step", "id"):
            unread[job_id, (step or {})["name"]].append(key)
    newest = {step: keys[-1] for step, keys in unread.items()}
    took: dict[tuple[int, str], list[timedelta]] = defaultdict(list)
    # The newest row of each step nearly always has enough. Only if not are the others read.
    for reading in (slice(-1, None), slice(-1)):
        wanted = {step: keys[reading] for step, keys in unread.items() if len(took[step]) < recent}
        found = _recent([key for keys in wanted.values() for key in keys], recent)
        for step, keys in wanted.items():
            took[step] += [one for key in reversed(keys) for one in found.get(key, ()) if one is not None]
    earlier = before_the_failures([key for step, key in newest.items() if not took[step]])
    return {
        step: seconds
        for step, key in newest.items()
        if (seconds := usual(took[step][:recent]) or earlier.get(key))
    }


def recent_columns(path: str, recent: int) -> list[Combinable]:
    """For a query in which `path` leads to the job, as in "job__". Give their values to `usual`."""
    ended = Execution.objects.filter(
        PREPARED, job=OuterRef(f"{path}id"), status__in=(Status.SUCCESS, Status.FAIL, Status.INTERRUPTED)
    ).order_by("-prepared_at", "-id")
    durations = ended.values(took=Case(When(_RAN_ITS_COURSE, then=_TOOK)))
    if recent == 1:
        # With no bound, PostgreSQL reads a whole page of the job's index entries to give the first.
        lately = durations.filter(prepared_at__gt=timezone.now() - _LATELY)
        return [Coalesce(Subquery(lately[:1]), Subquery(durations[:1]))]
    return [Subquery(durations[index : index + 1]) for index in range(recent)]


def usual(durations: Iterable[timedelta | None]) -> float | None:
    seconds = [duration.total_seconds() for duration in durations if duration is not None]
    return max(median(seconds), _SHORTEST) if seconds else None


def before_the_failures(job_ids: Collection[int]) -> dict[int, float]:
    """For jobs whose recent runs give no duration: that of the newest which does."""
    newest = Execution.objects.filter(job=OuterRef(OuterRef("id"))).order_by("-prepared_at", "-id")
    timed = Execution.objects.filter(_RAN_ITS_COURSE, pk__in=newest.values("id")[:_FURTHEST_SUCCESS])
    last = Subquery(timed.order_by("-prepared_at").values(took=_TOOK)[:1])
    return {
        key: seconds
        for ids in batches(job_ids)
        for key, took in Job.with_steps.filter(pk__in=ids).values_list("id", last)
        if (seconds := usual([took]))
    }


def _recent(job_ids: Collection[int], recent: int) -> dict[int, list[timedelta | None]]:
    return {
        key: took
        for ids in batches(job_ids)
        for key, *took in Job.with_steps.filter(pk__in=ids).values_list("id", *recent_columns("", recent))
    }

"""The next hours of each executor and semaphore."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Literal

from executors.clock import database_now
from executors.errors import Refused, phrase
from executors.models import Company
from executors.roster import Roster
from orchestration.forecast import loading
from orchestration.forecast.demand import Bucket, add_up, stretches
from orchestration.forecast.runs import Run, Stream, Work, play
from scheduler_project.facade.cluster import Cluster
from scheduler_project.facade.core import View
from triggers.models import Semaphore

LONGEST_HOURS = 168
BUCKETS = 96
# Of semaphores, and of companies.
MOST_OF_A_KIND = 200
# A burst of short jobs that a worker clears sooner than this is not worth a warning.
_NOTABLE_WAIT = 1.0
_NAMED_JOBS = 5

Kind = Literal["executor", "processes", "company", "semaphore", "stranded"]
_Shares = dict[tuple[Kind, int], tuple[list[Run], list[Stream]]]


class Load(View):
    """One bucket. `peak` is the most runs wanted at once, `average` the places in use, `wait` in seconds."""

    at: datetime
    runs: int
    peak: int
    average: float
    wait: float
    over: bool


class Lane(View):
    """`capacity` is an executor's `concurrency`, its `processes`, a company's `concurrency`, or a semaphore's
    limit.

    A lane of the kind `processes` has an executor's Python jobs and tasks, if it has any and their limit is
    the lower one. The stranded lane has nowhere to run.
    """

    kind: Kind
    name: str
    capacity: int
    runs: int
    peak: int
    timeline: list[Load]


class Overload(View):
    """A stretch in which a lane is asked for more than it has. `jobs` are the heaviest that start in it.

    `start` and `end` are edges of buckets, and `peak_at` the moment between them when most is asked.
    `wait` is the longest of the runs that start. Others never do: the `aborted` find the semaphore full, and
    the `skipped` reach their start deadline.
    """

    kind: Kind
    name: str
    start: datetime
    end: datetime
    peak: int
    peak_at: datetime
    capacity: int
    wait: float
    aborted: int
    skipped: int
    jobs: list[str]
    more_jobs: int


class Forecast(View):
    """Each timeline has 96 buckets of `bucket_seconds`. `untimed_jobs` lack a success, and count as 1 s.

    `averaged_jobs` fire so often that they are a steady load. From `incomplete_from` on, load is missing:
    only the 10,000 triggers that fire soonest are read.
    """

    start: datetime
    end: datetime
    bucket_seconds: float
    without: str | None
    lanes: list[Lane]
    warnings: list[Overload]
    untimed_jobs: int
    averaged_jobs: int
    incomplete_from: datetime | None


class Forecasting(Cluster):
    def forecast(self, *, hours: int = 24, without: str | None = None) -> Forecast:
        """From the schedules, chains and usual durations, as routing would place them now, or `without` one
        executor. Executors are shared, so a superuser's forecast has every company's jobs."""
        if not 1 <= hours <= LONGEST_HOURS:
            raise Refused(phrase("A forecast covers from 1 to {most} hours.", most=LONGEST_HOURS))
        own, now, span = self._company.pk, database_now(), hours * 3600
        roster = Roster.load(
            now, list(Company.objects.values_list("id", flat=True)) if self.actor.superuser else [own]
        )
        gone = self._executor(without) if without else None
        roster = roster.without(gone.pk) if gone else roster.settled()
        plan = loading.load(roster, now + timedelta(seconds=span))
        # Buckets begin on round times, so the first is partly past.
        width = span / BUCKETS
        start = datetime.fromtimestamp(now.timestamp() // width * width, UTC)
        runs, streams = play(plan.works, start, now, span, BUCKETS)
        limits = dict(
            Semaphore.company_limits.filter(company__in=roster.companies).values_list("company", "capacity")
        )
        shares = _shared_out(runs, streams, limits)
        lanes: list[Lane] = []
        warnings: list[Overload] = []
        for kind, key, name, capacity in self._lane_heads(roster, shares, limits):
            buckets = add_up(*shares[kind, key], capacity, BUCKETS, width, is_semaphore=kind == "semaphore")
            lanes.append(_lane(kind, name, capacity, buckets, start, width))
            warnings += _overloads(
                lanes[-1], buckets, lambda key: self._label(roster, *plan.jobs[key]), width
            )
        return Forecast(
            start=start,
            end=start + timedelta(seconds=span),
            bucket_seconds=width,
            without=gone.name if gone else None,
            lanes=lanes,
            warnings=sorted(warnings, key=lambda warning: warning.start),
            untimed_jobs=plan.untimed,
            averaged_jobs=len({stream.work.job for stream in streams}),
            incomplete_from=plan.cut_at,
        )

    def _lane_heads(
        self, roster: Roster, shares: _Shares, limits: Mapping[int, int]
    ) -> list[tuple[Kind, int, str, int]]:
        """Each lane's kind, id, name and capacity."""
        heads: list[tuple[Kind, int, str, int]] = []
        for executor in sorted(roster.executors.values(), key=lambda executor: executor.name):
            if executor.available and any(executor.serves(one.slug) for one in roster.companies.values()):
                heads.append(("executor", executor.id, executor.name, executor.concurrency))
                if executor.process_limit < executor.concurrency and ("processes", executor.id) in shares:
                    heads.append(("processes", executor.id, executor.name, executor.process_limit))
        for key in sorted(_busiest(shares, "company"), key=lambda key: roster.companies[key].slug):
            heads.append(("company", key, roster.companies[key].slug, limits[key]))
        for row in Semaphore.objects.filter(pk__in=_busiest(shares, "semaphore")):
            name = self._label(roster, row.company_id, row.name) if row.company_id else row.name
            heads.append(("semaphore", row.pk, name, row.capacity))
        if ("stranded", 0) in shares:
            heads.append(("stranded", 0, "", 0))
        return heads

    def _label(self, roster: Roster, company_id: int, name: str) -> str:
        return name if company_id == self._company.pk else f"{roster.companies[company_id].slug}/{name}"


def _busiest(shares: _Shares, kind: Kind) -> list[int]:
    used = Counter({key: len(own[0]) + len(own[1]) for (its, key), own in shares.items() if its == kind})
    return [key for key, _ in used.most_common(MOST_OF_A_KIND)]


def _shared_out(runs: list[Run], streams: list[Stream], limited: Collection[int]) -> _Shares:
    shares: _Shares = defaultdict(lambda: ([], []))
    for run in runs:
        for key in _lanes_of(run.work, limited):
            shares[key][0].append(run)
    for stream in streams:
        for key in _lanes_of(stream.work, limited):
            shares[key][1].append(stream)
    return shares


def _lanes_of(work: Work, limited: Collection[int]) -> list[tuple[Kind, int]]:
    """`limited` are the companies that have a `concurrency`."""
    if work.executor is None:
        return [("stranded", 0)]
    lanes: list[tuple[Kind, int]] = [] if work.steps else [("executor", work.executor)]
    if work.takes_a_process:
        lanes.append(("processes", work.executor))
    if work.company in limited and not work.steps:
        lanes.append(("company", work.company))
    return [*lanes, *(("semaphore", key) for key in work.semaphores)]


def _lane(kind: Kind, name: str, capacity: int, buckets: list[Bucket], start: datetime, width: float) -> Lane:
    brief_waits_pass = kind in ("executor", "processes", "company")
    timeline = [
        Load(
            at=start + timedelta(seconds=index * width),
            runs=round(bucket.runs),
            peak=bucket.peak,
            average=round(bucket.busy / width, 3),
            wait=round(bucket.wait, 1) if capacity else 0,
            over=bucket.peak > capacity
            and (
                not brief_waits_pass
                or bucket.skipped > 0
                or bucket.wait >= _NOTABLE_WAIT
                or bucket.busy / width > capacity
            ),
        )
        for index, bucket in enumerate(buckets)
    ]
    runs, peak = round(sum(bucket.runs for bucket in buckets)), max(bucket.peak for bucket in buckets)
    return Lane(kind=kind, name=name, capacity=capacity, runs=runs, peak=peak, timeline=timeline)


def _overloads(
    lane: Lane, buckets: list[Bucket], name_of: Callable[[int], str], width: float
) -> Iterator[Overload]:
    for stretch in stretches(load.over for load in lane.timeline):
        loads = lane.timeline[stretch]
        jobs: Counter[int] = Counter()
        for bucket in buckets[stretch]:
            jobs.update(bucket.work_by_job())
        load, worst = max(zip(loads, buckets[stretch], strict=True), key=lambda pair: pair[0].peak)
        began = lane.timeline[0].at
        yield Overload(
            kind=lane.kind,
            name=lane.name,
            start=loads[0].at,
            end=loads[-1].at + timedelta(seconds=width),
            peak=worst.peak,
            peak_at=load.at if worst.peak_at is None else began + timedelta(seconds=worst.peak_at),
            capacity=lane.capacity,
            wait=max(load.wait for load in loads),
            aborted=round(sum(bucket.aborted for bucket in buckets[stretch])),
            skipped=sum(bucket.skipped for bucket in buckets[stretch]),
            jobs=[name_of(job) for job, _ in jobs.most_common(_NAMED_JOBS)],
            more_jobs=max(len(jobs) - _NAMED_JOBS, 0),
        )

"""How every job stands in every company. It takes one look at each job's history, however long that is."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import BooleanField, Count, ExpressionWrapper, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from executors.clock import database_now
from executors.errors import Refused, phrase
from orchestration.models import Execution
from orchestration.models.one_offs import PREPARED
from orchestration.scheduling import holds
from orchestration.states import Status
from scheduler_project.facade.activity import WENT_WRONG, without_jit
from scheduler_project.facade.all_companies.scope import Scope
from scheduler_project.facade.attention import late_among
from scheduler_project.facade.core import View
from scheduler_project.facade.jobs import ONLY_PAUSED_TRIGGERS, check_page_size
from triggers.models import Job, Trigger, TriggerState
from triggers.specs import folded

MOST_COLUMNS = 30
LATE, MISSED = "LATE", "MISSED"
_PAUSED = Q(paused=True) | ONLY_PAUSED_TRIGGERS
_UNSUCCESSFUL = [status for status in Status.values if status != Status.SUCCESS]

# What a calendar or a person ended says nothing of how the job stands.
_LAST_RESULT = Execution.objects.filter(
    PREPARED, Q(status=Status.SUCCESS) | WENT_WRONG, job=OuterRef("pk")
).order_by("-prepared_at", "-id")


class Cell(View):
    """`state` is ERROR for a faulty trigger, or LATE, or else the status of the last result, if there is one.

    A slot that was missed is MISSED. `execution` and `finished_at` are those of the last result.
    """

    state: str | None
    broken: bool
    paused: bool
    execution: int | None
    finished_at: datetime | None


class JobStanding(View):
    """The jobs of one name: how many companies have it, and in how many it is broken or paused."""

    name: str
    companies: int
    broken: int
    paused: int


class CompanyStanding(View):
    """`jobs` and `broken` count all its jobs. `cells` has those that the grid has a column for."""

    slug: str
    name: str
    on_hold: bool
    jobs: int
    broken: int
    cells: dict[str, Cell]


class Grid(View):
    """A job is broken if its last result went wrong, if it is late, or if a trigger of it is faulty.

    `companies` is one page of the `total`, those with the most broken jobs first. `jobs` are the columns, by
    name, and their counts cover every page. `more_jobs` have no column: they are neither broken nor on this
    page, or they come after the most broken and the commonest MOST_COLUMNS.
    """

    jobs: list[JobStanding]
    more_jobs: int
    companies: list[CompanyStanding]
    total: int
    broken: int


class Breakage(NamedTuple):
    company_id: int
    job: str
    state: str


class Gridding(Scope):
    def grid(
        self,
        *,
        company: str = "",
        job: str = "",
        only_broken: bool = False,
        offset: int = 0,
        limit: int = 50,
    ) -> Grid:
        """`company` is a part of a slug or name. `job` is a job's name, or else a part of one."""
        check_page_size(limit)
        if offset < 0:
            raise Refused(phrase("The offset must be 0 or more."))
        companies = {
            key: (slug, name)
            for key, slug, name in self._own_companies().values_list("id", "slug", "name")
            if folded(company) in folded(f"{slug} {name}")
        }
        jobs = self._jobs_like(job) if job.strip() else self._jobs()
        if company.strip():
            jobs = jobs.filter(company__in=companies)
        broken = self._broken(jobs)
        standings = standings_of(jobs, broken.values())
        columns = sorted(standings[:MOST_COLUMNS], key=lambda column: folded(column.name))
        sizes = dict(jobs.order_by().values_list("company_id").annotate(Count("id")))
        counts = Counter(one.company_id for one in broken.values())
        listed = [
            key for key in companies if counts[key] or (not only_broken and (key in sizes or not job.strip()))
        ]
        page = sorted(listed, key=lambda key: -counts[key])[offset : offset + limit]
        cells = _cells(page, [column.name for column in columns], broken)
        columns = [one for one in columns if one.broken or any(one.name in own for own in cells.values())]
        on_hold = set(holds.in_force(database_now()).filter(company__in=page).values_list("pk", flat=True))
        rows = [
            CompanyStanding(
                slug=companies[key][0],
                name=companies[key][1],
                on_hold=key in on_hold,
                jobs=sizes.get(key, 0),
                broken=counts[key],
                cells=cells[key],
            )
            for key in page
        ]
        return Grid(
            jobs=columns,
            more_jobs=len(standings) - len(columns),
            companies=rows,
            total=len(listed),
            broken=sum(bool(counts[key]) for key in listed),
        )

    def _broken(self, jobs: QuerySet[Job]) -> dict[int, Breakage]:
        """By the job's id."""
        failed = jobs.annotate(last=Subquery(_LAST_RESULT.values("status")[:1])).filter(
            last__in=_UNSUCCESSFUL
        )
        with without_jit():
            found = {
                key: Breakage(company_id, name, MISSED if last == Status.SKIPPED else last)
                for key, company_id, name, last in failed.values_list("id", "company_id", "name", "last")
            }
        # Read by itself: the test for held rows names its table, so it cannot stand in a subquery.
        late = list(
            late_among(self._executions())
            .values_list(Coalesce("job__parent_id", "job_id"), flat=True)
            .distinct()
        )
        faulty = Trigger.objects.filter(state=TriggerState.ERROR).values("job_id")
        for state, these in ((LATE, Q(pk__in=late)), (TriggerState.ERROR.value, Q(pk__in=faulty))):
            for key, company_id, name in jobs.filter(these).values_list("id", "company_id", "name"):
                found[key] = Breakage(company_id, name, state)
        return found

    def _jobs_like(self, typed: str) -> QuerySet[Job]:
        """Those of that name or, if there are none, those whose names contain it."""
        # Compared here, since SQLite and PostgreSQL's C locale do not fold the case of accented letters.
        part, names = folded(typed), self._jobs().values_list("name", flat=True).distinct()
        alike = [name for name in names if part in folded(name)]
        return self._jobs().filter(name__in=[name for name in alike if folded(name) == part] or alike)


def standings_of(jobs: QuerySet[Job], broken: Collection[Breakage]) -> list[JobStanding]:
    """The most broken first, and then the commonest."""
    counts = Counter(one.job for one in broken)
    sums = jobs.order_by().values_list("name").annotate(Count("id"), off=Count("id", filter=_PAUSED))
    with without_jit():
        standings = [
            JobStanding(name=name, companies=companies, broken=counts[name], paused=paused)
            for name, companies, paused in sums
        ]
    return sorted(standings, key=lambda one: (-one.broken, -one.companies, folded(one.name)))


def _cells(
    company_ids: Sequence[int], names: Sequence[str], broken: Mapping[int, Breakage]
) -> dict[int, dict[str, Cell]]:
    jobs = Job.objects.filter(company__in=company_ids, name__in=names).order_by("name")
    jobs = jobs.annotate(
        off=ExpressionWrapper(_PAUSED, BooleanField()), last=Subquery(_LAST_RESULT.values("id")[:1])
    )
    with without_jit():
        rows = list(jobs.values_list("id", "company_id", "name", "off", "last"))
    last = Execution.objects.filter(pk__in=[row[-1] for row in rows if row[-1]])
    ended = dict(last.values_list("id", "finished_at"))
    cells: dict[int, dict[str, Cell]] = {key: {} for key in company_ids}
    for key, company_id, name, paused, execution in rows:
        cells[company_id][name] = Cell(
            state=broken[key].state if key in broken else execution and Status.SUCCESS.value,
            broken=key in broken,
            paused=paused,
            execution=execution,
            finished_at=ended.get(execution),
        )
    return cells

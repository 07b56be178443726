"""What the screens of all companies alone ask. The rest of `Overview` serves them through `Scope`."""

from contextlib import suppress
from typing import NamedTuple

from django.db.models import Q

from executors.clock import database_now
from executors.errors import NotFound
from executors.models import Executor, ExecutorStatus
from orchestration.models import Execution
from orchestration.scheduling import holds
from scheduler_project.facade.all_companies import AllCompanies
from scheduler_project.facade.all_companies.grid import JobStanding, standings_of
from scheduler_project.facade.history import Selection
from scheduler_project.facade.overview import Overview
from scheduler_project.facade.renames import jobs_once_named
from triggers.models import Job
from triggers.specs import normalised

# So many jobs fill much of each company's history, where their rows are then found sooner.
_MOST_SEARCHED_BY_JOB = 5000


class Service(NamedTuple):
    """Each executor's name and status, and the slugs of the companies that none which is online serves."""

    executors: list[tuple[str, str]]
    unserved: list[str]


class OverviewOfAll(AllCompanies, Overview):
    def service(self) -> Service:
        now, slugs = database_now(), list(self._own_companies().values_list("slug", flat=True))
        serving = [row for row in Executor.objects.all() if not row.companies or {*row.companies} & {*slugs}]
        online = [row for row in serving if row.status(now) == ExecutorStatus.ONLINE]
        served = {slug for row in online for slug in row.companies or slugs}
        states = [(row.name, row.status(now).value) for row in serving]
        return Service(states, [slug for slug in slugs if slug not in served])

    def executor_names(self) -> list[str]:
        return [name for name, _ in self.service().executors]

    def on_hold(self) -> list[str]:
        in_force = holds.in_force(database_now()).filter(self._own())
        return list(in_force.order_by("company__slug").values_list("company__slug", flat=True))

    def job_standings(self, search: str) -> list[JobStanding]:
        jobs = self._jobs_like(search) if search else self._jobs()
        return standings_of(jobs, self._broken(jobs).values())

    def count_dead_letters(self, most: int) -> int:
        return self._executions().filter(dead_letter=True).values("company_id")[:most].count()

    def _selection_like(self, typed: str, dead_letters: bool, with_steps: bool) -> Selection:
        jobs = self._jobs_like(typed)
        if renamed := jobs_once_named(self._own(), normalised(typed)):
            jobs |= self._jobs().filter(pk__in=renamed)
        if "/" in typed or not jobs.exists():
            with suppress(NotFound):  # A step, or a job that is deleted.
                return self._selection(typed)
        if with_steps:
            jobs = Job.with_steps.filter(Q(pk__in=jobs) | Q(parent__in=jobs))
        return Selection(
            Execution.objects.filter(job__in=jobs), jobs if jobs.count() <= _MOST_SEARCHED_BY_JOB else None
        )

"""Which companies an `AllCompanies` covers, and which jobs a typed name means in them."""

from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, NoReturn

from django.conf import settings
from django.db.models import BigIntegerField, ExpressionWrapper, F, Q, QuerySet
from django.db.models.lookups import In

from executors.errors import NotFound, Refused, phrase, suggestion
from executors.models import Company, Role
from orchestration.models import Execution
from scheduler_project.facade.core import id_list
from scheduler_project.facade.outputs import Outputs
from triggers.catalog import Names
from triggers.models import Job
from triggers.specs import folded
from triggers.specs.text import LONGEST_NAME

if TYPE_CHECKING:
    from scheduler_project.facade import Scheduler

_MOST_SUGGESTED_FROM = 2000


class Scope(Outputs):
    """Widens what `Core` and `History` read. It keeps no list of companies, so it sees later ones too."""

    def __init__(self, scheduler: "Scheduler") -> None:
        super().__init__(actor=scheduler.actor)
        self._scheduler = scheduler

    def each(self, *, after: str | None = None, limit: int | None = None) -> list["Scheduler"]:
        """A `Scheduler` for each company, by slug: all, or a page of `limit` after the slug `after`."""
        rows = self._own_companies().filter(slug__gt=(after or "").replace("\0", ""))
        return [self._scheduler_of(company) for company in rows[:limit]]

    @property
    def _company(self) -> NoReturn:
        raise Refused(phrase("This is for one company at a time. Choose the company first."))

    @property
    def _scope_name(self) -> str:
        return phrase("your companies")

    def _own(self, path: str = "company", role: Role = Role.VIEWER) -> Q:
        ids = self._company_ids(role)
        return Q() if ids is None else Q((f"{path}__in", id_list(ids)))

    def _slugs(self, company_ids: Collection[int]) -> dict[int, str]:
        return dict(Company.objects.filter(pk__in=set(company_ids)).values_list("id", "slug"))

    def _executions(self) -> QuerySet[Execution]:
        ids = self._company_ids(Role.VIEWER)
        # No index serves the sum. Otherwise a look at one company's rows would try each id on that index too.
        company = ExpressionWrapper(F("company_id") + 0, BigIntegerField())
        return Execution.objects.all() if ids is None else Execution.objects.filter(In(company, id_list(ids)))

    def _company_ids(self, role: Role) -> list[int] | None:
        """Those in which the actor has that role. None stands for all that there are."""
        all_exist = (
            settings.AGENDA.multi_tenant_enabled and not Company.objects.exclude(deleted_at=None).exists()
        )
        if all_exist and self.actor.superuser:
            return None
        ids = self.actor.grants if all_exist else self._own_companies().values_list("id", flat=True)
        return [key for key in ids if self._has(role, key)]

    def _scheduler_of(self, company: Company) -> "Scheduler":
        return type(self._scheduler)(company, actor=self.actor)

    def _jobs(self) -> QuerySet[Job]:
        return Job.objects.filter(self._own())

    def _jobs_named(self, typed: str, among: QuerySet[Job] | None = None) -> QuerySet[Job]:
        """In each company, the job that the name means there. Raises NotFound if none has one."""
        jobs = self._jobs() if among is None else among
        names = list(jobs.values_list("name", flat=True).distinct())
        wanted = folded(typed)
        if not (spellings := [name for name in names if folded(name) == wanted]):
            typed = typed[:LONGEST_NAME]
            advice = suggestion(typed, names[:_MOST_SUGGESTED_FROM])
            raise NotFound(
                phrase("No company has a job named {typed!r}.{advice}", typed=typed, advice=advice)
            )
        jobs = jobs.filter(name__in=spellings)
        if len(spellings) == 1:
            return jobs
        by_company: dict[int, dict[str, int]] = defaultdict(dict)
        for company_id, name, key in jobs.values_list("company_id", "name", "id"):
            by_company[company_id][name] = key
        return jobs.filter(pk__in=[own[Names("job", own).resolve(typed)] for own in by_company.values()])

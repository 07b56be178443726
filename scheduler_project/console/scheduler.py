from functools import cached_property
from typing import TypeAlias

from executors.errors import phrase
from executors.models import Role
from orchestration.scheduling.tag_uses import TagUses, tag_uses
from scheduler_project.facade import Scheduler
from scheduler_project.facade.all_companies.overview import OverviewOfAll
from scheduler_project.facade.job_views import JobView
from scheduler_project.facade.overview import Overview
from scheduler_project.facade.renames import latest_name


class ConsoleScheduler(Scheduler, Overview):
    """The facade as the screens see it: for one user, in one company."""

    @property
    def may_operate(self) -> bool:
        return self.grant.covers(Role.OPERATOR)

    @property
    def operated(self) -> set[str]:
        return {self.company} if self.may_operate else set()

    @property
    def may_define(self) -> bool:
        return self.grant.covers(Role.ADMIN)

    def require(self, role: Role) -> None:
        """For a page whose only purpose is a change, so that nobody fills in a form in vain."""
        self._require(role)

    def executor_names(self) -> list[str]:
        return [one.name for one in self.executors()]

    def tag_uses(self) -> dict[str, TagUses]:
        return tag_uses(self._company)

    def require_right_to_manage_executors(self) -> None:
        self._require_ha(phrase("Managing executors"))

    def followed_job(self, name: str, key: int | None = None) -> JobView:
        """The job of a form that has been open a while: by its id, or by a name that it has or had."""
        current = self._company.jobs.filter(pk=key).values_list("name", flat=True).first() if key else None
        return self.job(current or latest_name(self._company, name))

    def require_right_to_import(self) -> None:
        self._require(Role.ADMIN)
        self._require_server_access(phrase("Importing"))


class ConsoleAllCompanies(OverviewOfAll):
    """The same, in all of the user's companies."""

    @cached_property
    def operated(self) -> set[str]:
        """The slugs of those in which the user is an operator, or more."""
        rows = self._own_companies().values_list("id", "slug")
        return {slug for key, slug in rows if self._has(Role.OPERATOR, key)}

    @property
    def may_operate(self) -> bool:
        return bool(self.operated)

    def require(self, role: Role) -> None:
        self._allowed(list(self._own_companies()), role)


ConsoleScope: TypeAlias = ConsoleScheduler | ConsoleAllCompanies

from executors.errors import phrase
from executors.models import Role
from orchestration.scheduling.tag_uses import TagUses, tag_uses
from scheduler_project.facade import Scheduler
from scheduler_project.facade.job_views import JobView
from scheduler_project.facade.overview import Overview


class ConsoleScheduler(Scheduler, Overview):
    """The facade as the screens see it: for one user, in one company."""

    @property
    def may_operate(self) -> bool:
        return self.grant.covers(Role.OPERATOR)

    @property
    def may_define(self) -> bool:
        return self.grant.covers(Role.ADMIN)

    def require(self, role: Role) -> None:
        """For a page whose only purpose is a change, so that nobody fills in a form in vain."""
        self._require(role)

    def tag_uses(self) -> dict[str, TagUses]:
        return tag_uses(self._company)

    def require_right_to_manage_executors(self) -> None:
        self._require_ha(phrase("Managing executors"))

    def followed_job(self, name: str, key: int | None = None) -> JobView:
        """The job of a form that has been open a while: by its id, or by a name that it has or had."""
        current = self._company.jobs.filter(pk=key).values_list("name", flat=True).first() if key else None
        return self.job(current or self._latest_name(name))

    def require_right_to_import(self) -> None:
        self._require(Role.ADMIN)
        self._require_server_access(phrase("Importing"))

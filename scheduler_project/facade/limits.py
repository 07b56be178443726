"""What keeps companies from crowding each other out: shared semaphores, and each one's `concurrency`."""

from executors.errors import Refused, phrase
from executors.models import Role
from scheduler_project.facade.definitions import Definitions, faults_within
from scheduler_project.facade.diffs import change_views
from scheduler_project.facade.job_views import ApplyResult
from scheduler_project.facade.revisions import require_revision
from triggers import catalog
from triggers.catalog import Applied, Names, company_limits, shared_semaphores
from triggers.specs.companies import CompanySpec, SharedSpec
from triggers.specs.faults import some_of


class Limits(Definitions):
    def set_concurrency(self, limit: int | None) -> None:
        """The most runs that the company has at once in the whole cluster, or None for no limit.

        Those that are running go on, also above a lower limit.
        """
        self._require_superuser(phrase("A company's `concurrency`"))
        limit = None if limit is None else CompanySpec.parse({"concurrency": limit}).concurrency
        with self._defining(Role.ADMIN):
            self._save_concurrency(limit)

    def _save_concurrency(self, limit: int | None, *, diff: bool = False) -> ApplyResult:
        applied = Applied()
        company_limits.save(self._company, limit, applied)
        if applied.changes:  # A company's admin may apply a file that leaves it as it is.
            self._require_superuser(phrase("A company's `concurrency`"))
        self._audit_changes(applied.changes)
        return self._result_of(applied, diff=diff)

    def _save_shared_semaphore(self, name: str, limit: int, if_revision: str | None) -> ApplyResult:
        self._require_superuser(phrase("A shared semaphore"))
        applied = Applied()
        with self._changing(), faults_within("semaphores", name):
            [(name, limit)] = SharedSpec.parse({"semaphores": {name: limit}}).semaphores.items()
            catalog.lock_shared()
            limits = {row.name: {"limit": row.capacity} for row in shared_semaphores.stored().values()}
            name = Names("semaphore", limits).find(name) or name
            require_revision(if_revision, limits.get(name), phrase("The semaphore {name!r}", name=name))
            shared_semaphores.add({name: limit}, applied)
            shared_semaphores.finish({name: limit}, applied, prune=False)
            self._audit_shared(applied.changes)
        return self._result_of(applied)

    def _delete_shared_semaphore(self, name: str) -> None:
        self._require_superuser(phrase("A shared semaphore"))
        applied = Applied()
        with self._changing():
            catalog.lock_shared()
            rows = shared_semaphores.stored()
            row = rows[Names("semaphore", rows).resolve(name)]
            if slugs := shared_semaphores.delete_unless_used(row, applied):
                raise Refused(
                    phrase(
                        "The shared semaphore {name!r} cannot be deleted: jobs of {companies} use it. "
                        "Take it out of those jobs first.",
                        name=row.name,
                        companies=some_of(slugs),
                    )
                )
            self._audit_shared(applied.changes)

    def _result_of(self, applied: Applied, *, diff: bool = False) -> ApplyResult:
        changes = tuple(change_views(applied.changes, diff))
        return ApplyResult(company=self.company, changes=changes, warnings=(), dry_run=False)

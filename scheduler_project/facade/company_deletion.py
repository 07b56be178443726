"""Deleting a company with all that it has."""

import time
from collections.abc import Callable

from executors import companies
from executors.clock import database_now
from executors.errors import Refused, phrase
from executors.models import Company
from orchestration.housekeeping import company_removal
from orchestration.models import AuditEntry, Execution
from orchestration.scheduling import holds
from scheduler_project.facade.core import View
from scheduler_project.facade.holds import Holds
from triggers.catalog import lock_names
from triggers.specs.text import is_storable

_POLL_INTERVAL = 0.5
# Seconds of removal between two reports, and in a call that does not wait.
_REMOVAL_SLICE = 2.0


class CompanyDeletion(View):
    """`contents` counts what the company had when the call began, by kind.

    While it has `runs_left` it is only on hold. Once it is `deleted` nobody finds it, and there is no way
    back. When it is `removed`, its last row is gone.
    """

    company: str
    name: str
    contents: dict[str, int]
    runs_left: int
    deleted: bool
    removed: bool = False


class CompanyDeleting(Holds):
    def delete_company(
        self,
        slug: str,
        *,
        dry_run: bool = False,
        wait: bool = True,
        timeout: float | None = None,
        on_progress: Callable[[CompanyDeletion], None] | None = None,
    ) -> CompanyDeletion:
        """Put it on hold, wait until its runs have ended, and remove it with all that it has.

        `dry_run` only says what would go. Without `wait`, or after a TimeoutError, one that still has runs
        stays on hold: call again, or end the hold to keep it. Beat finishes a removal that has begun.
        `on_progress` is told how things stand before anything changes, and then whenever that changes.
        """
        self._require_superuser(phrase("Deleting a company"))
        company = _deletable(slug)
        state = CompanyDeletion(
            company=company.slug,
            name=company.name,
            contents=_contents(company),
            runs_left=company_removal.runs_left(company),
            deleted=bool(company.deleted_at),
        )
        if dry_run:
            return state
        tell = on_progress or (lambda state: None)
        tell(state)
        deadline = None if timeout is None else time.monotonic() + timeout
        if not (state.deleted or holds.in_force(database_now()).filter(company=company, ends_at=None)):
            type(self)(company.slug, actor=self.actor).hold()
        while True:
            before, state = state, self._advance_deletion(company, state)
            if state != before:
                tell(state)
            if state.removed or (not wait and (before.deleted or not state.deleted)):
                return state
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(
                    f"{company.slug} is deleted, but not all removed yet. Beat carries that on."
                    if state.deleted
                    else f"{company.slug} has not finished its runs yet. It stays on hold."
                )
            if not state.deleted:
                time.sleep(_POLL_INTERVAL)

    def _advance_deletion(self, company: Company, state: CompanyDeletion) -> CompanyDeletion:
        if state.deleted:
            removed = company_removal.remove_for(company.pk, _REMOVAL_SLICE)
            return state.model_copy(update={"removed": removed})
        with self._changing() as now:
            lock_names(company.pk, "hold")
            # Somebody else may be deleting it too.
            deleted = not Company.objects.filter(pk=company.pk, deleted_at=None).exists()
            if not deleted and not holds.in_force(now).filter(company=company).exists():
                raise Refused(
                    phrase("Somebody has ended the hold of {company}, so it stays.", company=company.slug)
                )
            left = 0 if deleted else company_removal.runs_left(company)
            if not (deleted or left) and (deleted := company_removal.mark_if_idle(company, now)):
                jobs, executions = state.contents["jobs"], state.contents["executions"]
                self._audit("company.deleted", company.slug, shared=True, jobs=jobs, executions=executions)
        return state.model_copy(update={"deleted": deleted, "runs_left": 0 if deleted else left or 1})


def _deletable(slug: str) -> Company:
    """Also one whose removal has begun, which nothing else finds."""
    slug = slug.strip().lower()
    if slug == companies.DEFAULT:
        raise Refused(phrase("The company {company} always exists, and cannot be deleted.", company=slug))
    if not slug or not is_storable(slug):
        raise companies.unknown_company(slug)
    company = Company.objects.filter(slug=slug, deleted_at__isnull=False).first()
    if company is None:
        company = companies.resolve(slug)
        company_removal.refuse_if_code_names(company, database_now())
    return company


def _contents(company: Company) -> dict[str, int]:
    return {
        "jobs": company.jobs.count(),
        "executions": Execution.objects.filter(company=company).count(),
        "semaphores": company.semaphores.count(),
        "calendars": company.calendars.count(),
        "tags": company.tags.count(),
        "alert_rules": company.alert_rules.count(),
        "secrets": company.secrets.count(),
        "members": company.memberships.count(),
        "tokens": company.tokens.filter(revoked_at=None).count(),
        "audit_entries": AuditEntry.objects.filter(company=company).count(),
    }

"""Jobs as code: applying and exporting whole documents."""

from typing import Self

from django.conf import settings

from executors import companies
from executors.errors import Forbidden, NotFound, Refused, phrase
from executors.models import Role
from scheduler_project.facade.company_files import CompanyFiles
from scheduler_project.facade.job_views import ApplyResult
from scheduler_project.facade.reviewers import as_reviewed_by
from triggers import catalog, jobfile
from triggers.specs import Document, Fault, Invalid, KeyPath, folded


class JobFiles(CompanyFiles):
    def apply(
        self,
        source: jobfile.Source,
        *,
        dry_run: bool = False,
        diff: bool = False,
        prune: bool = False,
        on_progress: catalog.Progress | None = None,
        other_companies: bool = False,
    ) -> ApplyResult:
        """Make the definitions what a job file says: all of it, or nothing. Text is the file's content.

        `prune` deletes the jobs, semaphores, calendars, alert rules and groups' roles that it leaves out.
        `on_progress` is called with the number of jobs done and the number in all. A fault raises `Invalid`,
        with its line and key.

        `diff` adds each change's values before and after, and its job's next fires. Any member may ask for
        that in a dry run.

        A Path may be a folder. If this Scheduler is for a named company, a file's `companies` may have others
        only with `other_companies`.
        """
        try:
            file = jobfile.load(source, self._slug)
        except jobfile.PartlyValid as partly:
            faults = [*partly.faults, *self._faults_in(partly.rest, prune)]
            raise Invalid(sorted(faults, key=lambda fault: fault.line or 0)) from None
        if isinstance(file, jobfile.CompaniesFile):
            for part in () if other_companies else file.companies:
                with file.locating_faults(part):
                    self._refuse_another(part.slug, ())
        try:
            return self._apply_file(file, dry_run, diff, prune, on_progress)
        except (Forbidden, NotFound) as refusal:
            if not (dry_run and diff) or (review := as_reviewed_by(self.actor, file, refusal)) is None:
                raise
        reviewer = type(self)(self._slug, actor=review.actor)
        return review.shown(reviewer._apply_file(review.file, True, True, prune, on_progress))

    def export(self) -> Document:
        """All that is not declared in code, with secrets by name only. See `triggers.jobfile.dump`."""
        return catalog.export(self._company)

    def _apply_file(
        self,
        file: jobfile.JobFile | jobfile.CompaniesFile,
        dry_run: bool,
        diff: bool,
        prune: bool,
        on_progress: catalog.Progress | None,
    ) -> ApplyResult:
        if isinstance(file, jobfile.CompaniesFile):
            return self._apply_to_companies(
                file, dry_run=dry_run, diff=diff, prune=prune, on_progress=on_progress
            )
        result = self._apply(file, dry_run=dry_run, diff=diff, prune=prune, on_progress=on_progress)
        return result.with_warnings(file.warnings(settings.AGENDA.timezone))

    def _apply(
        self,
        file: jobfile.JobFile,
        *,
        dry_run: bool,
        prune: bool,
        diff: bool = False,
        on_progress: catalog.Progress | None = None,
    ) -> ApplyResult:
        with file.locating_faults(), self._undoable(dry_run):
            target = self._for_company(file.document.company)
            with target._defining(Role.ADMIN) as now:
                document = target._with_permitted_tags(file.document)
                return target._define(
                    document, now, dry_run=dry_run, diff=diff, prune=prune, on_progress=on_progress
                )

    def _faults_in(self, file: jobfile.JobFile, prune: bool) -> tuple[Fault, ...]:
        """Those that only the database can show, such as an unknown calendar."""
        try:
            self._apply(file, dry_run=True, prune=prune)
        except Refused as refusal:
            return refusal.faults if isinstance(refusal, Invalid) else ()
        return ()

    def _for_company(self, named: str | None) -> Self:
        """A fresh facade, so that this one never remembers a company that a rollback took back."""
        self._refuse_another(named, ("company",))
        target = type(self)(named or self._slug, actor=self.actor)
        if named and self.actor.superuser:
            try:
                company, made = companies.ensure(named)
            except Refused as error:
                raise Invalid([Fault(("company",), str(error))]) from None
            if made:
                target._audit("company.created", company.slug)
        return target

    def _refuse_another(self, named: str | None, path: KeyPath) -> None:
        if named and self._slug and folded(named) != folded(self._slug):
            message = phrase(
                "The file is for {named!r}, but {asked!r} was asked for. Change one, or remove it.",
                named=named,
                asked=self._slug,
            )
            raise Invalid([Fault(path, message)])

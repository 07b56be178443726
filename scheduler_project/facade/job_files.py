"""Jobs as code: applying and exporting whole documents."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from django.conf import settings

from executors import companies
from executors.errors import Refused, phrase
from executors.models import Role
from scheduler_project.facade.definitions import Definitions
from scheduler_project.facade.job_views import ApplyResult
from triggers import catalog, jobfile
from triggers.jobfile.reading import LARGEST_FILE
from triggers.specs import Document, Fault, Invalid, folded

Source = Path | str | bytes | Mapping[str, Any] | Document


class JobFiles(Definitions):
    def apply(
        self,
        source: Source,
        *,
        dry_run: bool = False,
        prune: bool = False,
        on_progress: catalog.Progress | None = None,
    ) -> ApplyResult:
        """Make the definitions what a job file says: all of it, or nothing. Text is the file's content.

        `prune` deletes the jobs, semaphores and calendars that it leaves out. `on_progress` is called with
        the number of jobs done and the number in all. A fault raises `Invalid`, with its line and key.
        """
        try:
            file = _read(source)
        except jobfile.PartlyValid as partly:
            faults = [*partly.faults, *self._faults_in(partly.rest, prune)]
            raise Invalid(sorted(faults, key=lambda fault: fault.line or 0)) from None
        result = self._apply(file, dry_run=dry_run, prune=prune, on_progress=on_progress)
        return result.with_warnings(file.warnings(settings.AGENDA.timezone))

    def export(self) -> Document:
        """All that is not declared in code, with secrets by name only. See `triggers.jobfile.dump`."""
        return catalog.export(self._company)

    def _apply(
        self,
        file: jobfile.JobFile,
        *,
        dry_run: bool,
        prune: bool,
        on_progress: catalog.Progress | None = None,
    ) -> ApplyResult:
        with file.locating_faults(), self._undoable(dry_run):
            target = self._for_company(file.document.company)
            with target._defining(Role.ADMIN) as now:
                document = target._with_permitted_tags(file.document)
                return target._define(document, now, dry_run=dry_run, prune=prune, on_progress=on_progress)

    def _faults_in(self, file: jobfile.JobFile, prune: bool) -> tuple[Fault, ...]:
        """Those that only the database can show, such as an unknown calendar."""
        try:
            self._apply(file, dry_run=True, prune=prune)
        except Refused as refusal:
            return refusal.faults if isinstance(refusal, Invalid) else ()
        return ()

    def _for_company(self, named: str | None) -> Self:
        """A fresh facade, so that this one never remembers a company that a rollback took back."""
        if named and self._slug and folded(named) != folded(self._slug):
            message = phrase(
                "The file is for {named!r}, but {asked!r} was asked for. Change one, or remove it.",
                named=named,
                asked=self._slug,
            )
            raise Invalid([Fault(("company",), message)])
        target = type(self)(named or self._slug, actor=self.actor)
        if named and self.actor.superuser:
            try:
                company, made = companies.ensure(named)
            except Refused as error:
                raise Invalid([Fault(("company",), str(error))]) from None
            if made:
                target._audit("company.created", company.slug)
        return target

    def _with_permitted_tags(self, document: Document) -> Document:
        """Others than a superuser may repeat the bindings that there are, as an export does."""
        if self.actor.superuser or not document.tags or not settings.AGENDA.ha_enabled:
            return document
        bound = {
            (folded(tag.name), folded(str(reference)))
            for tag in self._company.tags.select_related("executor")
            for reference in (tag.executor.name, tag.executor.uuid)
        }
        if any((folded(tag), folded(executor)) not in bound for tag, executor in document.tags.items()):
            self._require_superuser(phrase("Binding a tag to an executor"))
        return document.model_copy(update={"tags": {}})


def _read(source: Source) -> jobfile.JobFile:
    if isinstance(source, Path):
        try:
            with source.open("rb") as file:
                return jobfile.read(file.read(LARGEST_FILE + 1))
        except OSError as error:
            raise Refused(phrase("Cannot read {source}: {why}.", source=source, why=error.strerror)) from None
    if isinstance(source, str) and re.fullmatch(r"[^\n:]{1,500}\.(ya?ml|json)", source):
        raise Refused(
            phrase(
                "Text is taken as a job file's content. To read that file, pass Path({source!r}).",
                source=source,
            )
        )
    if isinstance(source, str | bytes):
        return jobfile.read(source)
    return jobfile.JobFile(source) if isinstance(source, Document) else jobfile.read_data(source)

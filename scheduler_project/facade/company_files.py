"""Applying a file for many companies: all of them, or none."""

from collections.abc import Iterable, Iterator, Mapping

from django.conf import settings

from executors import companies, primaries
from executors.clock import database_now
from executors.errors import Refused, phrase
from executors.models import Company, Role
from executors.roster import load_executors
from scheduler_project.facade.diffs import change_views
from scheduler_project.facade.job_views import ApplyResult
from scheduler_project.facade.shared import Shared
from triggers import catalog
from triggers.catalog import Applied, Change, company_limits
from triggers.catalog.batches import batches
from triggers.catalog.stored_companies import StoredCompany, read_ahead
from triggers.catalog.templates import TemplateRecords, other_users
from triggers.jobfile import CompaniesFile, CompanyPart
from triggers.models import Semaphore
from triggers.specs import Document, Fault, Invalid
from triggers.specs.faults import some_of


class CompanyFiles(Shared):
    def _apply_to_companies(
        self,
        file: CompaniesFile,
        *,
        dry_run: bool,
        diff: bool,
        prune: bool,
        on_progress: catalog.Progress | None,
    ) -> ApplyResult:
        if file.shared is not None:
            self._require_superuser(phrase("`shared`"))
        shared, results, records = Applied(), [], TemplateRecords()
        with self._undoable(dry_run):
            if self.actor.superuser:  # Two of these could each make a company that the other waits for.
                catalog.lock_shared()
            rows, made = self._companies_of(file)
            for row in rows.values():
                self._acting_in(row)._require(Role.ADMIN)
            catalog.lock(*(row.pk for row in rows.values()))
            records.read([row.pk for row in rows.values()])
            records.name_url_secrets(file.templates, [row.pk for row in rows.values()])
            if file.shared is not None:
                with file.locating_faults():
                    self._apply_shared(file.shared, database_now(), shared, prune=prune)
            limits = _changing_limits(file, rows)
            done, total = 0, sum(len(part.document.jobs) for part in file.companies)
            each_stored = read_ahead([(rows[part.slug], part.document) for part in file.companies])
            for part, stored in zip(file.companies, each_stored, strict=True):
                with file.locating_faults(part):
                    target = self._acting_in(stored.company)
                    results.append(
                        target._apply_part(
                            part, stored, records, limits[part.slug], part.slug in made, prune, diff
                        )
                    )
                done += len(part.document.jobs)
                if on_progress:
                    on_progress(done, total)
            self._account_for_the_rest(file, records, shared, prune)
            # Elections and gates wait for these rows until the commit, so they are changed last.
            for part in file.companies:
                if (name := part.document.name) is not None and name != rows[part.slug].name:
                    results.append(self._acting_in(rows[part.slug])._set_name(name, diff))
                if limits[part.slug]:
                    results.append(
                        self._acting_in(rows[part.slug])._set_limits(part, limits[part.slug], diff)
                    )
            results += self._set_concurrencies(file, rows, prune, diff)
            if file.shared is not None:
                with file.locating_faults():
                    self._finish_shared(file.shared, database_now(), shared, prune=prune)
            self._audit_shared(shared.changes)
        if made and not dry_run:
            primaries.fill_vacancies(load_executors(database_now()).values())
        return _as_one(shared, results, dry_run, diff).with_warnings(file.warnings(settings.AGENDA.timezone))

    def _companies_of(self, file: CompaniesFile) -> tuple[dict[str, Company], set[str]]:
        """By slug, and the slugs of those that it made. To an outsider, a company does not exist."""
        rows: dict[str, Company] = {}
        made = set()
        stored = companies.every()
        for slugs in batches(part.slug for part in file.companies):
            rows |= {row.slug: row for row in stored.filter(slug__in=slugs) if self.actor.grant_in(row.pk)}
        for part in file.companies:
            if part.slug in rows:
                continue
            with file.locating_faults(part):
                if not self.actor.superuser:
                    rows[part.slug] = type(self)(part.slug, actor=self.actor)._company
                    continue
                try:
                    rows[part.slug], is_new = companies.ensure(part.slug, part.document.name or "")
                except Refused as error:
                    raise Invalid([Fault((), str(error))]) from None
                if is_new:
                    made.add(part.slug)
        return rows, made

    def _apply_part(
        self,
        part: CompanyPart,
        stored: StoredCompany,
        records: TemplateRecords,
        limits: Mapping[str, int],
        is_new: bool,
        prune: bool,
        diff: bool,
    ) -> ApplyResult:
        """This facade acts in the part's company. The semaphores in `limits` keep those for now."""
        now = database_now()
        made = [Change("created", "company", part.slug)] if is_new else []
        self._audit_changes(made)
        document = records.keeping_pauses(self._company, part)
        document = document.model_copy(update={"semaphores": {**document.semaphores, **limits}})
        try:
            result = self._define(
                self._with_permitted_tags(document),
                now,
                diff=diff,
                prune=prune,
                url_secrets=records.url_secrets,
                made_by=part.made_by,
                stored=stored,
            )
        except Refused as refusal:
            if isinstance(refusal, Invalid):
                raise
            raise type(refusal)(phrase("{company}: {why}", company=part.slug, why=refusal)) from None
        recorded = Applied()
        if part.document.use is not None or prune:
            records.save(self._company, part, recorded)
            self._audit_changes(recorded.changes)
        changes = (*change_views([*made, *recorded.changes], diff), *result.changes)
        return result.model_copy(update={"changes": changes}).with_warnings(recorded.warnings)

    def _set_limits(self, part: CompanyPart, names: Iterable[str], diff: bool) -> ApplyResult:
        limits = {name: part.document.semaphores[name] for name in names}
        return self._define(Document.model_construct(semaphores=limits), database_now(), diff=diff)

    def _account_for_the_rest(
        self, file: CompaniesFile, records: TemplateRecords, applied: Applied, prune: bool
    ) -> None:
        """Templates that no company of the file uses, and companies that the file gives none."""
        if not file.templates:
            return
        if self.actor.superuser:
            used = {template for part in file.companies for template in part.expansion.templates}
            records.save_unused(file.templates, used, applied, prune=prune)
        given = {part.slug for part in file.companies if part.document.use is not None}
        slugs = [slug for key, slug in other_users(file.templates, given).items() if self.actor.grant_in(key)]
        listed = {part.slug for part in file.companies}
        if left_out := [slug for slug in slugs if slug not in listed]:
            applied.warnings.append(
                phrase(
                    "The file leaves out {companies}, whose jobs stay as its templates last made them.",
                    companies=some_of(left_out),
                )
            )
        if silent := [slug for slug in slugs if slug in listed]:
            applied.warnings.append(
                phrase(
                    "The file has no `use` for {companies}, whose jobs stay as its templates last made them.",
                    companies=some_of(silent),
                )
            )

    def _set_concurrencies(
        self, file: CompaniesFile, rows: Mapping[str, Company], prune: bool, diff: bool
    ) -> Iterator[ApplyResult]:
        """Only a superuser's `prune` lifts one that the file leaves out."""
        stored = company_limits.stored()
        for part in file.companies:
            row, limit = rows[part.slug], part.document.concurrency
            if limit != stored.get(row.pk) and (limit or (prune and self.actor.superuser)):
                yield self._acting_in(row)._save_concurrency(limit, diff=diff)

    def _set_name(self, name: str, diff: bool) -> ApplyResult:
        Company.objects.filter(pk=self._company.pk).update(name=name)
        before, after = {"name": self._company.name}, {"name": name}
        changes = [Change("updated", "company", self.company, ("name",), before=before, after=after)]
        self._audit_changes(changes)
        return self._result_of(Applied(changes=changes), diff=diff)


def _changing_limits(file: CompaniesFile, rows: Mapping[str, Company]) -> dict[str, dict[str, int]]:
    """By company: the stored limit of each semaphore to which the file gives another."""
    parts = {rows[part.slug].pk: part for part in file.companies}
    limits: dict[str, dict[str, int]] = {part.slug: {} for part in file.companies}
    for keys in batches(parts):
        stored = Semaphore.objects.filter(company__in=keys).values_list("company", "name", "capacity")
        for key, name, limit in stored:
            if parts[key].document.semaphores.get(name, limit) != limit:
                limits[parts[key].slug][name] = limit
    return limits


def _as_one(shared: Applied, results: list[ApplyResult], dry_run: bool, diff: bool) -> ApplyResult:
    """A warning that many companies have is given once."""
    changes = change_views(shared.changes, diff)
    warned: dict[str, list[str]] = {}
    for result in results:
        changes += (change.model_copy(update={"company": result.company}) for change in result.changes)
        for warning in dict.fromkeys(result.warnings):
            warned.setdefault(warning, []).append(result.company)
    warnings = (
        phrase("{company}: {why}", company=some_of(slugs), why=warning) for warning, slugs in warned.items()
    )
    return ApplyResult.model_construct(
        company="",
        companies=tuple(dict.fromkeys(result.company for result in results)),
        dry_run=dry_run,
        changes=tuple(changes),
        warnings=(*shared.warnings, *warnings),
    )

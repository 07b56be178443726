"""Remembering which templates made a company's jobs. The engine reads none of it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

from executors.errors import phrase
from executors.models import Company
from triggers.catalog import bulk
from triggers.catalog.alerts import common_secret_names, free_secret_name, secrets_by_url
from triggers.catalog.batches import batches
from triggers.catalog.outcomes import Applied, Change
from triggers.jobfile import CompanyPart
from triggers.jobfile.reading import parse
from triggers.jobfile.sealing import Sealer, alert_urls_in
from triggers.jobfile.templates import Template
from triggers.jobfile.tree import member_of
from triggers.models import AppliedTemplate, Job
from triggers.specs import JobSpec, folded
from triggers.specs.companies import CompanySpec
from triggers.specs.document import name_of
from triggers.specs.values import flag


class TemplateRecords:
    """For one apply or export, in which many companies have the same text."""

    def __init__(self) -> None:
        self._tree = cache(lambda source: parse(source).tree)
        self._template = cache(lambda name, source: Template(name, self.tree(source)))
        # The secret's name for each alert URL that is written in a template.
        self.url_secrets: dict[str, str] = {}
        self._sources_without_urls: dict[Template, str] = {}
        self._stored: defaultdict[int | None, list[AppliedTemplate]] = defaultdict(list)

    def read(self, company_ids: Iterable[int]) -> None:
        for ids in batches(company_ids):
            for row in AppliedTemplate.objects.filter(company__in=ids):
                self._stored[row.company_id].append(row)

    def name_url_secrets(self, templates: Iterable[Template], company_ids: Iterable[int]) -> None:
        """With the same names in all companies, each keeps the same text, and the export has one template."""
        urls = dict.fromkeys(url for template in templates for url in alert_urls_in(template))
        self.url_secrets = common_secret_names(urls, company_ids)

    def of(self, company: Company) -> list[AppliedTemplate]:
        """As `read` found them, in the order of its `use`."""
        return self._stored[company.pk]

    def tree(self, text: str) -> Any:
        return self._tree(text)

    def keys_from(self, row: AppliedTemplate) -> dict[str, object]:
        """What the template gave that company."""
        values = {folded(name): value for name, value in self.tree(row.variables).items()}
        return self._template(row.name, row.source).filled(values)

    def save(self, company: Company, part: CompanyPart, applied: Applied) -> None:
        """Call once the company's jobs are stored."""
        known = cache(partial(secrets_by_url, company))
        wanted = [
            self._row(company, template, part.expansion.values, known)
            for template in part.expansion.templates
        ]
        self._replace(self.of(company), wanted, applied)
        _mark_jobs(company, part, applied)

    def save_unused(
        self, templates: Collection[Template], used: Collection[Template], applied: Applied, *, prune: bool
    ) -> None:
        """Those of a file's `templates` that none of its companies uses are kept too, for the export."""
        names, taken_up = ({template.name for template in some} for some in (templates, used))
        rows = AppliedTemplate.objects.filter(company=None)
        rows.filter(name__in=taken_up).delete()
        wanted = [self._row(None, template, {}, dict) for template in templates if template not in used]
        self._replace([row for row in rows if prune or row.name in names], wanted, applied)

    def keeping_pauses(self, company: Company, part: CompanyPart) -> CompanySpec:
        """A template's `paused: false` lifts only a pause that the template made, and never an operator's."""
        made_by, document = part.made_by, part.document
        resuming = {
            job.name
            for job in document.jobs
            if job.name in made_by and False in (job.paused, *(one.paused for one in job.triggers))
        }
        if not resuming:
            return document
        earlier = {name_of(job): job for row in self.of(company) for job in jobs_in(self.keys_from(row))}
        jobs = (
            _keeping_pauses(job, earlier.get(job.name)) if job.name in resuming else job
            for job in document.jobs
        )
        return document.model_copy(update={"jobs": tuple(jobs)})

    def _row(
        self,
        company: Company | None,
        template: Template,
        values: Mapping[str, object],
        known: Callable[[], Mapping[str, str]],
    ) -> AppliedTemplate:
        urls = []

        def secret_for(url: str) -> str:
            urls.append(url)
            names = {**self.url_secrets, **known()}
            # If no rule of the company has the URL, there is no such secret.
            return names.get(url) or free_secret_name(url, {*self.url_secrets.values(), *names.values()})

        sealer = Sealer(template, secret_for)
        source = self._sources_without_urls.get(template) or sealer.source()
        if not urls:
            self._sources_without_urls[template] = source
        return AppliedTemplate(
            company=company, name=template.name, source=source, variables=sealer.variables(values)
        )

    def _replace(
        self, stored: list[AppliedTemplate], wanted: list[AppliedTemplate], applied: Applied
    ) -> None:
        if list(map(_content, stored)) == list(map(_content, wanted)):
            return
        if stored:
            AppliedTemplate.objects.filter(pk__in=[row.pk for row in stored]).delete()
        bulk.insert(wanted)
        former = {row.name: row for row in stored}
        for row in wanted:
            if (old := former.pop(row.name, None)) is None:
                applied.changes.append(Change("created", "template", row.name))
            elif _content(old) != _content(row):
                keys = ("vars",) if old.source == row.source else ()
                applied.changes.append(Change("updated", "template", row.name, keys))
        applied.changes.extend(Change("deleted", "template", name) for name in former)


def jobs_in(keys: Mapping[str, object]) -> list[object]:
    return jobs if isinstance(jobs := keys.get("jobs"), list) else []


def other_users(templates: Iterable[Template], slugs: Collection[str]) -> dict[int, str]:
    """The companies besides those, by id, that have a template of one of these names."""
    rows = AppliedTemplate.objects.filter(name__in=[one.name for one in templates], company__isnull=False)
    users = rows.order_by("company__slug").values_list("company_id", "company__slug")
    return {key: slug for key, slug in users if slug not in slugs}


def _content(row: AppliedTemplate) -> tuple[str, str, str]:
    return row.name, row.source, row.variables


def _mark_jobs(company: Company, part: CompanyPart, applied: Applied) -> None:
    made_by, defined = part.made_by, {job.name for job in part.document.jobs}
    jobs = Job.with_steps.filter(company=company).values_list("name", "template", "edited_by_hand")
    stored = {name: (template, edited) for name, template, edited in jobs if template}
    outdated = defaultdict(list)
    for name in sorted(made_by.keys() | stored.keys()):
        if stored.get(name) != (made_by.get(name), False):
            outdated[made_by.get(name, "")].append(name)
        if name not in defined:
            applied.warnings.append(
                phrase(
                    "The job {name!r} no longer comes from a template. It stays, and goes on running, "
                    "until an apply with --prune deletes it.",
                    name=name,
                )
            )
    for template, names in outdated.items():
        for batch in batches(names):
            company.jobs.filter(name__in=batch).update(template=template, edited_by_hand=False)


def _keeping_pauses(job: JobSpec, earlier: object) -> JobSpec:
    former = member_of(earlier, "triggers")
    by_name = {name_of(one): one for one in (former if isinstance(former, list) else [former])}
    triggers = tuple(
        trigger
        if trigger.paused is not False or _says_paused(by_name.get(trigger.name) or member_of(former, index))
        else trigger.model_copy(update={"paused": None})
        for index, trigger in enumerate(job.triggers)
    )
    paused = job.paused if job.paused or _says_paused(earlier) else None
    return job.model_copy(update={"paused": paused, "triggers": triggers})


def _says_paused(node: object) -> bool:
    with suppress(ValueError):
        return flag(member_of(node, "paused"))
    return False

"""Executors, tags and primaries, and where a job would run."""

from collections import Counter, defaultdict
from datetime import datetime
from uuid import UUID

from django.conf import settings
from django.db.models import Count

from executors import primaries, retirement
from executors.clock import database_now
from executors.errors import NotFound, Refused, phrase
from executors.models import Company, Executor, ExecutorStatus, Tag
from executors.roster import load_executors
from orchestration.models import Execution
from orchestration.scheduling import rerouting
from orchestration.states import Status
from scheduler_project.facade.core import Core, View
from scheduler_project.facade.revisions import Revised, require_revision
from triggers.catalog import Names, lock_names
from triggers.differences import Definition
from triggers.models import KINDS_IN_A_PROCESS
from triggers.specs import Document, normalised
from triggers.specs.text import is_storable


class BoundTag(View):
    company: str
    name: str


class ExecutorView(Revised):
    """Its tags, roles, `serves` and counts cover only the companies that the actor may see.

    `concurrency` limits its runs of all kinds, and `processes` those that are Python jobs or tasks.
    """

    name: str
    uuid: UUID
    status: str
    tags: list[str]
    # The same tags with their companies, this company's first.
    bound_tags: list[BoundTag]
    primary_of: list[str]
    # Where an operator chose it, whether or not it holds the role now. Elsewhere it is only acting.
    chosen_primary_of: list[str]
    description: str
    version: str
    concurrency: int
    running: int
    processes: int
    processes_in_use: int
    waiting: int
    # Empty means all.
    serves: list[str]
    maintenance: bool
    booted_at: datetime
    pinged_at: datetime
    ping_age: float

    def definition(self) -> Definition:
        return {"description": self.description}

    def others_tags(self, company: str) -> list[tuple[str, list[str]]]:
        """Each name that other companies' tags have, with their slugs. The commonest comes first."""
        slugs = defaultdict(list)
        for tag in self.bound_tags:
            if tag.company != company:
                slugs[tag.name].append(tag.company)
        return sorted(slugs.items(), key=lambda item: -len(item[1]))


class TagView(Revised):
    name: str
    executor: str
    executor_uuid: UUID
    status: str

    def definition(self) -> Definition:
        return {"executor": str(self.executor_uuid)}


class Cluster(Core):
    def executors(self) -> list[ExecutorView]:
        now = database_now()
        companies = (
            Company.objects.all() if self.actor.superuser else Company.objects.filter(pk=self._company.pk)
        )
        slugs = list(companies.values_list("slug", "primary_id", "chosen_primary_id"))
        tags = defaultdict(list)
        bound = Tag.objects.filter(company__in=companies).order_by("company__slug", "name")
        columns = bound.values_list("executor_id", "company__slug", "name")
        for executor_id, slug, name in sorted(columns, key=lambda row: row[1] != self.company):
            tags[executor_id].append(BoundTag(company=slug, name=name))
        load: Counter[tuple[int, str]] = Counter()
        for status in (Status.PREPARING, Status.RUNNING):
            rows = Execution.objects.filter(status=status, company__in=companies).values_list("executor_id")
            load.update({(key, status): count for key, count in rows.annotate(count=Count("id"))})
        in_processes = Execution.objects.filter(
            status=Status.RUNNING, company__in=companies, job__kind__in=KINDS_IN_A_PROCESS
        )
        processes_in_use = Counter(in_processes.values_list("executor_id", flat=True))
        visible = {slug for slug, _, _ in slugs}
        ha = settings.AGENDA.ha_enabled
        # With HA off, each company's slug stands for the one executor.
        implicit = [BoundTag(company=slug, name=slug) for slug in sorted(visible)]
        return [
            ExecutorView(
                name=row.name,
                uuid=row.uuid,
                status=row.status(now).value,
                tags=sorted(tag.name for tag in (tags[row.pk] if ha else implicit)),
                bound_tags=tags[row.pk] if ha else implicit,
                primary_of=[slug for slug, holder, _ in slugs if holder == row.pk],
                chosen_primary_of=[slug for slug, _, chosen in slugs if chosen == row.pk],
                description=row.description,
                version=row.version,
                concurrency=row.concurrency,
                running=load[row.pk, Status.RUNNING],
                processes=row.process_limit,
                processes_in_use=processes_in_use[row.pk],
                waiting=load[row.pk, Status.PREPARING],
                serves=[slug for slug in row.companies if self.actor.superuser or slug in visible],
                maintenance=row.maintenance,
                booted_at=row.booted_at,
                pinged_at=row.pinged_at,
                ping_age=max((now - row.pinged_at).total_seconds(), 0),
            )
            for row in Executor.objects.all()
            if self.actor.superuser or not row.companies or visible.intersection(row.companies)
        ]

    def make_primary(self, executor: str) -> None:
        """It becomes this company's primary, and takes the role back whenever it returns."""
        with self._changing():
            row = self._editable_executor(executor)
            self._require_service(row)
            Company.objects.filter(pk=self._company.pk).update(chosen_primary=row, primary_owed_to=None)
            self._audit("executor.made_primary", row.name)
        self._settle()

    def describe_executor(self, executor: str, description: str, *, if_revision: str | None = None) -> None:
        if len(description) > 500 or not is_storable(description):
            raise Refused(phrase("A description is text of up to 500 characters."))
        with self._changing():
            row = self._editable_executor(executor)
            locked = Executor.objects.filter(pk=row.pk).select_for_update(no_key=True)
            before: Definition | None = next(({"description": one.description} for one in locked), None)
            require_revision(if_revision, before, phrase("The description of {name}", name=row.name))
            Executor.objects.filter(pk=row.pk).update(description=description.strip())
            self._audit(
                "executor.described",
                row.name,
                shared=True,
                before=before,
                after={"description": description.strip()},
            )

    def remove_executor(self, executor: str) -> None:
        """Forget a server that is gone for good. It must be offline, and have no tags."""
        with self._changing() as now:
            row = self._editable_executor(executor)
            if row.status(now) != ExecutorStatus.OFFLINE:
                raise Refused(phrase("{name} is not offline. Stop it first.", name=row.name))
            if tag := row.tags.select_related("company").first():
                raise Refused(
                    phrase(
                        "{name} still has the tag {tag} of {company}. Bind it elsewhere.",
                        name=row.name,
                        tag=tag.name,
                        company=tag.company.slug,
                    )
                )
            self._audit("executor.removed", row.name, shared=True)
            retirement.remove(row)
        self._settle()

    def tags(self) -> list[TagView]:
        now = database_now()
        return [
            TagView(
                name=tag.name,
                executor=tag.executor.name,
                executor_uuid=tag.executor.uuid,
                status=tag.executor.status(now).value,
            )
            for tag in self._company.tags.select_related("executor")
        ]

    def bind_tag(self, tag: str, executor: str, *, if_revision: str | None = None) -> None:
        """Make the tag, or move it to another executor."""
        [name] = Document.parse({"tags": {tag: executor}}).tags
        with self._changing():
            row = self._editable_executor(executor)
            self._require_service(row)
            lock_names(self._company.pk, "tags")
            name = self._tag_names().find(name) or name
            bound = next((one.definition() for one in self.tags() if one.name == name), None)
            require_revision(if_revision, bound, phrase("The tag {name!r}", name=name))
            if not self._company.tags.filter(name=name, executor=row).exists():
                self._company.tags.update_or_create(
                    name=name, defaults={"executor": row, "consumer_boot_id": None}
                )
                self._audit("tag.bound", name, executor=row.name)
        self._settle()

    def delete_tag(self, tag: str) -> None:
        """Jobs that name it use their other tags, or else the primary. With neither they wait."""
        self._require_ha(phrase("Changing tags"))
        with self._changing():
            name = self._tag_names().resolve(tag)
            self._company.tags.filter(name=name).delete()
            self._audit("tag.deleted", name)
        self._settle()

    def _tag_names(self) -> Names:
        return Names("tag", self._company.tags.values_list("name", flat=True))

    def _executor(self, typed: str) -> Executor:
        """By name or UUID."""
        rows = [
            row
            for row in Executor.objects.all()
            if self.actor.superuser or not row.companies or self.company in row.companies
        ]
        matches = [row for row in rows if normalised(str(typed)).lower() in (str(row.uuid), row.uuid.hex)]
        if not matches:
            name = Names("executor", (row.name for row in rows), phrase("See `agenda executors`.")).resolve(
                str(typed)
            )
            matches = [row for row in rows if row.name == name]
        if len(matches) > 1:
            uuids = ", ".join(str(row.uuid) for row in matches)
            raise NotFound(
                phrase(
                    "Several executors are named {name!r}. Use the UUID: {uuids}.",
                    name=matches[0].name,
                    uuids=uuids,
                )
            )
        return matches[0]

    def _editable_executor(self, typed: str) -> Executor:
        self._require_ha(phrase("Managing executors"))
        return self._executor(typed)

    def _require_ha(self, what: str) -> None:
        self._require_superuser(what)
        if not settings.AGENDA.ha_enabled:
            raise Refused(
                phrase(
                    "{what} needs HA: with it off, one executor runs everything. Set ha_enabled "
                    "(AGENDA_HA_ENABLED).",
                    what=what,
                )
            )

    def _require_service(self, executor: Executor) -> None:
        if executor.companies and self.company not in executor.companies:
            raise Refused(
                phrase(
                    "{name} does not serve {company}. Add it to that server's `companies` setting.",
                    name=executor.name,
                    company=self.company,
                )
            )

    def _settle(self) -> None:
        """What the executors would do at their next ping, which may be a minute away."""
        now = database_now()
        primaries.fill_vacancies(load_executors(now).values())
        rerouting.reroute(now)

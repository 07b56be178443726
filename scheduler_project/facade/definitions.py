"""The one way in which the facade changes definitions: its rights, warnings and audit entries."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

from django.conf import settings
from django.db import transaction

from executors.clock import database_now
from executors.errors import Refused, phrase
from executors.models import Role
from orchestration.alerts import destinations, outbox
from orchestration.models import AuditEntry
from orchestration.runtime import sql
from orchestration.scheduling import edits
from scheduler_project.facade.core import Core
from scheduler_project.facade.diffs import change_views, with_next_fires
from scheduler_project.facade.job_views import ApplyResult
from triggers import catalog, handlers, references, secret_uses
from triggers.catalog.batches import batches
from triggers.catalog.stored_companies import StoredCompany
from triggers.specs import Document, Invalid, JobSpec, MemberSpec, Spec, folded
from triggers.specs.surprises import surprises


class Definitions(Core):
    @contextmanager
    def _defining(
        self, role: Role, *, jobs: Iterable[str] | None = None, dry_run: bool = False
    ) -> Iterator[datetime]:
        """Locks the `jobs` of those names, or else all definitions. Gives the time at which that was won."""
        self._require(role)
        with self._undoable(dry_run):
            if jobs is None:
                catalog.lock(self._company.pk)
            else:
                catalog.lock_jobs(self._company.pk, jobs)
            yield database_now()

    @contextmanager
    def _undoable(self, dry_run: bool) -> Iterator[None]:
        with self._changing():
            yield
            if dry_run:
                transaction.set_rollback(True)

    def _define(
        self,
        document: Document,
        now: datetime,
        *,
        dry_run: bool = False,
        diff: bool = False,
        prune: bool = False,
        url_secrets: Mapping[str, str] | None = None,
        made_by: Mapping[str, str] | None = None,
        stored: StoredCompany | None = None,
        on_progress: catalog.Progress | None = None,
    ) -> ApplyResult:
        applied = edits.apply(
            self._company,
            document,
            now,
            prune=prune,
            url_secrets=url_secrets,
            made_by=made_by,
            stored=stored,
            on_progress=on_progress,
        )
        for change in applied.changes:
            if change.reaches_server:
                self._require_server_access(phrase("What the job {name!r} runs", name=change.name))
        if applied.new_alert_urls:
            self._require_server_access(phrase("An alert to a URL"))
        self._require_right_to_change_groups(applied.changes)
        if any(map(_may_remove_a_destination, applied.changes)):
            outbox.drop_for_removed_destinations(self._company, now)
        self._audit_changes(applied.changes)
        changes = change_views(applied.changes, diff)
        # Not validated, which would turn each warning's phrase into plain text.
        return ApplyResult.model_construct(
            company=self.company,
            dry_run=dry_run,
            changes=tuple(with_next_fires(changes, self._company, now) if diff else changes),
            warnings=(
                *applied.warnings,
                *_unknown_handlers(document),
                *_misspelt_params(document),
                *_unused_params(document),
                *self._unknown_secrets(document),
                *(warning for job in document.jobs for warning in secret_uses.mistaken_references(job)),
                *self._undeliverable(document),
                *warnings_about_groups(document.members),
            ),
        )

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

    def _require_right_to_change_groups(self, changes: Iterable[catalog.Change]) -> None:
        """Call once they are saved. The rules are those for a member's role."""
        for change in (change for change in changes if change.kind == "group"):
            before, after = change.before or {}, change.after or {}
            if after and after.get("server_access") != before.get("server_access"):
                self._require_right_to_grant_server_access()
            if before.get("role") == Role.ADMIN and self._has_lost_its_last_admin():
                raise Refused(
                    phrase(
                        "That would leave {company} with no admin. Make someone else an admin first.",
                        company=self.company,
                    )
                )

    def _audit_changes(self, changes: Iterable[catalog.Change]) -> None:
        self._add_to_audit(self._company.pk, map(_entry_of, changes))

    def _audit_shared(self, changes: Iterable[catalog.Change]) -> None:
        entries = (
            _entry_of(change, all_companies=True) if change.kind == "group" else _entry_of(change)
            for change in changes
        )
        self._add_to_audit(None, entries)

    def _audit_each(self, entries: Iterable[tuple[str, str, tuple[str, ...]]]) -> None:
        """Takes the action, the subject and the keys that it concerned."""
        self._add_to_audit(self._company.pk, (_entry(*entry) for entry in entries))

    def _add_to_audit(self, company_id: int | None, entries: Iterable[dict[str, object]]) -> None:
        """Past the ORM, since a large file makes thousands."""
        who = {"company_id": company_id, "actor": self.actor.name[:200], "via": self.actor.via}
        for batch in batches(entries):
            sql.insert(AuditEntry._meta.db_table, [{**who, **entry} for entry in batch])

    def _undeliverable(self, document: Document) -> list[str]:
        rules = [*(document.alerts or ()), *(rule for job in document.jobs for rule in job.alerts)]
        named = dict.fromkeys(name for rule in rules for name in destinations.names_in(rule))
        return list(dict.fromkeys(destinations.problems(self._company, named).values()))

    def _unknown_secrets(self, document: Document) -> list[str]:
        used = dict.fromkeys(name for job in document.jobs for name in _secrets_of(job))
        return [
            phrase(
                "The secret {name!r} is not set, so the jobs that use it will fail. "
                "See `agenda secrets set`.",
                name=name,
            )
            for name in self._unset_secrets(used)
        ]


@contextmanager
def faults_within(*prefix: str | int) -> Iterator[None]:
    """Whoever saves one thing gets paths that start at it, not at the document made around it."""
    try:
        yield
    except Invalid as invalid:
        raise invalid.within(*prefix) from None


def warnings_about(spec: Spec) -> list[str]:
    """For one thing that is saved by itself. A file's warnings have lines: see `JobFile.warnings`."""
    return list(dict.fromkeys(found.message for found in surprises(spec, settings.AGENDA.timezone)))


def warnings_about_groups(members: Collection[MemberSpec] | None) -> list[str]:
    if members and not settings.AGENDA.oidc_issuer:
        return [phrase("A group's role counts only where oidc_issuer is set, and here it is not.")]
    return []


def _may_remove_a_destination(change: catalog.Change) -> bool:
    return "alerts" in (change.before or ()) or change.action == "deleted"


def _entry(action: str, subject: str, keys: tuple[str, ...], **details: object) -> dict[str, object]:
    details = {"keys": keys, **details} if keys else details
    return {"action": action, "subject": subject, "details": details, "before": None, "after": None}


def _entry_of(change: catalog.Change, **details: object) -> dict[str, object]:
    entry = _entry(f"{change.kind}.{change.action}", change.name, change.keys, **details)
    return {**entry, "before": change.before, "after": change.after}


def _unknown_handlers(document: Document) -> list[str]:
    nouns = {"python": phrase("handler"), "task": phrase("Celery task")}
    parts = (part for job in document.jobs for _, part in job.parts())
    used = dict.fromkeys((part.kind, part.target) for part in parts if part.kind in nouns)
    return [
        phrase(
            "The {noun} {name!r} is not known here. It runs only where job_modules has it.",
            noun=nouns[kind],
            name=name,
        )
        for kind, name in used
        if not handlers.is_known(kind, name)
    ]


def _misspelt_params(document: Document) -> list[str]:
    """Only a warning: the workers may have newer code than this process."""
    found: list[str] = []
    for job in document.jobs:
        for path, part in job.parts():
            names = [*part.params, *(name for trigger in job.triggers if not path for name in trigger.params)]
            handler = handlers.if_importable(part.python) if part.python and names else None
            if handler and not handler.parameters.is_decorated:
                found += handler.parameters.misspelt(names)
    return list(dict.fromkeys(found))


def _unused_params(document: Document) -> list[str]:
    return [
        phrase("The job {name!r} has `params`, but only python and task jobs are handed them.", name=name)
        for job in document.jobs
        for path, part in job.parts()
        if part.kind in ("command", "http")
        and (part.params or (not path and any(one.params for one in job.triggers)))
        and (name := f"{job.name}/{part.name}" if path else job.name)
    ]


def _secrets_of(job: JobSpec) -> Iterator[str]:
    for _, part in job.parts():
        options = part.options
        for values in (options.get("env", {}), options.get("headers", {}), part.params):
            yield from sorted(references.secret_names(values))
    for trigger in job.triggers:
        yield from sorted(references.secret_names(trigger.params))

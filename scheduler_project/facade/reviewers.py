"""Whoever may see a company may ask what a job file would change in it, although they could not apply it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from executors import companies
from executors.access import Actor, Grant
from executors.errors import Refused, phrase
from executors.models import Role
from scheduler_project.facade.job_views import ApplyResult
from triggers.catalog import shared_semaphores
from triggers.jobfile import CompaniesFile, JobFile
from triggers.specs import Document, folded
from triggers.specs.faults import some_of

D = TypeVar("D", bound=Document)
# Only an admin may see `members`, and only a superuser may change the others.
_WITHHELD: dict[str, object] = {"tags": {}, "members": None, "concurrency": None}


class Review(NamedTuple):
    """Only ever for a dry run: `actor` has every right in the reviewer's own companies, and in no other."""

    actor: Actor
    # Without what concerns other companies, or only a superuser.
    file: JobFile | CompaniesFile
    warnings: list[str]

    def shown(self, result: ApplyResult) -> ApplyResult:
        """Pruning would name the groups that have a role."""
        changes = tuple(change for change in result.changes if change.kind != "group")
        return result.model_copy(update={"changes": changes}).with_warnings(self.warnings)


def as_reviewed_by(actor: Actor, file: JobFile | CompaniesFile, refusal: Refused) -> Review | None:
    """None if there is nothing in it for them. `refusal` is what their own apply met."""
    if actor.superuser:
        return None
    if isinstance(file, JobFile):
        left_out = _withheld_keys([file.document])
        file = replace(file, document=_trimmed(file.document, {}))
    else:
        own = set(companies.every().filter(pk__in=actor.grants).values_list("slug", flat=True))
        parts = [part for part in file.companies if part.slug in own]
        if not parts:
            return None
        left_out = _withheld_keys([part.document for part in parts])
        left_out += ["`shared`"] if file.shared is not None else []
        # Whether or not they exist.
        if others := [part.slug for part in file.companies if part.slug not in own]:
            left_out.append(some_of(others))
        new = _new_shared_semaphores(file)
        seen = tuple(replace(part, document=_trimmed(part.document, new)) for part in parts)
        file = replace(file, shared=None, companies=seen)
    warnings = [phrase("You could not apply this yourself. {why}", why=refusal)]
    warnings += (phrase("This comparison leaves out {what}.", what=what) for what in left_out)
    grants = dict.fromkeys(actor.grants, Grant(Role.ADMIN, server_access=True))
    return Review(replace(actor, grants=grants), file, warnings)


def _trimmed(document: D, more_semaphores: Mapping[str, int]) -> D:
    emptied = {key: empty for key, empty in _WITHHELD.items() if hasattr(document, key)}
    return document.model_copy(update={**emptied, "semaphores": {**more_semaphores, **document.semaphores}})


def _new_shared_semaphores(file: CompaniesFile) -> dict[str, int]:
    """Jobs may name them, so they are compared as if they were each company's own."""
    stored = {folded(row.name) for row in shared_semaphores.stored().values()}
    wanted = file.shared.semaphores if file.shared else {}
    return {name: limit for name, limit in wanted.items() if folded(name) not in stored}


def _withheld_keys(documents: list[Document]) -> list[str]:
    return [f"`{key}`" for key in _WITHHELD if any(getattr(one, key, None) for one in documents)]
